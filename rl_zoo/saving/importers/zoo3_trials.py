"""Decodes the parameters of a trial in one of RL Zoo's Optuna studies.

RL Zoo's samplers, in `rl_zoo3/hyperparams_opt.py`, store what they drew and not the hyperparameters that it stands for:
`batch_size_pow: 5` is a batch of 32, and `net_arch: small` is two layers of 64.
"""

from collections.abc import Mapping
from typing import Any

from rl_zoo.saving.importers.zoo3_settings import HER_KEYS

_ON_POLICY_ALGORITHMS = ("a2c", "ppo", "ppo_lstm", "trpo")
_LAYER_SIZES = {
    "tiny": [64],
    "small": [64, 64],
    "medium": [256, 256],
    "big": [400, 300],
    "large": [256, 256, 256],
    "verybig": [512, 512, 512],
}
_ACTIVATIONS = {
    "tanh": "torch.nn.Tanh",
    "relu": "torch.nn.ReLU",
    "elu": "torch.nn.ELU",
    "leaky_relu": "torch.nn.LeakyReLU",
}
_POLICY_KEYS = ("net_arch", "activation_fn", "n_quantiles", "lstm_hidden_size", "enable_critic_lstm", "ortho_init")


def convert_trial_parameters(parameters: Mapping[str, Any], algo: str) -> dict[tuple[str, ...], Any]:
    """Return the hyperparameters that `parameters` stand for, by their paths, such as `(policy_kwargs, net_arch)`."""
    values = dict(_decode_number(name, value) for name, value in parameters.items())

    if values.get("net_arch") in _LAYER_SIZES:
        layers = _LAYER_SIZES[values["net_arch"]]
        values["net_arch"] = {"pi": layers, "vf": layers} if algo in _ON_POLICY_ALGORITHMS else layers
    if values.get("activation_fn") in _ACTIVATIONS:
        values["activation_fn"] = _ACTIVATIONS[values["activation_fn"]]
    if "train_freq" in values:
        steps_per_update = values.pop("subsample_steps", 1)
        values["gradient_steps"] = max(values["train_freq"] // steps_per_update, 1)
    if "top_frac_size" in values:  # ARS keeps this fraction of its `n_delta` directions.
        top_fraction = values.pop("top_frac_size")
        values["n_top"] = max(int(top_fraction * values["n_delta"]), 1)
    if values.pop("lr_schedule", None) == "linear":
        values["learning_rate"] = f"lin_{values['learning_rate']}"

    return {_path_of(name): value for name, value in values.items()}


def _decode_number(name: str, value: Any) -> tuple[str, Any]:
    """Undo the transforms that a parameter's name spells out, as in `one_minus_gamma` and `batch_size_pow`."""
    if name.startswith("one_minus_"):
        return name.removeprefix("one_minus_"), 1 - value
    if name.endswith("_pow"):
        return name.removesuffix("_pow"), 2**value
    return name, value


def _path_of(name: str) -> tuple[str, ...]:
    if name in _POLICY_KEYS:
        return ("policy_kwargs", name)
    if name in HER_KEYS:
        return ("replay_buffer_kwargs", name)
    return (name,)
