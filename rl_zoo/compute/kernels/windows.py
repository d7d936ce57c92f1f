"""Numbers the windows of a convolution, so that windows with equal contents have the same id.

The ids of one layer's windows form a grid, which is the input from which the next layer's windows are numbered.
docs/architecture.md has a worked example.

Indices are cast to `np.uint64` in the inner loops. numba lets a signed index count from the end, as Python does, and
its test for that stops a loop from being vectorised. Both terms of a sum are cast, since to numba the sum of an
unsigned and a signed integer is not unsigned.
"""

from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel, kernel_part

# 2^64 divided by the golden ratio. Multiplying by it spreads every bit of a value over the product's upper bits.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

# After this many frames, a table in which this fraction of the windows was new stops searching for equal ones.
_FRAMES_BEFORE_GOING_DENSE = 128
_NEW_FRACTION_TO_GO_DENSE = 0.98

_NO_GRIDS = np.empty((0, 0, 0), np.int32)
_NO_SLOTS = np.empty(0, np.int32)


class WindowShape(NamedTuple):
    """The kernel size and the stride of a convolution without padding."""

    height: int
    width: int
    stride_y: int
    stride_x: int

    @property
    def n_offsets(self) -> int:
        """The number of places in a window, each of which has a weight matrix."""
        return self.height * self.width

    def output_grid(self, input_grid: tuple[int, int]) -> tuple[int, int]:
        """Returns how many rows and columns of windows fit into a grid of this height and width."""
        input_height, input_width = input_grid
        n_rows = (input_height - self.height) // self.stride_y + 1
        n_columns = (input_width - self.width) // self.stride_x + 1
        return n_rows, n_columns


