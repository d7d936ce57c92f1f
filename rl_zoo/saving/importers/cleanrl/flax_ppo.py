"""Translates the PPOs that CleanRL and Cleanba train in flax, on EnvPool's Atari games.

A file is `[arguments, [network, actor, critic]]`, and each of the last three has its layers under "params".
"""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from gymnasium import spaces
from torch import Tensor

from rl_zoo.config.resolve import ATARI_WRAPPER
from rl_zoo.console import warn_once
from rl_zoo.errors import InputError
from rl_zoo.saving.importers.cleanrl.translation import ATARI_FRAMES, Translation, with_prefix

_Layers: TypeAlias = Mapping[str, Any]

_ENVPOOL_ID = re.compile(r"[A-Za-z]+-v5")
_ALL_ATARI_ACTIONS = 18
_MICRO_BATCH_SIZE = 256  # CleanRL's minibatches were made for several GPUs.

# Machado et al. (2018), "Revisiting the Arcade Learning Environment". Otherwise, a game is as our `Alien-v5` plays it.
_MACHADO_PROTOCOL = {
    "env_wrapper": [{ATARI_WRAPPER.name: {"noop_max": 0, "terminal_on_life_loss": False}}],
    "env_kwargs": {"full_action_space": True, "repeat_action_probability": 0.25},
}
_USUAL_PROTOCOL = {"env_wrapper": [ATARI_WRAPPER.name], "env_kwargs": {}}


def translate_flax_ppo(arguments: Mapping[str, Any], parts: _Layers) -> Translation:
    env_id = str(arguments["env_id"])
    if not _ENVPOOL_ID.fullmatch(env_id):
        raise InputError(f"was trained on {env_id[:80]!r}, and the PPOs in flax that we know play Atari games")
    network, actor, critic = (parts[index]["params"] for index in "012")
    is_impala = "ConvSequence_0" in network
    features = _impala_weights(network) if is_impala else _nature_weights(network)
    weights = with_prefix("action_net", _dense(actor["Dense_0"])) | with_prefix("value_net", _dense(critic["Dense_0"]))
    for name in ("features_extractor", "pi_features_extractor", "vf_features_extractor"):  # They are one module.
        weights |= with_prefix(name, features)

    extractor: dict[str, Any] = {"features_dim": len(features["linear.0.bias"])}
    if is_impala:
        extractor["channels"] = [len(stage["Conv_0"]["bias"]) for stage in _stages_of(network)]
    n_actions = len(weights["action_net.bias"])
    hp = {
        "policy": "ImpalaPolicy" if is_impala else "CnnPolicy",
        "policy_kwargs": {"features_extractor_kwargs": extractor},
        "frame_stack": 4,
    }
    hp |= _protocol_of(str(arguments["exp_name"]), n_actions) | _hyperparams_of(arguments)
    timesteps = int(arguments["total_timesteps"])
    return Translation(
        "ppo", env_id, hp, ATARI_FRAMES, spaces.Discrete(n_actions), weights, timesteps, arguments["seed"]
    )


def _protocol_of(exp_name: str, n_actions: int) -> dict[str, Any]:
    """The script's name is all that says how its games were played."""
    if "machado" in exp_name:
        return _MACHADO_PROTOCOL
    if "impala_atari_wrapper" in exp_name or exp_name.startswith("ppo_atari_envpool_xla_jax"):
        return _USUAL_PROTOCOL
    if exp_name.startswith("cleanba_ppo"):
        return _MACHADO_PROTOCOL
    if n_actions < _ALL_ATARI_ACTIONS:
        return _USUAL_PROTOCOL
    warn_once(
        f"the script {exp_name[:80]!r} is unknown, so its agent gets all 18 actions and no sticky actions; "
        "if it had them, add --env-kwargs repeat_action_probability:0.25"
    )
    return _USUAL_PROTOCOL | {"env_kwargs": {"full_action_space": True}}


def _hyperparams_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The script's arguments under our names, for `-i`. One that is missing has the default of CleanRL's Atari PPO."""
    get = arguments.get
    n_envs = int(get("num_envs") or get("local_num_envs") or 8)
    n_steps = int(get("num_steps", 128))
    batch_size = n_envs * n_steps // int(get("num_minibatches", 4))
    learning_rate = float(get("learning_rate", 2.5e-4))
    return {
        "n_timesteps": int(arguments["total_timesteps"]),
        "n_envs": n_envs,
        "n_steps": n_steps,
        "batch_size": batch_size,
        "micro_batch_size": _MICRO_BATCH_SIZE if batch_size > _MICRO_BATCH_SIZE else None,
        "n_epochs": int(get("update_epochs", 4)),
        "learning_rate": f"lin_{learning_rate}" if get("anneal_lr", True) else learning_rate,
        "gamma": float(get("gamma", 0.99)),
        "gae_lambda": float(get("gae_lambda", 0.95)),
        "clip_range": float(get("clip_coef", 0.1)),
        "ent_coef": float(get("ent_coef", 0.01)),
        "vf_coef": float(get("vf_coef", 0.5)) / 2,  # CleanRL's is of half the squared error.
        "max_grad_norm": float(get("max_grad_norm", 0.5)),
        "normalize_advantage": bool(get("norm_adv", True)),
        "schedules_lag": True,
        "bootstrap_time_limits": False,
    }


def _impala_weights(network: _Layers) -> dict[str, Tensor]:
    """In `ImpalaCnn`, a stage is four modules: a convolution, a pool and two residual blocks."""
    weights: dict[str, Tensor] = {}
    stages = _stages_of(network)
    for index, stage in enumerate(stages):
        weights |= with_prefix(f"cnn.{4 * index}", _convolution(stage["Conv_0"]))
        for block in range(2):
            for layer, name in (("Conv_0", "first"), ("Conv_1", "second")):
                convolution = _convolution(stage[f"ResidualBlock_{block}"][layer])
                weights |= with_prefix(f"cnn.{4 * index + 2 + block}.{name}", convolution)
    n_channels = len(stages[-1]["Conv_0"]["bias"])
    return weights | with_prefix("linear.0", _dense_on_a_map(network["Dense_0"], n_channels))


def _stages_of(network: _Layers) -> list[_Layers]:
    n_stages = sum(name.startswith("ConvSequence_") for name in network)
    return [network[f"ConvSequence_{index}"] for index in range(n_stages)]


def _nature_weights(network: _Layers) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for index in range(3):
        weights |= with_prefix(f"cnn.{2 * index}", _convolution(network[f"Conv_{index}"]))
    return weights | with_prefix("linear.0", _dense_on_a_map(network["Dense_0"], len(network["Conv_2"]["bias"])))


def _convolution(layer: _Layers) -> dict[str, Tensor]:
    """From (height, width, in, out) to (out, in, height, width)."""
    return {"weight": layer["kernel"].permute(3, 2, 0, 1), "bias": layer["bias"]}


def _dense(layer: _Layers) -> dict[str, Tensor]:
    return {"weight": layer["kernel"].T, "bias": layer["bias"]}


def _dense_on_a_map(layer: _Layers, n_channels: int) -> dict[str, Tensor]:
    """flax flattens a feature map by position and then by channel, and torch the other way round."""
    n_outputs = len(layer["bias"])
    by_position = layer["kernel"].reshape(-1, n_channels, n_outputs)
    return {"weight": by_position.permute(2, 1, 0).reshape(n_outputs, -1), "bias": layer["bias"]}
