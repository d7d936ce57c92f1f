"""Makes files in the forms that CleanRL saves, with forward passes that owe nothing to the importer or to SB3."""

import msgpack
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn


def flax_bytes(value):
    """What `flax.serialization.to_bytes` gives."""

    def as_state(item):
        if isinstance(item, list):
            item = {str(index): part for index, part in enumerate(item)}
        if isinstance(item, dict):
            return {key: as_state(part) for key, part in item.items()}
        if isinstance(item, np.ndarray):
            return msgpack.ExtType(1, msgpack.packb((item.shape, item.dtype.name, item.tobytes())))
        return item

    return msgpack.packb(as_state(value))


def flax_ppo(exp_name, network, n_actions, env_id="Breakout-v5", width=32):
    """The content of a PPO's file. `network` is "impala" or "nature"."""
    generator = np.random.default_rng(0)

    def layer(*shape):
        kernel = generator.normal(size=shape) / np.sqrt(np.prod(shape[:-1]))
        return {"kernel": kernel.astype(np.float32), "bias": generator.normal(0, 0.1, shape[-1]).astype(np.float32)}

    if network == "impala":
        body = {"Dense_0": layer(11 * 11 * 6, width)}
        for index, (n_in, n_out) in enumerate([(4, 3), (3, 5), (5, 6)]):
            stage = {"Conv_0": layer(3, 3, n_in, n_out)}
            for block in range(2):
                stage[f"ResidualBlock_{block}"] = {f"Conv_{each}": layer(3, 3, n_out, n_out) for each in range(2)}
            body[f"ConvSequence_{index}"] = stage
    else:
        shapes = [(8, 8, 4, 32), (4, 4, 32, 64), (3, 3, 64, 64)]
        body = {f"Conv_{index}": layer(*shape) for index, shape in enumerate(shapes)}
        body["Dense_0"] = layer(7 * 7 * 64, width)
    arguments = {"exp_name": exp_name, "env_id": env_id, "seed": 3, "total_timesteps": 50_000_000, "clip_coef": 0.15}
    parts = [body, {"Dense_0": layer(width, n_actions)}, {"Dense_0": layer(width, 1)}]
    return [arguments, [{"params": part} for part in parts]]


def flax_forward(content, frames):
    """The logits and the value for one stack of (4, 84, 84), in flax's layout of height, width and channels."""
    body, actor, critic = (part["params"] for part in content[1])

    def windows(x, size, stride, same_padding=None):
        if same_padding is not None:
            total = (-(-len(x) // stride) - 1) * stride + size - len(x)
            sides = (total // 2, total - total // 2)
            x = np.pad(x, [sides, sides, (0, 0)], constant_values=same_padding)
        return sliding_window_view(x, (size, size), axis=(0, 1))[::stride, ::stride]

    def conv(x, layer, stride=1, same_padding=0):
        patches = windows(x, len(layer["kernel"]), stride, same_padding)
        return np.einsum("hwcij,ijco->hwo", patches, layer["kernel"]) + layer["bias"]

    def dense(x, layer):
        return x @ layer["kernel"] + layer["bias"]

    x = frames.transpose(1, 2, 0) / 255
    if "Conv_0" in body:
        for index, stride in enumerate([4, 2, 1]):
            x = conv(x, body[f"Conv_{index}"], stride, same_padding=None).clip(0)
    else:
        for stage in (body[f"ConvSequence_{index}"] for index in range(3)):
            x = windows(conv(x, stage["Conv_0"]), 3, 2, same_padding=-np.inf).max(axis=(3, 4))
            for block in (stage["ResidualBlock_0"], stage["ResidualBlock_1"]):
                x = x + conv(conv(x.clip(0), block["Conv_0"]).clip(0), block["Conv_1"])
    hidden = dense(x.clip(0).reshape(-1), body["Dense_0"]).clip(0)
    return dense(hidden, actor["Dense_0"]), dense(hidden, critic["Dense_0"])


def q_network(n_inputs=4, n_actions=2):
    layers = [nn.Linear(n_inputs, 12), nn.ReLU(), nn.Linear(12, 7), nn.ReLU(), nn.Linear(7, n_actions)]
    return nn.ModuleDict({"network": nn.Sequential(*layers)})


def atari_q_network(n_actions=4):
    layers = []
    for shape in [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]:
        layers += [nn.Conv2d(*shape), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(3136, 16), nn.ReLU(), nn.Linear(16, n_actions)]
    return nn.ModuleDict({"network": nn.Sequential(*layers)})


class ThreeLayers(nn.ModuleDict):
    def __init__(self, n_inputs, last_name):
        super().__init__({"fc1": nn.Linear(n_inputs, 9), "fc2": nn.Linear(9, 8), last_name: nn.Linear(8, 1)})

    def forward(self, x):
        first, second, last = self.values()
        return last(second(first(x).relu()).relu())


def actor_and_critics(n_critics, scale=1.5, bias=0.5):
    """For Pendulum, with actions off centre so that both numbers matter."""
    actor = ThreeLayers(3, "fc_mu")
    actor.register_buffer("action_scale", torch.tensor([[scale]]))
    actor.register_buffer("action_bias", torch.tensor([[bias]]))
    return actor, [ThreeLayers(4, "fc3") for _ in range(n_critics)]
