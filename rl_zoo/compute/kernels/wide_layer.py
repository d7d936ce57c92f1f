"""A linear layer with ReLU whose weights are too many for a core's cache, in torch's layout.

With a small batch, fetching the weights takes as long as multiplying by them. So threads divide the weights and not the
batch, and each function here is given one thread's share. Inputs X have a row for each sample, and outputs a column:

    A = relu(W X^T + b)
"""

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel
from rl_zoo.compute.kernels.dense import ZERO
from rl_zoo.compute.kernels.layer_products import layer_forward
from rl_zoo.compute.kernels.vectors import multiply

# dW is computed this many rows at a time, so that they are still in the cache when their norm is taken.
_UNITS_AT_ONCE = 12


@kernel
def forward_batch(
    outputs: np.ndarray,  # (units, width)
    weights: np.ndarray,  # (units, n_inputs)
    bias: np.ndarray,  # (units, 1)
    transposed_inputs: np.ndarray,  # (n_inputs, width)
    batch_size: int,
) -> None:
    layer_forward(outputs, weights, bias, transposed_inputs, batch_size, apply_relu=True)


@kernel
def forward_few(
    outputs: np.ndarray,  # (units, n_samples)
    weights: np.ndarray,  # (units, n_inputs)
    bias: np.ndarray,  # (units, 1)
    inputs: np.ndarray,  # (n_samples, n_inputs)
) -> None:
    """For too few samples to fill a tile, as in acting."""
    for unit in range(len(weights)):
        for sample in range(len(inputs)):
            total = bias[unit, 0]
            for i in range(weights.shape[1]):
                total += weights[unit, i] * inputs[sample, i]
            outputs[unit, sample] = ZERO if total < ZERO else total


@kernel
def weight_grads(
    d_weights: np.ndarray,  # (units, n_inputs)
    d_outputs: np.ndarray,  # (units, batch): dZ
    inputs: np.ndarray,  # (batch, n_inputs)
) -> float:
    """dW = dZ X. Returns the sum of its squares."""
    squared_norm = 0.0
    for start in range(0, len(d_weights), _UNITS_AT_ONCE):
        block = d_weights[start : start + _UNITS_AT_ONCE]
        multiply(block, d_outputs[start : start + _UNITS_AT_ONCE], inputs, np.bool_(False))
        for unit in range(len(block)):
            total = ZERO
            for i in range(block.shape[1]):
                total += block[unit, i] * block[unit, i]
            squared_norm += float(total)
    return squared_norm


@kernel
def input_grads(
    d_inputs: np.ndarray,  # (batch, n_inputs)
    d_outputs: np.ndarray,  # (units, batch): dZ
    weights: np.ndarray,  # (units, n_inputs)
) -> None:
    """dX = dZ^T W, which is only one term of it if these are not all the units."""
    for start in range(0, len(weights), 32):
        multiply(d_inputs, d_outputs[start : start + 32].T, weights[start : start + 32], start > 0)
