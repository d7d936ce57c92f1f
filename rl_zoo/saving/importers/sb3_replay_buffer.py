"""This importer reads SB3's `replay_buffer.pkl` as data, into a buffer that has already been built."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from rl_zoo.errors import InputError, blame
from rl_zoo.saving.pickles import read_stand_ins, state_of, to_data

# The attributes that say how the transitions lie in the arrays.
_LAYOUT_ATTRIBUTES = ("buffer_size", "pos", "full", "optimize_memory_usage")


def load_replay_buffer(buffer: ReplayBuffer, path: Path, truncate_last_trajectory: bool) -> None:
    """Give `buffer` the saved transitions and, as SB3 does, the saved capacity. Its other settings stay.

    `truncate_last_trajectory` ends HER's unfinished episodes, which the new run's first steps would otherwise continue.
    """
    with blame(path.name), path.open("rb") as file:
        # A plain buffer and an n-step one store the same arrays, so either can be read into the other.
        state = state_of(read_stand_ins(file), type(buffer).__name__, "ReplayBuffer", "NStepReplayBuffer")
        if state["n_envs"] != buffer.n_envs:
            raise InputError(f"needs n_envs: {state['n_envs']}")
        attributes = _take_attributes(state, buffer)
        if _observation_shape(attributes["observations"]) != _observation_shape(buffer.observations):
            raise InputError("holds other observations")
        for name, value in attributes.items():
            setattr(buffer, name, value)
    if truncate_last_trajectory and hasattr(buffer, "truncate_last_trajectory"):
        with warnings.catch_warnings(action="ignore"):
            buffer.truncate_last_trajectory()


def _take_attributes(state: dict[str, Any], buffer: ReplayBuffer) -> dict[str, Any]:
    """Build the arrays and the layout that `buffer` needs from the stand-ins in the saved one's `state`."""
    names = [name for name, value in vars(buffer).items() if isinstance(value, np.ndarray | dict) and name in state]
    # A buffer that was built with `optimize_memory_usage` lacks this array, but it takes on the saved layout.
    if "next_observations" in state and "next_observations" not in names:
        names.append("next_observations")
    # Popping frees each array's bytes as soon as it is built, so that the whole buffer is not in memory twice.
    attributes = {name: to_data(state.pop(name)) for name in (*names, *_LAYOUT_ATTRIBUTES)}
    if "timeouts" not in attributes:  # Before 1.1, SB3 kept none.
        attributes["timeouts"] = np.zeros_like(attributes["dones"])
    return attributes


def _observation_shape(observations: np.ndarray | Mapping[str, np.ndarray]) -> object:
    """Return the shape of one observation, or a dict of them, from arrays (buffer_size, n_envs, *shape)."""
    if isinstance(observations, Mapping):
        return {key: _observation_shape(array) for key, array in observations.items()}
    return observations.shape[2:]