class WindowTable:
    """The distinct windows that one layer has met in up to `max_frames` grids of int32 values.

    Windows with the same id are always equal. Equal windows have the same id too, until the table goes dense.

    Attributes:
        contents: (capacity, n_offsets). Row i holds the values in the window with id i, from left to right and top to
            bottom. There is room for every window to be distinct, but memory is touched only as the rows fill.
        count: The number of ids given out. They count up from 0, so the newest windows are the last rows in use.
        output_grid: The rows and columns of windows in one frame.
    """

    def __init__(self, shape: WindowShape, input_grid: tuple[int, int], max_frames: int) -> None:
        self._shape = shape
        self.output_grid = shape.output_grid(input_grid)
        capacity = max_frames * self.output_grid[0] * self.output_grid[1]
        self.contents = np.empty((capacity, shape.n_offsets), np.int32)
        # A power of two, so that a mask wraps a slot's index, and so large that the hash table is at most 80% full.
        n_slots = 1 << (capacity * 5 // 4).bit_length()
        self._slots = np.zeros(n_slots, np.int32)
        self.clear()

    def clear(self) -> None:
        """Forgets all windows, so that ids start from 0 again."""
        self._slots.fill(0)
        self.count = 0
        self._n_frames_seen = 0
        self._n_windows_seen = 0
        self._previous_grids = _NO_GRIDS
        self._previous_ids = _NO_GRIDS

    def assign_ids(self, grids: np.ndarray, are_unrelated: bool = False) -> np.ndarray:
        """Returns the ids (n_frames, *output_grid) of the windows in `grids` (n_frames, *input_grid).

        It is quickest where `grids[i]` resembles `grids[i]` of the previous call, as an env's consecutive frames do.
        `grids` and the result are kept for that comparison, so the caller must not change either. If the grids
        `are_unrelated` to those of that call, each is compared with the one before it, for a background in common.
        """
        ids = np.empty((len(grids), *self.output_grid), np.int32)
        assert self._n_windows_seen + ids.size <= len(self.contents)  # Kernels do not check bounds.
        slots = _NO_SLOTS if self._is_dense() else self._slots
        self.count = _assign_ids(
            grids=grids,
            ids=ids,
            previous_grids=grids if are_unrelated else self._previous_grids,
            previous_ids=ids if are_unrelated else self._previous_ids,
            lag=int(are_unrelated),
            shape=self._shape,
            contents=self.contents,
            slots=slots,
            count=self.count,
        )
        self._n_frames_seen += len(grids)
        self._n_windows_seen += ids.size
        self._previous_grids = grids
        self._previous_ids = ids
        return ids

    def _is_dense(self) -> bool:
        """Says whether windows have repeated so rarely that searching for them costs more than it saves."""
        if self._n_frames_seen < _FRAMES_BEFORE_GOING_DENSE:
            return False
        return self.count >= _NEW_FRACTION_TO_GO_DENSE * self._n_windows_seen


@kernel
def _assign_ids(
    grids: np.ndarray,  # (n_frames, *input_grid)
    ids: np.ndarray,  # (n_frames, *output_grid)
    previous_grids: np.ndarray,  # (n_previous_frames, *input_grid)
    previous_ids: np.ndarray,  # (n_previous_frames, *output_grid)
    lag: int,  # `grids[i]` is compared with `previous_grids[i - lag]`.
    shape: WindowShape,
    contents: np.ndarray,  # (capacity, n_offsets)
    slots: np.ndarray,  # (n_slots,), or empty to take every changed window for a new one
    count: int,
) -> int:
    """Fills `ids`, appends the new windows to the `count` rows of `contents`, and returns the new count.

    The steps share one function, because a call for each row of windows makes numbering a tenth slower.
    """
    column_changes = np.empty(grids.shape[2], np.int32)
    for frame in range(len(ids)):
        previous = np.uint64(frame - lag)
        has_previous = 0 <= frame - lag < len(previous_grids)
        for y in range(ids.shape[1]):
            top = np.uint64(y * shape.stride_y)
            bottom = top + np.uint64(shape.height)

            # In the rows that these windows cover, mark the columns that differ from the previous frame, or all of
            # them if there is none. XOR and OR take the place of a comparison and a branch, so that this is vectorised.
            column_changes.fill(not has_previous)
            if has_previous:
                for row in range(top, bottom):
                    for column in range(len(column_changes)):
                        column_changes[column] |= grids[frame, row, column] ^ previous_grids[previous, row, column]

            for x in range(ids.shape[2]):
                left = np.uint64(x * shape.stride_x)
                right = left + np.uint64(shape.width)

                # Most windows are as they were in the previous frame, and keep their id without being hashed.
                changed_bits = 0
                for column in range(left, right):
                    changed_bits |= column_changes[column]
                if not changed_bits:
                    ids[frame, y, x] = previous_ids[previous, y, x]
                    continue

                # Hash the window while copying it into the first free row, where it stays if it proves to be new.
                digest = np.uint64(0)
                offset = np.uint64(0)
                for row in range(top, bottom):
                    for column in range(left, right):
                        value = grids[frame, row, column]
                        contents[np.uint64(count), offset] = value
                        offset += np.uint64(1)
                        # By way of uint32, so that a negative value does not fill the upper half with ones.
                        digest = (digest + np.uint64(np.uint32(value))) * _HASH_MULTIPLIER

                window_id = _find_or_insert(digest, contents, slots, count) if len(slots) else count
                ids[frame, y, x] = window_id
                if window_id == count:
                    count += 1
    return count


@kernel_part
def _find_or_insert(digest: np.uint64, contents: np.ndarray, slots: np.ndarray, new_id: int) -> int:
    """Returns the id of an earlier window that equals `contents[new_id]`, or else enters `new_id` and returns that.

    `slots` is a hash table with linear probing. A slot holds an id plus one, so that 0 can mean empty. Contents are
    compared in full, so a collision of digests costs time but never gives a wrong id.
    """
    mask = np.uint64(len(slots) - 1)
    slot = (digest >> np.uint64(32)) & mask  # The upper bits are the well-mixed ones.
    while slots[slot]:
        differing_bits = 0
        for offset in range(contents.shape[1]):
            # Reading the slot once, before this loop, makes numbering a tenth slower.
            known_value = contents[np.uint64(slots[slot] - 1), offset]
            differing_bits |= known_value ^ contents[np.uint64(new_id), offset]
        if not differing_bits:
            return slots[slot] - 1
        slot = (slot + np.uint64(1)) & mask
    slots[slot] = new_id + 1
    return new_id


def unused_lookup(n_ids: int) -> np.ndarray:
    """Returns a `lookup` with which `deduplicate` can take ids below `n_ids`."""
    return np.full(n_ids, -1, np.int32)


@kernel
def deduplicate(
    ids: np.ndarray,  # (n,)
    lookup: np.ndarray,  # (more than the largest id,)
    inverse: np.ndarray,  # (at least n,)
    distinct: np.ndarray,  # (at least n,)
) -> int:
    """Lists the distinct `ids` in order of first appearance, so that `distinct[inverse] == ids`, and counts them.

    This is `np.unique(ids, return_inverse=True)` without the sorting. While it runs, `lookup[id]` is the id's index in
    `distinct`. Before and afterwards, `lookup` is -1 throughout.
    """
    count = 0
    for index in range(len(ids)):
        # Whether an id is new is too irregular for the processor to predict, so this loop has no branch: it writes
        # every id to the end of `distinct`, and moves that end only for a new one.
        this_id = np.uint64(ids[index])
        known_place = lookup[this_id]
        is_new = known_place < 0
        place = count if is_new else known_place
        lookup[this_id] = place
        inverse[index] = place
        distinct[np.uint64(count)] = this_id
        count += is_new
    for index in range(count):
        lookup[np.uint64(distinct[index])] = -1
    return count
