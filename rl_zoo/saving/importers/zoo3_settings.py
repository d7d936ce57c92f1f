"""`upgrade_entry` turns the `config.yml` of any version of RL Zoo into an entry of today's hyperparameter files."""

import re
from collections.abc import Mapping
from typing import Any

from rl_zoo.config.literals import literal_or_string

# A pattern for an old module or wrapper, and what replaces it. They are applied in this order.
_RENAMES = [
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

# These were arguments of the algorithm while HER was one. Now they belong in `replay_buffer_kwargs`.
HER_KEYS = ("n_sampled_goal", "goal_selection_strategy")
_KEYS_REMOVED_FROM_SB3 = (
    "model_class",
    "online_sampling",
    "max_episode_length",
    "create_eval_env",
    "n_episodes_rollout",
)
_KEYS_SET_BY_FLAGS = ("seed", "device", "verbose", "tensorboard_log")

# RL Zoo's own callbacks only saved statistics or trained in a thread. Its package was once `utils`, and then `rl_zoo`.
_ZOO3_CALLBACK = re.compile(r"(rl_zoo3?|utils)\.c")


def upgrade_entry(config: Mapping[str, Any], is_her: bool) -> dict[str, Any]:
    """Return today's form of `config`. `is_her` says that it comes from the time when HER was an algorithm."""
    dropped_keys = {*HER_KEYS, *_KEYS_REMOVED_FROM_SB3, *_KEYS_SET_BY_FLAGS}
    entry = {key: value for key, value in config.items() if key not in dropped_keys}

    n_episodes = config.get("n_episodes_rollout") or 0
    if n_episodes > 0:
        entry["train_freq"] = [n_episodes, "episode"]

    for key in ("env_wrapper", "vec_env_wrapper"):
        entry[key] = [_upgrade_wrapper(wrapper) for wrapper in _as_list(config.get(key))]
    callbacks = _as_list(config.get("callback"))
    entry["callback"] = [callback for callback in callbacks if not _ZOO3_CALLBACK.search(str(callback))]

    if is_her:
        entry["replay_buffer_class"] = "HerReplayBuffer"
        entry["policy"] = "MultiInputPolicy"
    buffer_kwargs = _upgrade_replay_buffer_kwargs(config, is_her)
    if buffer_kwargs or "replay_buffer_kwargs" in entry:
        entry["replay_buffer_kwargs"] = buffer_kwargs
    return entry


def current_name(old_name: str) -> str:
    """Return the dotted name that a module or a wrapper has today."""
    name = old_name
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def as_dict(value: Any) -> dict[str, Any]:
    """Return a copy of a mapping that may be missing, or be written as the string "dict(...)", which is not run."""
    if isinstance(value, str):
        value = literal_or_string(value)
    return dict(value or {})


def _as_list(value: object) -> list[object]:
    """RL Zoo takes one wrapper or callback, or a list of them."""
    if isinstance(value, list | tuple):
        return list(value)
    return [value] if value else []


def _upgrade_wrapper(wrapper: object) -> dict[str, dict[str, Any]]:
    """Turn a wrapper's name, or a mapping from its name to its arguments, into the latter with today's name."""
    if isinstance(wrapper, Mapping):
        [(old_name, old_kwargs)] = wrapper.items()
    else:
        old_name = wrapper
        old_kwargs = None
    name = current_name(str(old_name))
    kwargs = as_dict(old_kwargs)
    if name.endswith("ResizeObservation") and isinstance(kwargs.get("shape"), int):  # One number meant a square.
        kwargs["shape"] = [kwargs["shape"], kwargs["shape"]]
    return {name: kwargs}


def _upgrade_replay_buffer_kwargs(config: Mapping[str, Any], is_her: bool) -> dict[str, Any]:
    old_kwargs = as_dict(config.get("replay_buffer_kwargs"))
    kwargs = {key: value for key, value in old_kwargs.items() if key not in _KEYS_REMOVED_FROM_SB3}
    if is_her:
        kwargs |= {key: config[key] for key in HER_KEYS if key in config}
    if config.get("optimize_memory_usage"):
        kwargs["handle_timeout_termination"] = False  # SB3 has refused the two together since 1.6.
    return kwargs
