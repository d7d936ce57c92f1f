"""All that decides how a model trains on from a boundary between two updates."""

import random
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from rl_zoo.envs.backends.groups import groups_of
from rl_zoo.envs.episode_recorder import episode_recordings, replay_episodes
from rl_zoo.envs.normalization import read_statistics, write_statistics
from rl_zoo.snapshot import capture, capture_attributes, restore, restore_attributes

# What starts each round of collecting and learning: in SB3's algorithms, and in ARS.
_ROUND_STARTS = ("collect_rollouts", "_do_one_update")
_OF_THIS_PROCESS = ("start_time", "_total_timesteps", "_num_timesteps_at_start", "verbose", "_has_used_kernels")


def call_at_boundaries(model: BaseAlgorithm, hook: Callable[[], None], uses_core: bool) -> None:
    """SB3's `on_rollout_start` comes too late: gSDE and ARS have drawn their noise by then.

    This goes through a subclass, since SB3 would try to pickle an attribute with the model.
    """
    kind = type(model)
    name = "_between_updates" if uses_core else next((name for name in _ROUND_STARTS if hasattr(kind, name)), "")

    def start_round(*arguments: Any, **keywords: Any) -> Any:
        hook()
        return getattr(kind, name)(*arguments, **keywords)

    if name:
        model.__class__ = type(kind.__name__, (kind,), {name: start_round})


def capture_weights(model: Any) -> dict[str, Any]:
    """And the optimisers: what all ranks have in common."""
    learner = model._learner_state() if hasattr(model, "_learner_state") else None
    return {"parameters": capture(model.get_parameters()), "learner": capture(learner or None)}


def capture_model(model: Any) -> dict[str, Any]:
    buffer = getattr(model, "replay_buffer", None)
    return {
        "attributes": capture_attributes(model, _OF_THIS_PROCESS),
        "replay_buffer": buffer and capture_attributes(buffer, _not_attributes(buffer)),
    }


def restore_model(model: Any, weights: Mapping[str, Any], state: Mapping[str, Any]) -> None:
    """Call this as training starts. `transitions` then gives the arrays that are left to fill."""
    model.set_parameters(restore(weights["parameters"]))
    restore_attributes(model, state["attributes"])
    model._num_timesteps_at_start = model.num_timesteps
    if weights["learner"]:
        model._resumed_learner = restore(weights["learner"])
    if state["replay_buffer"]:
        restore_attributes(model.replay_buffer, state["replay_buffer"])


def transitions(model: Any) -> dict[str, np.ndarray]:
    """Views of the filled part of the replay buffer."""
    buffer = getattr(model, "replay_buffer", None)
    if buffer is None:
        return {}
    filled = buffer.size() + buffer.optimize_memory_usage  # That option keeps the last next observation one further.
    return {f"{name}{key}": array[:filled] for name, key, array in _columns(buffer)}


def _columns(buffer: Any) -> Iterator[tuple[str, str, np.ndarray]]:
    for name, value in vars(buffer).items():
        for key, array in value.items() if isinstance(value, dict) else [("", value)]:
            is_numbers = isinstance(array, np.ndarray) and not array.dtype.hasobject
            if is_numbers and array.shape[:2] == (buffer.buffer_size, buffer.n_envs):
                yield name, key and f".{key}", array


def _not_attributes(buffer: Any) -> set[str]:
    has_empty_infos = isinstance(buffer, HerReplayBuffer) and not buffer.copy_info_dict
    return {name for name, _, _ in _columns(buffer)} | ({"infos"} if has_empty_infos else set())


def capture_envs(env: VecEnv) -> dict[str, Any]:
    return {
        "wrappers": [capture_attributes(layer) for layer in _wrappers(env)],
        "episodes": capture(episode_recordings(env)),
    }


def restore_envs(model: Any, state: Mapping[str, Any], seed: int) -> str | None:
    """Returns why fresh episodes had to be started instead, from `seed`, if they had to."""
    env = model.env
    obstacle = replay_episodes(env, restore(state["episodes"]))
    for layer, attributes in zip(_wrappers(env), state["wrappers"], strict=True):
        restore_attributes(layer, attributes)
    if obstacle:
        statistics = read_statistics(env)
        env.seed(seed)
        model._last_obs, model._last_episode_starts = env.reset(), np.ones(env.num_envs, bool)
        write_statistics(env, statistics)
        if normalizer := model.get_vec_normalize_env():
            model._last_original_obs = normalizer.get_original_obs()
        if model.action_noise:
            model.action_noise.reset()
        _cut_off_episodes(getattr(model, "replay_buffer", None))
    return obstacle


def _cut_off_episodes(buffer: Any) -> None:
    """So that no sample joins an old episode to a new one."""
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings(action="ignore"):
            buffer.truncate_last_trajectory()
    elif buffer is not None and buffer.size() and (buffer.handle_timeout_termination or buffer.optimize_memory_usage):
        going_on = buffer.dones[buffer.pos - 1] == 0
        buffer.dones[buffer.pos - 1, going_on] = 1
        buffer.timeouts[buffer.pos - 1, going_on] = buffer.handle_timeout_termination


def _wrappers(env: VecEnv) -> Iterator[VecEnvWrapper]:
    for layer in groups_of(env):
        while isinstance(layer, VecEnvWrapper):
            yield layer
            layer = layer.venv


def capture_randomness(model: BaseAlgorithm) -> dict[str, Any]:
    states = {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(model.device) if model.device.type == "cuda" else None,
        "actions": model.action_space.np_random.bit_generator.state,  # Off-policy algorithms explore with it.
    }
    return {name: capture(state) for name, state in states.items()}


def restore_randomness(model: BaseAlgorithm, captured: Mapping[str, Any]) -> None:
    states = {name: restore(state) for name, state in captured.items()}
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if states["cuda"] is not None and model.device.type == "cuda":
        torch.cuda.set_rng_state(states["cuda"], model.device)
    model.action_space.np_random.bit_generator.state = states["actions"]
