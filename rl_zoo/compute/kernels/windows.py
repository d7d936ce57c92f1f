"""Gives each distinct window of a grid of numbers a number of its own."""

from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel, kernel_part

_MIX = np.uint64(0x9E3779B97F4A7C15)
_FRAMES_TO_JUDGE = 128
_HARDLY_REPEATS = 0.98


class Shape(NamedTuple):
    """Of a window, and of the stride between two."""

    height: int
    width: int
    down: int
    across: int

    def over(self, height: int, width: int) -> tuple[int, int]:
        """The grid of the windows in a grid."""
        return (height - self.height) // self.down + 1, (width - self.width) // self.across + 1


class Windows:
    """`contents[n]` is the window numbered n, for up to `frames` grids. Memory is touched only as it fills."""

    def __init__(self, shape: Shape, grid: tuple[int, int], frames: int) -> None:
        self._shape, self.grid = shape, shape.over(*grid)
        capacity = frames * self.grid[0] * self.grid[1]
        self.contents = np.empty((capacity, shape.height * shape.width), np.int32)
        self._slots = np.zeros(1 << (capacity * 5 // 4).bit_length(), np.int32)
        self.clear()

    def clear(self) -> None:
        self._slots.fill(0)
        self.count = self._frames = self._seen = 0
        self._last = (np.empty((0, 0, 0), np.int32),) * 2

    def number(self, grids: np.ndarray) -> np.ndarray:
        """Quickest if each grid resembles its counterpart in the last call. Do not change them, or the result."""
        numbers = np.empty((len(grids), *self.grid), np.int32)
        assert self._seen + numbers.size <= len(self.contents)
        # Where windows hardly repeat, this layer goes dense: all count as new, and nothing is looked up.
        search = self._frames < _FRAMES_TO_JUDGE or self.count < _HARDLY_REPEATS * self._seen
        slots = self._slots if search else self._slots[:0]
        self.count = _number(grids, numbers, *self._last, self._shape, self.contents, slots, self.count)
        self._frames, self._seen, self._last = self._frames + len(grids), self._seen + numbers.size, (grids, numbers)
        return numbers


@kernel
def _number(
    grids: np.ndarray,
    numbers: np.ndarray,
    last_grids: np.ndarray,
    last_numbers: np.ndarray,
    shape: Shape,
    contents: np.ndarray,
    slots: np.ndarray,
    count: int,
) -> int:
    changes = np.empty(grids.shape[2], np.int32)
    for frame in range(len(numbers)):
        is_known = frame < len(last_grids)
        for y in range(numbers.shape[1]):
            top = np.uint64(y * shape.down)
            changes.fill(not is_known)
            for row in range(top, top + np.uint64(shape.height * is_known)):
                for column in range(len(changes)):
                    changes[column] |= grids[frame, row, column] ^ last_grids[frame, row, column]
            for x in range(numbers.shape[2]):
                left, changed = np.uint64(x * shape.across), 0
                for column in range(left, left + np.uint64(shape.width)):
                    changed |= changes[column]
                if not changed:
                    numbers[frame, y, x] = last_numbers[frame, y, x]
                    continue
                digest, at = np.uint64(0), np.uint64(0)
                for row in range(top, top + np.uint64(shape.height)):
                    for column in range(left, left + np.uint64(shape.width)):
                        contents[np.uint64(count), at] = value = grids[frame, row, column]
                        digest, at = (digest + np.uint64(np.uint32(value))) * _MIX, at + np.uint64(1)
                numbers[frame, y, x] = number = _look_up(digest, contents, slots, count) if len(slots) else count
                count += number == count
    return count


@kernel_part
def _look_up(digest: np.uint64, contents: np.ndarray, slots: np.ndarray, new: int) -> int:
    """`slots` is a hash table of numbers plus one. Contents are compared in full, so a collision costs only time."""
    mask = np.uint64(len(slots) - 1)
    slot = (digest >> np.uint64(32)) & mask
    while slots[slot]:
        difference = 0
        for at in range(contents.shape[1]):
            difference |= contents[np.uint64(slots[slot] - 1), at] ^ contents[np.uint64(new), at]
        if not difference:
            return slots[slot] - 1
        slot = (slot + np.uint64(1)) & mask
    slots[slot] = new + 1
    return new


@kernel
def renumber(numbers: np.ndarray, places: np.ndarray, local: np.ndarray, distinct: np.ndarray) -> int:
    """Counts the distinct `numbers` and lists them, so that `distinct[local] == numbers`.

    `places` has a -1 for every possible number, and has so again afterwards.
    """
    count = 0
    for index in range(len(numbers)):
        number = np.uint64(numbers[index])
        place = places[number]
        is_new = place < 0
        places[number] = local[index] = count if is_new else place
        distinct[np.uint64(count)] = number
        count += is_new
    for index in range(count):
        places[np.uint64(distinct[index])] = -1
    return count
