"""The kernels of a convolution over numbered windows, with its bias and ReLU, forward and backward.

A layer's distinct inputs are the rows of a matrix X, and `windows[w, k]` is the row of X that window w has at offset k.
With a weight matrix W[k] for each offset,

    Z[w] = sum over k of X[windows[w, k]] @ W[k]
    A[w] = relu(Z[w] + b)

In the code X is `inputs`, Z is `outputs` and A is `activations`, and `grads` are derivatives of the loss, written dX,
dZ and so on. docs/architecture.md derives the gradients.

At each offset, an input that several windows have there is multiplied only once. A channel that ReLU has set to
zero for a whole block of windows is left out of that block's products. In the linear layer that is a third or more.
"""

from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.parameters import aligned_zeros
from rl_zoo.compute.kernels.scalars import ZERO
from rl_zoo.compute.kernels.transposing import transpose
from rl_zoo.compute.kernels.vectors import add_row, copy_row, multiply, nonzero_columns
from rl_zoo.compute.kernels.windows import deduplicate, unused_lookup

# Windows are taken this many at a time, so that a block's rows stay in the processor's cache through all offsets.
_BLOCK_SIZE = 512

# If a larger fraction of a block's inputs at an offset is distinct, handing the products out to the windows costs more
# than the products that are saved. Each window then gets a row to itself, as in a dense convolution.
_MAX_DISTINCT_FRACTION = 0.85


class Scratch(NamedTuple):
    """One thread's working memory for one layer. It describes one block of windows at one offset at a time."""

    lookup: np.ndarray  # (at least n_inputs,), for `deduplicate`
    input_of_window: np.ndarray  # (block size,): each window's row in `inputs`
    row_of_window: np.ndarray  # (block size,): each window's row in `input_rows` and `output_rows`
    input_of_row: np.ndarray  # (block size,): the row of `inputs` from which each of `input_rows` was copied
    input_rows: np.ndarray  # (block size, in_channels): the gathered inputs, and later their grads
    output_rows: np.ndarray  # (block size, out_channels): their products with the weights, or the grads of those
    transposed_weights: np.ndarray  # (out_channels, in_channels)
    all_rows: np.ndarray  # (block size,): 0, 1, 2 and so on
    live_inputs: np.ndarray  # (in_channels,): room for a list of the channels that are not zero throughout
    live_outputs: np.ndarray  # (out_channels,): the same
    magnitudes: np.ndarray  # (1, the larger number of channels), for `nonzero_columns`


def allocate_scratch(in_channels: int, out_channels: int) -> Scratch:
    """Returns working memory for a layer. Its `lookup` is empty, and has to be replaced to suit the inputs."""
    return Scratch(
        lookup=unused_lookup(0),
        input_of_window=np.empty(_BLOCK_SIZE, np.int32),
        row_of_window=np.empty(_BLOCK_SIZE, np.int32),
        input_of_row=np.empty(_BLOCK_SIZE, np.int32),
        input_rows=aligned_zeros(_BLOCK_SIZE, in_channels),
        output_rows=aligned_zeros(_BLOCK_SIZE, out_channels),
        transposed_weights=aligned_zeros(out_channels, in_channels),
        all_rows=np.arange(_BLOCK_SIZE),
        live_inputs=np.arange(in_channels),
        live_outputs=np.arange(out_channels),
        magnitudes=aligned_zeros(1, max(in_channels, out_channels)),
    )


@kernel
def convolve(
    inputs: np.ndarray,  # (n_inputs, in_channels): floats, or bytes of pixels
    windows: np.ndarray,  # (n_windows, n_offsets)
    offset_range: tuple[int, int],
    weights: np.ndarray,  # (n_offsets, in_channels, out_channels)
    outputs: np.ndarray,  # (n_windows, out_channels)
    scratch: Scratch,
) -> None:
    """Sets `outputs` to Z, summed only over the offsets in `range(*offset_range)`."""
    input_rows = scratch.input_rows
    products = scratch.output_rows
    row_of_window = scratch.row_of_window
    for start in range(0, len(windows), _BLOCK_SIZE):
        block = windows[start : start + _BLOCK_SIZE]
        block_outputs = outputs[start : start + _BLOCK_SIZE]
        block_outputs.fill(0)
        for offset in range(*offset_range):
            n_rows = _gather_inputs(inputs, block, offset, scratch)
            rows = scratch.all_rows[:n_rows]
            live_inputs = nonzero_columns(input_rows[:n_rows], scratch.magnitudes, scratch.live_inputs)

            # Z[w] += X[windows[w, k]] @ W[k]. Where each window has a row, the product is added straight to Z.
            # Otherwise it is set aside, and each window adds its row of it.
            is_dense = n_rows == len(block)
            target = block_outputs if is_dense else products[:n_rows]
            multiply(target, input_rows, weights[offset], rows, live_inputs, accumulate=is_dense)
            if not is_dense:
                for window in range(len(block)):
                    add_row(block_outputs, window, products, row_of_window[window])


