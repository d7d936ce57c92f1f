"""A convolution over numbered windows: `outputs[w] = sum over k of inputs[windows[w, k]] @ weights[k]`.

At each offset k, an input that several windows share is multiplied once; where few do, the product is a dense one.
Windows go in blocks that fit the cache.
"""

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.dense import ZERO
from rl_zoo.compute.kernels.vectors import add_row, copy_row, multiply
from rl_zoo.compute.kernels.windows import renumber

BLOCK = 512
_WORTH_SHARING = 0.85


@kernel
def convolve(
    inputs: np.ndarray,
    windows: np.ndarray,
    offsets: tuple[int, int],
    weights: np.ndarray,
    outputs: np.ndarray,
    scratch: tuple[np.ndarray, ...],
) -> None:
    """Sums over the range of `offsets`. `inputs` may be pixels."""
    places, lists, rows, products, _ = scratch
    for start in range(0, len(windows), BLOCK):
        block, own = windows[start : start + BLOCK], outputs[start : start + BLOCK]
        own.fill(0)
        for offset in range(*offsets):
            count = _gather(inputs, block, offset, places, lists, rows)
            is_dense = count == len(block)
            multiply(own if is_dense else products[:count], rows, weights[offset], is_dense)
            if not is_dense:
                for window in range(len(block)):
                    add_row(own, window, products, lists[1, window])


@kernel
def convolve_back(
    inputs: np.ndarray,
    windows: np.ndarray,
    offsets: tuple[int, int],
    weights: np.ndarray,
    slopes: np.ndarray,
    gradient: np.ndarray,
    input_slopes: np.ndarray,
    scratch: tuple[np.ndarray, ...],
) -> None:
    """From the outputs' `slopes`, sets `gradient` at `offsets`, and `input_slopes` unless that is empty."""
    places, lists, rows, shared, transposed = scratch
    input_slopes.fill(0)
    for start in range(0, len(windows), BLOCK):
        block, own = windows[start : start + BLOCK], slopes[start : start + BLOCK]
        for offset in range(*offsets):
            count = _gather(inputs, block, offset, places, lists, rows)
            sums = own if count == len(block) else shared[:count]
            if count < len(block):
                sums.fill(0)
                for window in range(len(block)):
                    add_row(sums, lists[1, window], own, window)
            multiply(gradient[offset], rows[:count].T, sums, start > 0)
            if len(input_slopes):
                _transpose(weights[offset], transposed)
                multiply(rows[:count], sums, transposed, np.bool_(False))
                for row in range(count):
                    add_row(input_slopes, lists[2, row], rows, row)


@kernel
def add_bias_and_relu(outputs: np.ndarray, bias: np.ndarray) -> None:
    for row in range(len(outputs)):
        for unit in range(len(bias)):
            value = outputs[row, unit] + bias[unit]
            outputs[row, unit] = ZERO if value < ZERO else value


@kernel
def through_relu(shares: np.ndarray, start: int, outputs: np.ndarray, bias_gradient: np.ndarray) -> None:
    """The slopes of `outputs` are the sum of the `shares`, from row `start`. Leaves those before ReLU in the first."""
    bias_gradient.fill(0)
    slopes = shares[0, start:]
    for share in range(1, len(shares)):
        other = shares[share, start:]
        for row in range(len(outputs)):
            add_row(slopes, row, other, row)
    for row in range(len(outputs)):
        for unit in range(len(bias_gradient)):
            slope = slopes[row, unit]
            slopes[row, unit] = slope = slope if outputs[row, unit] > ZERO else ZERO
            bias_gradient[unit] += slope


@kernel_part
def _gather(
    inputs: np.ndarray, windows: np.ndarray, offset: int, places: np.ndarray, lists: np.ndarray, rows: np.ndarray
) -> int:
    """Copies the distinct inputs at `offset` into `rows`, or else one per window. The `lists` are `renumber`'s."""
    size = len(windows)
    for window in range(size):
        lists[0, window] = windows[window, offset]
    count = renumber(lists[0, :size], places, lists[1], lists[2])
    if count > _WORTH_SHARING * size:
        count = size
        for window in range(size):
            lists[2, window] = lists[0, window]
    for row in range(count):
        copy_row(rows, row, inputs, lists[2, row])
    return count


@kernel_part
def _transpose(source: np.ndarray, target: np.ndarray) -> None:
    for start in range(0, len(target), 16):  # A cache line of each row at a time.
        for column in range(len(source)):
            for row in range(start, start + 16):
                target[np.uint64(row), column] = source[column, np.uint64(row)]
