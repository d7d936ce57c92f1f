"""Reads `replay_buffer.pkl` as data."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.errors import InputError, blame
from rl_zoo.saving.pickles import read_inert, state_of, to_data

_LAYOUT = ("buffer_size", "pos", "full", "optimize_memory_usage")


def load_replay_buffer(buffer: Any, path: Path, truncate_last_trajectory: bool) -> None:
    """`buffer` takes the saved transitions and, as in SB3, the saved capacity. Its other settings stay."""
    with blame(path.name), path.open("rb") as file:
        state = state_of(read_inert(file), type(buffer).__name__, "ReplayBuffer", "NStepReplayBuffer")
        if state["n_envs"] != buffer.n_envs:
            raise InputError(f"needs n_envs: {state['n_envs']}")
        arrays = [
            name for name, value in vars(buffer).items() if isinstance(value, np.ndarray | dict) and name in state
        ]
        saved = {name: to_data(state.pop(name)) for name in (*arrays, *_LAYOUT)}
        if _shapes(saved["observations"]) != _shapes(buffer.observations):
            raise InputError("holds other observations")
        # Before 1.1, SB3 kept no timeouts.
        vars(buffer).update({"timeouts": np.zeros_like(saved["dones"])} | saved)
        if "next_observations" in state:
            buffer.next_observations = to_data(state["next_observations"])
    if truncate_last_trajectory and hasattr(buffer, "truncate_last_trajectory"):
        with warnings.catch_warnings(action="ignore"):
            buffer.truncate_last_trajectory()


def _shapes(observations: Any) -> Any:
    if isinstance(observations, dict):
        return {key: _shapes(part) for key, part in observations.items()}
    return observations.shape[2:]
