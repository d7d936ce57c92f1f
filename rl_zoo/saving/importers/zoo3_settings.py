"""Turns the `config.yml` of any version of RL Zoo into an entry of today."""

import re
from collections.abc import Mapping
from typing import Any

from rl_zoo.config.literals import literal_or_string

_RENAMED = [
    (r"^(utils|rl_zoo|rl_zoo3)\.wrappers\.", "rl_zoo.wrappers."),
    (r"\.DoneOnSuccessWrapper$", ".TruncatedOnSuccessWrapper"),
    (r"\.TimeFeatureObsDictWrapper$", ".TimeFeatureWrapper"),
    (r"^gym(nasium)?\.wrappers\.(\w+\.)?ResizeObservation$", "rl_zoo.wrappers.YAMLCompatResizeObservation"),
    (r"^gym(nasium)?\.wrappers\.(\w+\.)?GrayScaleObservation$", "gymnasium.wrappers.GrayscaleObservation"),
    (r"^gym\.wrappers\.(\w+\.)?", "gymnasium.wrappers."),
    (r"^gymnasium\.wrappers\.time_limit\.", "gymnasium.wrappers."),
    (r"^gym_minigrid\b", "minigrid"),
    (r"^pybullet_envs$", "pybullet_envs_gymnasium"),
]
HER_KEYS = ("n_sampled_goal", "goal_selection_strategy")
_GONE = ("model_class", "online_sampling", "max_episode_length", "create_eval_env", "n_episodes_rollout", *HER_KEYS)
_SET_BY_FLAGS = ("seed", "device", "verbose", "tensorboard_log")


def renamed(name: str) -> str:
    for pattern, replacement in _RENAMED:
        name = re.sub(pattern, replacement, name)
    return name


def upgrade_entry(old: Mapping[str, Any], is_her: bool) -> dict[str, Any]:
    entry = {key: value for key, value in old.items() if key not in (*_GONE, *_SET_BY_FLAGS)}
    if (old.get("n_episodes_rollout") or 0) > 0:
        entry["train_freq"] = [old["n_episodes_rollout"], "episode"]
    for key in ("env_wrapper", "vec_env_wrapper"):
        entry[key] = [_component(item) for item in _listed(old.get(key))]
    # RL Zoo's own callbacks only saved statistics or trained in a thread.
    entry["callback"] = [
        item for item in _listed(old.get("callback")) if not re.search(r"(rl_zoo3?|utils)\.c", str(item))
    ]

    buffer = mapping(old.get("replay_buffer_kwargs"))
    buffer = {key: value for key, value in buffer.items() if key in HER_KEYS or key not in _GONE}
    if is_her:
        buffer |= {key: old[key] for key in HER_KEYS if key in old}
        entry |= {"replay_buffer_class": "HerReplayBuffer", "policy": "MultiInputPolicy"}
    if old.get("optimize_memory_usage"):
        buffer["handle_timeout_termination"] = False  # SB3 has refused the two together since 1.6.
    return entry | {"replay_buffer_kwargs": buffer} if buffer or "replay_buffer_kwargs" in entry else entry


def mapping(value: Any) -> dict[str, Any]:
    """One that may be written as a `dict(...)` string."""
    return dict((literal_or_string(value) if isinstance(value, str) else value) or {})


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _component(item: Any) -> dict[str, Any]:
    ((name, kwargs),) = item.items() if isinstance(item, Mapping) else [(item, None)]
    name, kwargs = renamed(str(name)), mapping(kwargs)
    if name.endswith("ResizeObservation") and isinstance(kwargs.get("shape"), int):
        kwargs["shape"] = [kwargs["shape"]] * 2
    return {name: kwargs}
