"""Puts `SharedFrames` in the place of the image arrays of SB3's replay buffers, whose own code then runs unchanged."""

import math
import pickle
from collections.abc import Callable
from io import BufferedIOBase

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer

from rl_zoo.compute.shared_frames import RecentFrames, SharedFrames

# None has SB3 choose one of the others. Any further class may need real arrays.
_SHARING_BUFFER_CLASSES = (None, ReplayBuffer, DictReplayBuffer, NStepReplayBuffer)

# A frame costs some 60 bytes beyond its pixels, and a call to store it.
_MIN_FRAME_PIXELS = 1024
_BYTES_CONVERTED_AT_ONCE = 1 << 22


def can_share_frames(buffer_class: type | None, observation_space: spaces.Space) -> bool:
    return buffer_class in _SHARING_BUFFER_CLASSES and _has_frames(observation_space)


def _has_frames(space: spaces.Space) -> bool:
    """Whether `space`, or a key of it, holds channel-first images of bytes that are large enough to be shared."""
    if isinstance(space, spaces.Dict):
        return any(map(_has_frames, space.values()))
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) != 3:
        return False
    n_channels, height, width = space.shape
    return n_channels <= min(height, width) and height * width >= _MIN_FRAME_PIXELS


def shares_frames(buffer: ReplayBuffer | None) -> bool:
    observations = getattr(buffer, "observations", None)
    arrays = observations.values() if isinstance(observations, dict) else [observations]
    return any(isinstance(array, SharedFrames) for array in arrays)


def share_frames(buffer: ReplayBuffer) -> None:
    """Have `buffer` hold each frame once from now on. It keeps its transitions."""
    if not can_share_frames(type(buffer), buffer.observation_space):
        return
    n_steps = buffer.size() + 1  # With `optimize_memory_usage`, the last next observation lies one further.
    attributes = vars(buffer)
    if isinstance(buffer, DictReplayBuffer):
        columns = [attributes["observations"], attributes["next_observations"]]
        for key, space in buffer.observation_space.items():
            if _has_frames(space):
                columns[0][key], columns[1][key] = _shared([column[key] for column in columns], n_steps)
    elif buffer.optimize_memory_usage:
        (attributes["observations"],) = _shared([buffer.observations], n_steps)
        attributes.pop("next_observations", None)  # It was built with another layout than it has taken on.
    else:
        if "next_observations" not in attributes:  # Likewise.
            attributes["next_observations"] = SharedFrames(buffer.observations.shape)
        arrays = _shared([buffer.observations, buffer.next_observations], n_steps)
        attributes["observations"], attributes["next_observations"] = arrays


def _shared(arrays: list[np.ndarray | SharedFrames], n_steps: int) -> list[SharedFrames]:
    """The first `n_steps` of `arrays`, which have one shape, as arrays that share frames with each other."""
    shape = arrays[0].shape
    recent = RecentFrames(math.prod(shape[-2:]))
    results = [array if isinstance(array, SharedFrames) else SharedFrames(shape, recent) for array in arrays]
    for result in results:
        result.recent = recent
    # In turns, as the buffer wrote them, so that each write finds the frames of the one before.
    steps_at_once = max(_BYTES_CONVERTED_AT_ONCE // math.prod(shape[1:]), 1)
    for start in range(0, n_steps, steps_at_once):
        steps = slice(start, min(start + steps_at_once, n_steps))
        for array, result in zip(arrays, results, strict=True):
            if result is not array:
                result[steps] = array[steps]
    return results


def unpickle_sharing_frames(file: BufferedIOBase) -> object:
    """As `pickle.load`, but what was pickled from `SharedFrames` is not expanded into a plain array."""
    return _SharingUnpickler(file).load()


class _SharingUnpickler(pickle.Unpickler):
    """Takes over the two calls that `SharedFrames` pickles as. NumPy's own pickles name neither."""

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        found = super().find_class(module, name)
        if found is np.array:
            return lambda frames, _dtype: frames
        if found is np.frombuffer:
            return lambda frames, dtype: SharedFrames.of_frames(frames, step_shape=dtype[1])
        return found
