"""Turns resume state of format 1 into format 2, and that into today's form.

Format 1 held each object's attributes under the names that they had in release 0.1, and wrappers by their position.
The tables here describe those files, so they stay as they are when an attribute is renamed.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from rl_zoo.snapshot import OTHER_ATTRIBUTES, Snapshot

# For each part, the attribute in format 1 and the key that it has now.
_KEYS = {
    "model": {
        "num_timesteps": "timesteps",
        "_episode_num": "episodes",
        "_n_updates": "updates",
        "_current_progress_remaining": "progress_remaining",
        "_last_obs": "last_observations",
        "_last_original_obs": "last_original_observations",
        "_last_episode_starts": "last_episode_starts",
        "ep_info_buffer": "recent_episodes",
        "ep_success_buffer": "recent_successes",
        "action_noise": "action_noise",
        "log_ent_coef": "log_ent_coef",
        "exploration_rate": "exploration_rate",
        "_n_calls": "env_calls",
        "_last_lstm_states": "lstm_states",
        "weights": "flat_weights",
        "old_count": "normalizer_count",
    },
    "replay_buffer": {
        "pos": "position",
        "full": "is_full",
        "_current_ep_start": "episode_start_positions",
        "infos": "infos",
    },
    "logger": {"name_to_value": "values", "name_to_count": "counts", "name_to_excluded": "excluded"},
    "normalize": {
        "obs_rms": "observation_moments",
        "ret_rms": "return_moments",
        "returns": "running_returns",
        "old_obs": "raw_observations",
        "old_reward": "raw_rewards",
    },
    "frame_stack": {"stacked_obs": "stack"},
}


def upgrade_from_format_1(data: Mapping[str, Any], wrapper_names: Sequence[str]) -> dict[str, Any]:
    """`wrapper_names` are those of the run's env, in the order in which format 1 listed them: outermost first."""
    return {
        "shared": {"parameters": data["shared"]["parameters"], "pending_update": data["shared"]["learner"]},
        "ranks": [_upgrade_rank(rank, data["unlogged"], wrapper_names) for rank in data["ranks"]],
    }


def upgrade_from_format_2(data: Mapping[str, Any]) -> dict[str, Any]:
    """Format 2 had nothing of the wrappers of single envs, and did not note what it left out."""
    ranks = []
    for old in data["ranks"]:
        callbacks = [{OTHER_ATTRIBUTES: attributes} for attributes in old["callbacks"]]
        ranks.append({**old, "callbacks": callbacks, "env_wrappers": None, "unsaved": []})
    return {**data, "ranks": ranks}


def _upgrade_rank(
    old: Mapping[str, Any], logger: Mapping[str, Snapshot], wrapper_names: Sequence[str]
) -> dict[str, Any]:
    core = {"model": _with_keys("model", old["model"]["attributes"])}
    if old["model"]["replay_buffer"]:
        core["replay_buffer"] = _with_keys("replay_buffer", old["model"]["replay_buffer"])
    wrappers = zip(wrapper_names, old["envs"]["wrappers"], strict=True)
    return {
        "core": core,
        "wrappers": {name: _upgrade_wrapper(name, attributes) for name, attributes in wrappers},
        "episodes": old["envs"]["episodes"],
        "generators": old["randomness"],
        "callbacks": old["callbacks"],
        "logger": _with_keys("logger", logger),
    }


def _upgrade_wrapper(name: str, attributes: Mapping[str, Snapshot]) -> dict[str, Snapshot]:
    kind = name.partition(" ")[0]
    if kind == "episode_reporter":  # Its other attributes were private to that release.
        return {"steps": attributes["_steps"], OTHER_ATTRIBUTES: {}}
    return _with_keys(kind, attributes)


def _with_keys(part: str, attributes: Mapping[str, Snapshot]) -> dict[str, Snapshot]:
    keys = _KEYS.get(part, {})
    state = {keys[name]: snapshot for name, snapshot in attributes.items() if name in keys}
    state[OTHER_ATTRIBUTES] = {name: snapshot for name, snapshot in attributes.items() if name not in keys}
    return state
