"""A linear layer with ReLU whose weights are too many for a core's cache, in torch's layout.

With a small batch, fetching the weights takes as long as multiplying by them. So threads divide the weights and not the
batch, and each function here is given one thread's share. Inputs X have a row for each sample, and outputs a column:

    A = relu(W X^T + b)
"""

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel
from rl_zoo.compute.kernels.layer_products import RELU, layer_forward
from rl_zoo.compute.kernels.scalars import ZERO
from rl_zoo.compute.kernels.vectors import copy_row, multiply

# The backward pass takes this many rows of W at a time, which stay in the cache beside X and dX.
UNITS_AT_ONCE = 24


@kernel
def forward_batch(
    outputs: np.ndarray,  # (units, width)
    weights: np.ndarray,  # (units, n_inputs)
    bias: np.ndarray,  # (units, 1)
    transposed_inputs: np.ndarray,  # (n_inputs, width)
    batch_size: int,
) -> None:
    layer_forward(outputs, weights, bias, transposed_inputs, batch_size, RELU)


@kernel
def forward_few(
    outputs: np.ndarray,  # (units, n_samples)
    weights: np.ndarray,  # (units, n_inputs)
    bias: np.ndarray,  # (units, 1)
    inputs: np.ndarray,  # (n_samples, n_inputs)
) -> None:
    """For too few samples to fill a tile, as in acting.

    It reads four rows of W side by side, since memory delivers several streams faster than one.
    """
    last_unit = len(weights) - 1
    for unit_0 in range(0, len(weights), 4):
        unit_1 = min(unit_0 + 1, last_unit)
        unit_2 = min(unit_0 + 2, last_unit)
        unit_3 = min(unit_0 + 3, last_unit)
        for sample in range(len(inputs)):
            total_0 = total_1 = total_2 = total_3 = ZERO
            for i in range(weights.shape[1]):
                total_0 += weights[unit_0, i] * inputs[sample, i]
                total_1 += weights[unit_1, i] * inputs[sample, i]
                total_2 += weights[unit_2, i] * inputs[sample, i]
                total_3 += weights[unit_3, i] * inputs[sample, i]
            for unit, total in ((unit_0, total_0), (unit_1, total_1), (unit_2, total_2), (unit_3, total_3)):
                output = total + bias[unit, 0]
                outputs[unit, sample] = ZERO if output < ZERO else output


@kernel
def backward(
    d_weights: np.ndarray,  # (units, n_inputs)
    d_inputs: np.ndarray,  # (batch, n_inputs)
    d_outputs: np.ndarray,  # (units, batch): dZ
    weights: np.ndarray,  # (units, n_inputs)
    inputs: np.ndarray,  # (batch, n_inputs)
    rows: np.ndarray,  # (UNITS_AT_ONCE, n_inputs): working memory
) -> float:
    """Sets dW = dZ X, and these units' term of dX = dZ^T W. Returns the sum of the squares of dW.

    A unit whose ReLU is off for the whole batch has only zeros in dZ, and is skipped. In DQN, most soon are.
    """
    batch_size = len(inputs)
    live_units = np.empty(len(weights), np.int64)
    live_d_outputs = np.empty(d_outputs.shape, np.float32)
    n_live = 0
    for unit in range(len(weights)):
        is_live = False
        for sample in range(batch_size):
            live_d_outputs[n_live, sample] = d_outputs[unit, sample]
            is_live |= d_outputs[unit, sample] != 0
        if is_live:
            live_units[n_live] = unit
            n_live += 1
        else:
            d_weights[unit].fill(0)

    indices = np.arange(max(batch_size, UNITS_AT_ONCE))
    samples = indices[:batch_size]
    d_inputs.fill(0)
    squared_norm = 0.0
    for start in range(0, n_live, UNITS_AT_ONCE):
        n_rows = min(n_live - start, UNITS_AT_ONCE)
        block_d_outputs = live_d_outputs[start : start + n_rows]
        for row in range(n_rows):
            copy_row(rows, row, weights, live_units[start + row])
        multiply(d_inputs, block_d_outputs.T, rows, samples, indices[:n_rows], np.bool_(True))

        multiply(rows, block_d_outputs, inputs, indices[:n_rows], samples, np.bool_(False))
        for row in range(n_rows):
            copy_row(d_weights, live_units[start + row], rows, row)
            row_total = ZERO
            for i in range(rows.shape[1]):
                row_total += rows[row, i] * rows[row, i]
            squared_norm += float(row_total)
    return squared_norm
