"""Translates CleanRL's `dqn`, `dqn_atari`, `td3_continuous_action` and `ddpg_continuous_action`.

Their files have only weights. The hyperparameters here, which matter only to `-i`, are those scripts' defaults.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from torch import Tensor

from rl_zoo.envs.catalog import atari_form, find_env
from rl_zoo.errors import InputError
from rl_zoo.saving.importers.cleanrl.translation import ATARI_FRAMES, Translation, with_prefix

_StateDict: TypeAlias = Mapping[str, Tensor]

_DQN = {
    "n_timesteps": 500_000,
    "learning_rate": 2.5e-4,
    "buffer_size": 10_000,
    "batch_size": 128,
    "learning_starts": 10_000,
    "train_freq": 10,
    "target_update_interval": 500,
    "exploration_fraction": 0.5,
    "exploration_final_eps": 0.05,
}
_DQN_ATARI = {
    "n_timesteps": 10_000_000,
    "learning_rate": 1e-4,
    "buffer_size": 1_000_000,
    "batch_size": 32,
    "learning_starts": 80_000,
    "train_freq": 4,
    "target_update_interval": 1000,
    "exploration_fraction": 0.1,
    "exploration_final_eps": 0.01,
}
_TD3_AND_DDPG = {
    "n_timesteps": 1_000_000,
    "learning_rate": 3e-4,
    "batch_size": 256,
    "learning_starts": 25_000,
    "noise_type": "normal",
    "noise_std": 0.1,
}
_SB3_ATARI = "stable_baselines3.common.atari_wrappers"


def translate_torch_script(content: Any, env_id: str) -> Translation:
    """Tell the script by what it has saved."""
    if isinstance(content, tuple | list):
        actor, *critics = content
        return _actor_and_critics(actor, critics, env_id)
    if content["network.0.weight"].ndim == 4:
        return _atari_dqn(content, env_id)
    return _dqn(content, env_id)


def _dqn(saved: _StateDict, env_id: str) -> Translation:
    """Layers 0, 2, 4 and so on are linear, as in SB3's network. People change their widths."""
    sizes = [len(saved[f"network.{2 * index}.bias"]) for index in range(len(saved) // 2)]
    q_net = {name.replace("network.", "q_net.", 1): value for name, value in saved.items()}
    hp = {"policy": "MlpPolicy", "policy_kwargs": {"net_arch": sizes[:-1]}, **_DQN}
    observation_space = _vectors_of(saved["network.0.weight"].shape[1])
    return Translation("dqn", env_id, hp, observation_space, spaces.Discrete(sizes[-1]), _with_target("q_net", q_net))


def _atari_dqn(saved: _StateDict, env_id: str) -> Translation:
    places = {index: f"features_extractor.cnn.{index}" for index in "024"}
    places |= {"7": "features_extractor.linear.0", "9": "q_net.0"}
    q_net = {
        f"{place}.{kind}": saved[f"network.{index}.{kind}"]
        for index, place in places.items()
        for kind in ("weight", "bias")
    }
    hp = {
        "policy": "CnnPolicy",
        "policy_kwargs": {"features_extractor_kwargs": {"features_dim": len(saved["network.7.bias"])}},
        "env_wrapper": _atari_wrappers(env_id),
        **_DQN_ATARI,
    }
    action_space = spaces.Discrete(len(saved["network.9.bias"]))
    return Translation("dqn", env_id, hp, ATARI_FRAMES, action_space, _with_target("q_net", q_net))


def _atari_wrappers(env_id: str) -> list[object]:
    """Unlike `AtariWrapper`, the script resizes a frame before it turns it grey, and pads a stack with the first."""
    gym_spec = find_env(env_id)
    if atari_form(gym_spec) != "noframeskip":
        raise InputError(f"is from dqn_atari, so give --env an id such as BreakoutNoFrameskip-v4, and not {env_id}")
    with closing(gym.make(gym_spec)) as env:
        has_fire = "FIRE" in env.get_wrapper_attr("get_action_meanings")()
    return [
        f"{_SB3_ATARI}.NoopResetEnv",
        f"{_SB3_ATARI}.MaxAndSkipEnv",
        f"{_SB3_ATARI}.EpisodicLifeEnv",
        *([f"{_SB3_ATARI}.FireResetEnv"] if has_fire else []),
        f"{_SB3_ATARI}.ClipRewardEnv",
        {"rl_zoo.wrappers.YAMLCompatResizeObservation": {"shape": [84, 84]}},
        "gymnasium.wrappers.GrayscaleObservation",
        {"gymnasium.wrappers.FrameStackObservation": {"stack_size": 4}},
    ]


def _actor_and_critics(actor: _StateDict, critics: Sequence[_StateDict], env_id: str) -> Translation:
    """The actor gives tanh(x) * scale + bias, which is how SB3 maps [-1, 1] to the Box from bias +- scale."""
    algo = {1: "ddpg", 2: "td3"}[len(critics)]
    scale = actor["action_scale"].reshape(-1)
    bias = actor["action_bias"].reshape(-1)
    weights = _with_target("actor", with_prefix("mu", _as_sequential(actor, ("fc1", "fc2", "fc_mu"))))
    for index, critic in enumerate(critics):
        layers = _taking_scaled_actions(_as_sequential(critic, ("fc1", "fc2", "fc3")), scale, bias)
        weights |= _with_target("critic", with_prefix(f"qf{index}", layers))

    widths = {name: [len(net["fc1.bias"]), len(net["fc2.bias"])] for name, net in (("pi", actor), ("qf", critics[0]))}
    hp = {"policy": "MlpPolicy", "policy_kwargs": {"net_arch": widths}, **_TD3_AND_DDPG}
    action_space = spaces.Box((bias - scale).float().numpy(), (bias + scale).float().numpy())
    return Translation(algo, env_id, hp, _vectors_of(actor["fc1.weight"].shape[1]), action_space, weights)


def _taking_scaled_actions(critic: dict[str, Tensor], scale: Tensor, bias: Tensor) -> dict[str, Tensor]:
    """CleanRL's critics take actions a in the env's units, and SB3's take u in [-1, 1], where a = u * scale + bias."""
    # W a + b = (W * scale) u + (W bias + b)
    weight = critic["0.weight"].clone()
    action_columns = weight[:, -len(scale) :]
    new_bias = critic["0.bias"] + action_columns @ bias
    action_columns *= scale
    return critic | {"0.weight": weight, "0.bias": new_bias}


def _as_sequential(saved: _StateDict, layers: Sequence[str]) -> dict[str, Tensor]:
    """In SB3's networks, an activation lies between each two layers."""
    return {
        f"{2 * index}.{kind}": saved[f"{layer}.{kind}"]
        for index, layer in enumerate(layers)
        for kind in ("weight", "bias")
    }


def _with_target(name: str, network: _StateDict) -> dict[str, Tensor]:
    return with_prefix(name, network) | with_prefix(f"{name}_target", network)


def _vectors_of(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,))
