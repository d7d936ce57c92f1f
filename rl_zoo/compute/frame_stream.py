"""Writes the frames of `SharedFrames` to a stream, each distinct one once, and reads them back as shared.

This is a stored format. For each array in turn, there is an `.npy` array with the number of the frame in each place,
and then the bytes of the frames that no earlier array had. Frames are numbered from 0 in the order of their first use.
"""

from collections.abc import Sequence
from itertools import islice
from typing import IO

import numpy as np
from numpy.lib import format as npy

from rl_zoo.compute.shared_frames import SharedFrames
from rl_zoo.errors import InputError


class FrameStream:
    """Stands for the first `n_steps` of each of `arrays`."""

    def __init__(self, arrays: Sequence[SharedFrames], n_steps: int) -> None:
        self._arrays = arrays
        self._n_steps = n_steps

    def write_to(self, file: IO[bytes]) -> None:
        number_of: dict[bytes, int] = {}
        for array in self._arrays:
            places = array.frames[: self._n_steps]
            n_written = len(number_of)
            numbers = np.fromiter((number_of.setdefault(frame, len(number_of)) for frame in places.flat), np.uint32)
            npy.write_array(file, numbers.reshape(places.shape), version=(1, 0), allow_pickle=False)
            file.writelines(islice(number_of, n_written, None))

    def read_from(self, file: IO[bytes]) -> None:
        frames: list[bytes] = []
        for array in self._arrays:
            places = array.frames[: self._n_steps]
            numbers = npy.read_array(file, allow_pickle=False)
            if numbers.shape != places.shape:
                raise InputError(f"its frames are {numbers.shape}, not {places.shape}")
            n_frames = int(numbers.max()) + 1 if numbers.size else 0
            frames += [file.read(array.frame_bytes) for _ in range(len(frames), n_frames)]
            places[:] = np.array(frames, object)[numbers]
