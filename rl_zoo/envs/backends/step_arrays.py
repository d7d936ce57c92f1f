"""The actions, observations, rewards and dones of one step of all envs, in memory that processes share.

The memory belongs to a file that has no name. So the system frees it with the last process, however that ends.
"""

import math
import mmap
import os
import sys
import tempfile
from collections import OrderedDict
from typing import BinaryIO, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs
from stable_baselines3.common.vec_env.util import dict_to_obs, obs_space_info

# NumPy's characters for bools, integers and floats of up to 8 bytes.
_NUMBER_TYPES = frozenset("?bBhHiIlLqQefd")
_LARGEST_NUMBER_BYTES = 8
_CACHE_LINE_BYTES = 64


class EnvSpaces(NamedTuple):
    observation: spaces.Space
    action: spaces.Space


def can_be_shared(space: spaces.Space) -> bool:
    """Whether an observation of `space` is an array of numbers, or a Dict or Tuple of such arrays."""
    parts = [space]
    if isinstance(space, spaces.Dict):
        parts = list(space.values())
    elif isinstance(space, spaces.Tuple):
        parts = list(space)
    return all(part.shape is not None and part.dtype is not None and part.dtype.char in _NUMBER_TYPES for part in parts)


def nameless_file() -> BinaryIO:
    """Open an empty file for `StepArrays`. On Linux it is never written to a disk."""
    if sys.platform == "linux":
        return os.fdopen(os.memfd_create("rl_zoo steps"), "r+b")
    return tempfile.TemporaryFile()


class StepArrays:
    """One process's view of the arrays in the file `descriptor`, which may be closed afterwards.

    Observations and rewards have the types that `DummyVecEnv` gives them. Actions keep whichever type they come in,
    since an env computes other bits from float32 than from float64.
    """

    def __init__(self, descriptor: int, n_envs: int, env_spaces: EnvSpaces) -> None:
        self._observation_space = env_spaces.observation
        self._action_shape = None if env_spaces.action.shape is None else (n_envs, *env_spaces.action.shape)
        n_action_bytes = math.prod(self._action_shape or (0,)) * _LARGEST_NUMBER_BYTES
        layouts = [
            _Layout((n_envs, 2, _CACHE_LINE_BYTES), np.dtype(np.uint8)),
            _Layout((n_action_bytes,), np.dtype(np.uint8)),
            _Layout((n_envs,), np.dtype(np.float32)),
            _Layout((n_envs,), np.dtype(bool)),
        ]
        # SB3 has an array for each key of a Dict or Tuple space, and one under the key None for any other space.
        keys: list[str] = []
        if can_be_shared(env_spaces.observation):
            keys, shapes, dtypes = obs_space_info(env_spaces.observation)
            layouts += [_Layout((n_envs, *shapes[key]), dtypes[key]) for key in keys]

        mailboxes, action_bytes, rewards, dones, *observations = _map_arrays(descriptor, layouts)
        self._mailboxes = mailboxes
        self.rewards = rewards  # (n_envs,)
        self.dones = dones  # (n_envs,)
        # Each is (n_envs, *observation_shape).
        self._observations: dict[str | None, np.ndarray] = dict(zip(keys, observations, strict=True))
        self._actions_by_type = {}  # Each is (n_envs, *action_shape), and all lie in the same memory.
        if self._action_shape is not None:
            for character in _NUMBER_TYPES:
                self._actions_by_type[character] = np.ndarray(self._action_shape, character, action_bytes)

    def mailboxes(self, rows: slice) -> tuple[memoryview, memoryview]:
        """Return the mailboxes for a `Channel`: to the worker that has the envs `rows`, and from it."""
        to_worker, from_worker = self._mailboxes[rows.start]
        return to_worker.data, from_worker.data

    def write_actions(self, actions: object) -> str | None:
        """Return the character of their type, or None if they are no array of numbers in the action space's shape."""
        if type(actions) is not np.ndarray or actions.shape != self._action_shape:
            return None
        character = actions.dtype.char
        if character not in _NUMBER_TYPES:
            return None
        self._actions_by_type[character][...] = actions
        return character

    def read_actions(self, character: str, rows: slice) -> np.ndarray:
        """Return a copy, since an env may keep its action."""
        return self._actions_by_type[character][rows].copy()

    def write_observations(self, rows: slice, observations: VecEnvObs) -> None:
        for key, array in self._observations.items():
            array[rows] = observations if key is None else observations[key]  # type: ignore[call-overload]

    def read_observations(self) -> VecEnvObs:
        """Return a copy, since the next step overwrites them."""
        if None in self._observations:
            return self._observations[None].copy()
        copies = OrderedDict((key, array.copy()) for key, array in self._observations.items())
        return dict_to_obs(self._observation_space, copies)


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


def _map_arrays(descriptor: int, layouts: list[_Layout]) -> list[np.ndarray]:
    """Lay arrays out in the file, one after another and each from the start of a cache line."""
    offsets = []
    size = 0
    for layout in layouts:
        offsets.append(size)
        n_bytes = math.prod(layout.shape) * layout.dtype.itemsize
        size += math.ceil(n_bytes / _CACHE_LINE_BYTES) * _CACHE_LINE_BYTES
    os.ftruncate(descriptor, size)  # Only the first process changes anything by this.
    memory = mmap.mmap(descriptor, size)
    return [
        np.ndarray(layout.shape, layout.dtype, memory, offset) for layout, offset in zip(layouts, offsets, strict=True)
    ]
