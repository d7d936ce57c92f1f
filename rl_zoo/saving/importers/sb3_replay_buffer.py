"""This importer reads SB3's `replay_buffer.pkl` as data, into a buffer that has already been built."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from rl_zoo.algorithms.replay_frames import share_frames, shares_frames
from rl_zoo.compute.shared_frames import SharedFrames
from rl_zoo.errors import InputError, blame
from rl_zoo.saving.pickles import StandIn, read_mapped_stand_ins, state_of, to_data

# The attributes that say how the transitions lie in the arrays.
_LAYOUT_ATTRIBUTES = ("buffer_size", "pos", "full", "optimize_memory_usage")


def load_replay_buffer(buffer: ReplayBuffer, path: Path, truncate_last_trajectory: bool) -> None:
    """Give `buffer` the saved transitions and, as SB3 does, the saved capacity. Its other settings stay.

    `truncate_last_trajectory` ends HER's unfinished episodes, which the new run's first steps would otherwise continue.
    """
    with blame(path.name), path.open("rb") as file:
        # A plain buffer and an n-step one store the same arrays, so either can be read into the other.
        state = state_of(read_mapped_stand_ins(file), type(buffer).__name__, "ReplayBuffer", "NStepReplayBuffer")
        if state["n_envs"] != buffer.n_envs:
            raise InputError(f"needs n_envs: {state['n_envs']}")
        is_sharing = shares_frames(buffer)
        attributes = _take_attributes(state, buffer)
        if _observation_shape(attributes["observations"]) != _observation_shape(buffer.observations):
            raise InputError("holds other observations")
        for name, value in attributes.items():
            setattr(buffer, name, value)
        if is_sharing:
            share_frames(buffer)
    if truncate_last_trajectory and hasattr(buffer, "truncate_last_trajectory"):
        with warnings.catch_warnings(action="ignore"):
            buffer.truncate_last_trajectory()


def _take_attributes(state: dict[str, Any], buffer: ReplayBuffer) -> dict[str, Any]:
    """Build the arrays and the layout that `buffer` needs from the stand-ins in the saved one's `state`."""
    column_types = (np.ndarray, SharedFrames, dict)
    names = [name for name, value in vars(buffer).items() if isinstance(value, column_types) and name in state]
    # A buffer that was built with `optimize_memory_usage` lacks this array, but it takes on the saved layout.
    if "next_observations" in state and "next_observations" not in names:
        names.append("next_observations")
    # Popping frees each array's bytes as soon as it is built, so that the whole buffer is not in memory twice.
    built = vars(buffer) | {"next_observations": buffer.observations}
    attributes = {name: _build(state.pop(name), built[name]) for name in (*names, *_LAYOUT_ATTRIBUTES)}
    if "timeouts" not in attributes:  # Before 1.1, SB3 kept none.
        attributes["timeouts"] = np.zeros_like(attributes["dones"])
    return attributes


def _build(saved: object, built: object) -> Any:
    """As `to_data`, for what will replace `built`. If that is `SharedFrames`, images are not expanded in memory."""
    if isinstance(saved, dict) and isinstance(built, dict):
        return {to_data(key): _build(value, built.get(key)) for key, value in saved.items()}
    is_shared = isinstance(built, SharedFrames)
    match saved:
        # This is what `SharedFrames` pickles as.
        case StandIn(name="numpy.frombuffer", arguments=(StandIn(arguments=(list(frames), _)), ("u1", step_shape))):
            images = SharedFrames.of_frames(frames, step_shape)
            return images if is_shared else images[np.arange(len(images))]  # A slice would be read-only.
        # A plain array, which `share_frames` will read from the file piece by piece.
        case StandIn(arguments=(np.memmap() as content, dtype, shape, "C")) if is_shared and to_data(dtype) == np.uint8:
            return content.reshape(shape)
    return to_data(saved)


def _observation_shape(observations: np.ndarray | Mapping[str, np.ndarray]) -> object:
    """Return the shape of one observation, or a dict of them, from arrays (buffer_size, n_envs, *shape)."""
    if isinstance(observations, Mapping):
        return {key: _observation_shape(array) for key, array in observations.items()}
    return observations.shape[2:]
