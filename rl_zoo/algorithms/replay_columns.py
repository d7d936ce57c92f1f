"""Finds and resizes the arrays of a replay buffer of any class, so that a run can be saved and resumed."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer

from rl_zoo.compute.shared_frames import SharedFrames


class Column(NamedTuple):
    """An array of a replay buffer, of shape (capacity, envs, ...)."""

    attribute: str
    name: str  # The attribute, followed by the key where it is a dict of arrays.
    array: np.ndarray | SharedFrames


def columns_of(buffer: ReplayBuffer) -> Iterator[Column]:
    """They are found by their shape, so that those of a user's own buffer class are among them."""
    for attribute, value in vars(buffer).items():
        arrays = {attribute: value}
        if isinstance(value, dict):
            arrays = {f"{attribute}.{key}": array for key, array in value.items()}
        for name, array in arrays.items():
            is_numbers = isinstance(array, np.ndarray | SharedFrames) and not array.dtype.hasobject
            if is_numbers and array.shape[:2] == (buffer.buffer_size, buffer.n_envs):
                yield Column(attribute, name, array)


def bulk_attributes(buffer: ReplayBuffer) -> set[str]:
    """The attributes that `Core.replay_arrays` stands for, and HER's infos where they are all empty."""
    attributes = {column.attribute for column in columns_of(buffer)}
    if isinstance(buffer, HerReplayBuffer) and not buffer.copy_info_dict:
        attributes.add("infos")
    return attributes


def resize_empty_buffer(buffer: ReplayBuffer, capacity: int) -> None:
    """Give `buffer` room for `capacity` transitions, as if it had been built with that."""
    attributes = {column.attribute for column in columns_of(buffer)}
    buffer.buffer_size = max(capacity // buffer.n_envs, 1)
    reallocate(buffer, attributes)


def reallocate(buffer: ReplayBuffer, attributes: set[str]) -> None:
    """Replace these arrays, or dicts of arrays, by empty ones that are as long as `buffer_size` now says."""

    def resized(array: np.ndarray | SharedFrames) -> np.ndarray | SharedFrames:
        if isinstance(array, SharedFrames):
            return array.blank_like(buffer.buffer_size)
        return np.zeros((buffer.buffer_size, *array.shape[1:]), array.dtype)

    if buffer.optimize_memory_usage:  # It does not use this array, and the state has none.
        attributes = attributes - {"next_observations"}
    for attribute in attributes:
        value = getattr(buffer, attribute)
        if isinstance(value, dict):
            setattr(buffer, attribute, {key: resized(array) for key, array in value.items()})
        else:
            setattr(buffer, attribute, resized(value))
    if isinstance(buffer, HerReplayBuffer) and not buffer.copy_info_dict:
        buffer.infos = np.full((buffer.buffer_size, buffer.n_envs), {}, dtype=object)


def end_open_episodes(buffer: ReplayBuffer) -> None:
    """Mark the newest transitions as cut off, so that no sample joins an old episode to a new one."""
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings(action="ignore"):  # It warns of doing what it was asked to.
            buffer.truncate_last_trajectory()
        return
    # A buffer that tells no time limit from a true end is left alone, unless it shares memory between transitions.
    if buffer.size() and (buffer.handle_timeout_termination or buffer.optimize_memory_usage):
        newest = buffer.pos - 1
        is_open = buffer.dones[newest] == 0
        buffer.dones[newest, is_open] = 1
        buffer.timeouts[newest, is_open] = buffer.handle_timeout_termination