@kernel
def convolve_backward(
    inputs: np.ndarray,  # (n_inputs, in_channels): floats, or bytes of pixels
    windows: np.ndarray,  # (n_windows, n_offsets)
    offset_range: tuple[int, int],
    weights: np.ndarray,  # (n_offsets, in_channels, out_channels)
    output_grads: np.ndarray,  # (n_windows, out_channels)
    weight_grads: np.ndarray,  # (n_offsets, in_channels, out_channels)
    input_grads: np.ndarray,  # (n_inputs, in_channels), or no rows if dX is not wanted
    scratch: Scratch,
) -> None:
    """Given dZ, sets dW at the offsets in `range(*offset_range)`, and sets `input_grads` to their terms of dX."""
    input_rows = scratch.input_rows
    row_of_window = scratch.row_of_window
    input_of_row = scratch.input_of_row
    input_grads.fill(0)
    for start in range(0, len(windows), _BLOCK_SIZE):
        block = windows[start : start + _BLOCK_SIZE]
        block_grads = output_grads[start : start + _BLOCK_SIZE]
        live_outputs = nonzero_columns(block_grads, scratch.magnitudes, scratch.live_outputs)
        for offset in range(*offset_range):
            n_rows = _gather_inputs(inputs, block, offset, scratch)
            rows = scratch.all_rows[:n_rows]
            live_inputs = nonzero_columns(input_rows[:n_rows], scratch.magnitudes, scratch.live_inputs)

            # The product X[i] @ W[k] went into every window that has input i at offset k, so its grad is
            # G[i] = sum of dZ[w] over the windows w with windows[w, k] = i. Where each window has a row, G is dZ.
            is_dense = n_rows == len(block)
            product_grads = block_grads if is_dense else scratch.output_rows[:n_rows]
            if not is_dense:
                product_grads.fill(0)
                for window in range(len(block)):
                    add_row(product_grads, row_of_window[window], block_grads, window)

            # dW[k] = sum over i of outer(X[i], G[i]) = X^T @ G
            if start == 0:
                weight_grads[offset].fill(0)
            # For a plain True, numba would compile `multiply` once more, specialised to that constant.
            multiply(weight_grads[offset], input_rows.T, product_grads, live_inputs, rows, accumulate=np.bool_(True))

            # dX[i] += G[i] @ W[k]^T
            if len(input_grads):
                row_grads = input_rows  # The gathered inputs are not needed any more.
                transposed_weights = scratch.transposed_weights
                transpose(weights[offset], transposed_weights)  # `multiply` needs its rows to be contiguous.
                multiply(row_grads, product_grads, transposed_weights, rows, live_outputs, accumulate=np.bool_(False))
                for row in range(n_rows):
                    add_row(input_grads, input_of_row[row], row_grads, row)


@kernel
def add_bias_and_relu(outputs: np.ndarray, bias: np.ndarray) -> None:
    """Turns Z (n_windows, out_channels) into A = relu(Z + b), in place."""
    for window in range(len(outputs)):
        for channel in range(len(bias)):
            value = outputs[window, channel] + bias[channel]
            outputs[window, channel] = ZERO if value < ZERO else value  # This way round, a NaN stays a NaN.


@kernel
def bias_and_relu_backward(
    grad_stack: np.ndarray,  # (n_terms, all windows, out_channels), which sums to dA over its first axis
    first_window: int,
    activations: np.ndarray,  # (n_windows, out_channels): A, from `first_window` on
    bias_grad: np.ndarray,  # (out_channels,)
) -> None:
    """For the windows that `activations` covers, overwrites `grad_stack[0]` with dZ and sets their term of db."""
    bias_grad.fill(0)
    grads = grad_stack[0, first_window:]
    for term in range(1, len(grad_stack)):
        other_grads = grad_stack[term, first_window:]
        for window in range(len(activations)):
            add_row(grads, window, other_grads, window)

    # dZ[w] = dA[w] where A[w] > 0, and 0 elsewhere. db = sum over w of dZ[w].
    for window in range(len(activations)):
        for channel in range(len(bias_grad)):
            activation_grad = grads[window, channel]  # Read before the test, so that the loop needs no branch.
            output_grad = activation_grad if activations[window, channel] > ZERO else ZERO
            grads[window, channel] = output_grad
            bias_grad[channel] += output_grad


@kernel_part
def _gather_inputs(inputs: np.ndarray, block: np.ndarray, offset: int, scratch: Scratch) -> int:
    """Copies the inputs that a `block` of windows has at `offset` into `scratch.input_rows`, and counts the rows.

    If there are fewer rows than windows, each distinct input has one row, and `scratch.row_of_window` says which.
    Otherwise row w is window w's input, and `scratch.row_of_window` means nothing.
    """
    input_of_window = scratch.input_of_window[: len(block)]
    input_of_row = scratch.input_of_row
    input_rows = scratch.input_rows
    for window in range(len(block)):
        input_of_window[window] = block[window, offset]

    n_rows = deduplicate(input_of_window, scratch.lookup, scratch.row_of_window, input_of_row)
    if n_rows > _MAX_DISTINCT_FRACTION * len(block):
        n_rows = len(block)
        for window in range(len(block)):
            input_of_row[window] = input_of_window[window]

    for row in range(n_rows):
        copy_row(input_rows, row, inputs, input_of_row[row])
    return n_rows
