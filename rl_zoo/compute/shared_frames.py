"""An array of stacked images that holds a frame once, however many stacks it is part of.

A *frame* is one channel of an image, as immutable `bytes`. The array keeps a reference to a frame in each place, and
Python frees a frame when its last place is overwritten. Frames are matched by their contents, so the array need not
know how an env stacks them or where an episode ends, and it gives back exactly what it was given.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

_FRAME_AXES = 3  # Those that pick a frame: the step, the env and the channel. The two others pick a pixel.

# Whatever NumPy takes between brackets.
Index = Any


class RecentFrames:
    """The frames that were written last, among which the next write looks for its own."""

    def __init__(self, frame_bytes: int) -> None:
        self.blank = bytes(frame_bytes)  # A stack is padded with it as an episode starts.
        self._frames: dict[bytes, bytes] = {}

    def share(self, frames: list[bytes]) -> list[bytes]:
        """`frames`, with the object that is already held in the place of each that is not new."""
        known = self._frames
        known[self.blank] = self.blank
        shared = [known.setdefault(frame, frame) for frame in frames]
        self._frames = {frame: frame for frame in shared}
        return shared


class SharedFrames(NDArrayOperatorsMixin):
    """Stands in for a uint8 array of shape (steps, envs, channels, height, width), which starts as zeros.

    Indexing gives a plain array. Where NumPy would give a view, that array is read-only, since a write to it would be
    lost. Arrays that are written in turns share frames with each other if they have the same `recent`.
    """

    dtype = np.dtype(np.uint8)
    ndim = 5

    def __init__(self, shape: tuple[int, ...], recent: RecentFrames | None = None) -> None:
        self.shape = shape
        self.frame_bytes = math.prod(shape[_FRAME_AXES:])
        self.recent = recent or RecentFrames(self.frame_bytes)
        self.frames = np.empty(shape[:_FRAME_AXES], object)
        self.frames.fill(self.recent.blank)

    @classmethod
    def of_frames(cls, frames: Sequence[bytes], step_shape: Sequence[int]) -> Self:
        """The array of these frames, in C order. `step_shape` is (envs, channels, height, width)."""
        n_envs, n_channels, height, width = step_shape
        if any(type(frame) is not bytes or len(frame) != height * width for frame in frames):
            raise ValueError(f"its frames are not of {height}x{width} pixels")
        array = cls((len(frames) // (n_envs * n_channels), *step_shape))
        array.frames[:] = np.array(frames, object).reshape(array.frames.shape)
        return array

    def blank_like(self, n_steps: int) -> Self:
        """An array of zeros with room for `n_steps`, which shares frames with this one."""
        return type(self)((n_steps, *self.shape[1:]), self.recent)

    def __getitem__(self, index: Index) -> np.ndarray:
        if not _picks_whole_frames(index):
            steps, within_steps = _split_off_steps(index)
            return self[steps][within_steps]
        frames = self._frames_at(index)
        pixels = np.frombuffer(bytearray().join(frames.flat), np.uint8)
        pixels.flags.writeable = frames.base is not self.frames
        return pixels.reshape(*frames.shape, *self.shape[_FRAME_AXES:])

    def __setitem__(self, index: Index, value: ArrayLike) -> None:
        if not _picks_whole_frames(index):
            steps, within_steps = _split_off_steps(index)
            images = self[steps].copy()
            images[within_steps] = value
            self[steps] = images
            return
        places = self._frames_at(index).shape
        images = np.empty((*places, *self.shape[_FRAME_AXES:]), np.uint8)
        images[...] = value
        frames = self.recent.share([frame.tobytes() for frame in images.reshape(-1, self.frame_bytes)])
        self.frames[_as_array_index(index)] = np.array(frames, object).reshape(places)

    def _frames_at(self, index: Index) -> np.ndarray:
        return self.frames[_as_array_index(index)]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """What the plain array would take."""
        return self.size

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """All images, which takes the memory of the plain array."""
        if copy:
            return np.array(self[:], dtype)
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: object, **options: Any) -> Any:
        """Arithmetic works on all images. Arithmetic in place is a `TypeError`."""
        if any(isinstance(output, SharedFrames) for output in options.get("out", ())):
            return NotImplemented
        arrays = [value[:] if isinstance(value, SharedFrames) else value for value in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        """The other methods of an array, such as `mean`, work on all images."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self[:], name)

    def __copy__(self) -> Self:
        duplicate = self.blank_like(len(self))
        duplicate.frames[:] = self.frames
        return duplicate

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self.__copy__()  # No frame ever changes.

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """Pickle as `np.frombuffer(np.array(frames, "S7056"), ("u1", step_shape))`, which is a stored format.

        That loads as a plain array wherever NumPy is installed. And since a pickle holds an object once, however
        often it is referred to, neither the file nor the process that writes it has a frame twice.
        """
        end_to_end = _PickledCall(np.array, self.frames.ravel().tolist(), f"S{self.frame_bytes}")
        return np.frombuffer, (end_to_end, ("u1", self.shape[1:]))


class _PickledCall:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _parts_of(index: Index) -> tuple[Index, ...]:
    return index if isinstance(index, tuple) else (index,)


def _as_array_index(index: Index) -> tuple[Index, ...]:
    """With the ellipsis, NumPy gives an array even for a single frame."""
    return (*_parts_of(index), ...)


def _picks_whole_frames(index: Index) -> bool:
    n_axes = 0
    for part in _parts_of(index):
        if part is Ellipsis:
            return False
        is_mask = isinstance(part, np.ndarray) and part.dtype == bool
        n_axes += part.ndim if is_mask else 1
    return n_axes <= _FRAME_AXES


def _split_off_steps(index: Index) -> tuple[slice, Index]:
    """A slice of steps that holds all that `index` picks, and the index that picks the same from those steps."""
    first, *others = _parts_of(index)
    if isinstance(first, slice):
        return first, (slice(None), *others)
    if isinstance(first, int | np.integer):
        return slice(first, first + 1 or None), (0, *others)
    return slice(None), index
