"""A multilayer perceptron, forward and backward. The matrix products go to BLAS."""

from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.parameters import GRADIENT, WEIGHTS

# A plain 0 or 1 would turn float32 arithmetic into float64.
ZERO = np.float32(0)
ONE = np.float32(1)

# tanh(x) / x as a ratio of polynomials in x^2: a minimax fit on [0, 9], to a relative error of 2e-8.
_NUMERATOR = tuple(map(np.float32, [1.338398037e-01, 3.498996199e-03, 2.066126464e-05, 1.341982489e-08]))
_DENOMINATOR = tuple(map(np.float32, [4.671730186e-01, 2.589020684e-02, 3.291038576e-04, 7.804730571e-07]))
_TANH_IS_ONE = np.float32(9)


class Network(NamedTuple):
    """Linear layers with tanh or ReLU between them, and the working memory for one batch.

    Layer i computes z_{i+1} = x_i W_i + b_i, and x_{i+1} = f(z_{i+1}). The features and the outputs have no f: x = z.
    """

    sizes: np.ndarray  # (layers + 1,): the width of each x_i
    starts: np.ndarray  # (layers + 1,): the column of `state` where W_i begins. b_i follows it.
    uses_relu: bool
    state: np.ndarray  # `FlatParameters.state`, with each W_i as (inputs, outputs)
    activations: np.ndarray  # (layers + 1, room): row i holds x_i for the batch
    activation_grads: np.ndarray  # (layers + 1, room): row i holds dL/dz_i


@kernel_part
def matrix_at(flat: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    """A view of `flat` from `start` on, as (rows, columns)."""
    return flat[start : start + rows * columns].reshape((rows, columns))


@kernel_part
def activations_at(network: Network, layer: int, batch_size: int) -> np.ndarray:
    """The inputs of `layer`, as (batch, width). One past the last layer, these are the network's outputs."""
    width = network.sizes[layer]
    return network.activations[layer, : batch_size * width].reshape((batch_size, width))


@kernel_part
def grads_at(network: Network, layer: int, batch_size: int) -> np.ndarray:
    """dL/dz for the inputs of `layer`, before their activation function, as (batch, width)."""
    width = network.sizes[layer]
    return network.activation_grads[layer, : batch_size * width].reshape((batch_size, width))


@kernel_part
def depth(network: Network) -> int:
    """The number of layers, which is also the index of the outputs for the two functions above."""
    return len(network.sizes) - 1


@kernel_part
def tanh(x: np.float32) -> np.float32:
    """The hyperbolic tangent, in a form that vectorises, which the C library's does not."""
    # Comparisons rather than min and max, so that NaN stays NaN.
    if x > _TANH_IS_ONE:
        x = _TANH_IS_ONE
    elif x < -_TANH_IS_ONE:
        x = -_TANH_IS_ONE
    u = x * x
    numerator = ONE + u * (_NUMERATOR[0] + u * (_NUMERATOR[1] + u * (_NUMERATOR[2] + u * _NUMERATOR[3])))
    denominator = ONE + u * (_DENOMINATOR[0] + u * (_DENOMINATOR[1] + u * (_DENOMINATOR[2] + u * _DENOMINATOR[3])))
    return x * numerator / denominator


@kernel_part
def forward(network: Network, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The outputs, (batch, outputs), for the batch `features[rows]`. All activations are kept for `backward`."""
    batch_size = len(rows)
    outputs = activations_at(network, 0, batch_size)
    for sample in range(batch_size):
        source = features[rows[sample]]
        target = outputs[sample]
        for unit in range(len(target)):
            target[unit] = source[unit]

    for layer in range(depth(network)):
        inputs = outputs
        outputs = activations_at(network, layer + 1, batch_size)
        n_inputs = inputs.shape[1]
        n_outputs = outputs.shape[1]
        # The bias follows the matrix in memory, so it is one more row of it.
        weights_and_bias = matrix_at(network.state[WEIGHTS], network.starts[layer], n_inputs + 1, n_outputs)
        np.dot(inputs, weights_and_bias[:-1], outputs)
        for sample in range(batch_size):
            for unit in range(n_outputs):
                outputs[sample, unit] += weights_and_bias[n_inputs, unit]
        if layer + 1 < depth(network):
            _activate(network.activations[layer + 1, : outputs.size], network.uses_relu)
    return outputs


@kernel_part
def backward(network: Network, batch_size: int, to_features: bool) -> None:
    """Fill the gradient, given the derivatives with respect to the outputs in `grads_at(network, depth(network), ...)`.

    With `to_features`, also leave the derivatives with respect to the features in `grads_at(network, 0, ...)`.
    """
    for layer in range(depth(network) - 1, -1, -1):
        inputs = activations_at(network, layer, batch_size)
        d_outputs = grads_at(network, layer + 1, batch_size)
        n_inputs = inputs.shape[1]
        n_outputs = d_outputs.shape[1]
        start = network.starts[layer]

        # For y = x W + b:  dL/dW = x^T dL/dy,  dL/db = dL/dy summed over the batch,  dL/dx = dL/dy W^T.
        d_weights_and_bias = matrix_at(network.state[GRADIENT], start, n_inputs + 1, n_outputs)
        np.dot(inputs.T, d_outputs, d_weights_and_bias[:-1])
        d_bias = d_weights_and_bias[n_inputs]
        d_bias.fill(0)
        for sample in range(batch_size):
            for unit in range(len(d_bias)):
                d_bias[unit] += d_outputs[sample, unit]
        if layer > 0 or to_features:
            weights = matrix_at(network.state[WEIGHTS], start, n_inputs, n_outputs)
            np.dot(d_outputs, weights.T, grads_at(network, layer, batch_size))
        if layer > 0:
            d_inputs = network.activation_grads[layer, : inputs.size]
            _backward_through_activation(d_inputs, network.activations[layer], network.uses_relu)


@kernel_part
def _activate(values: np.ndarray, uses_relu: bool) -> None:
    """Apply the activation function to a flat array, in place."""
    if uses_relu:
        for i in range(len(values)):
            values[i] = ZERO if values[i] < ZERO else values[i]
    else:
        for i in range(len(values)):
            values[i] = tanh(values[i])


@kernel_part
def _backward_through_activation(grads: np.ndarray, activations: np.ndarray, uses_relu: bool) -> None:
    """Turn the derivatives with respect to a = f(z) into those for z, in place. Both arrays are flat."""
    if uses_relu:
        # da/dz = 1 where a > 0, and 0 elsewhere.
        for i in range(len(grads)):
            grads[i] = grads[i] if activations[i] > ZERO else ZERO
    else:
        # da/dz = 1 - a^2
        for i in range(len(grads)):
            grads[i] *= ONE - activations[i] * activations[i]
