"""A multilayer perceptron, forward and backward."""

from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel_part

ZERO, ONE = np.float32(0), np.float32(1)

# tanh(x) / x as a ratio of polynomials in x * x: a minimax fit on [0, 9], to a relative error of 2e-8.
_ABOVE = tuple(map(np.float32, [1.338398037e-01, 3.498996199e-03, 2.066126464e-05, 1.341982489e-08]))
_BELOW = tuple(map(np.float32, [4.671730186e-01, 2.589020684e-02, 3.291038576e-04, 7.804730571e-07]))
_SATURATED = np.float32(9)


class Network(NamedTuple):
    """Layer i takes `sizes[i]` inputs. Its matrix, (inputs, outputs), and then its bias lie at `starts[i]`.

    `state` has the rows that `adam.py` names. Row i of `signals` holds the inputs of layer i for a batch, and
    the same row of `slopes` the loss's derivatives by them. The last rows are for the outputs.
    """

    sizes: np.ndarray
    starts: np.ndarray
    relu: bool
    state: np.ndarray
    signals: np.ndarray
    slopes: np.ndarray


@kernel_part
def matrix(flat: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    return flat[start : start + rows * columns].reshape((rows, columns))


@kernel_part
def signals(network: Network, layer: int, batch: int) -> np.ndarray:
    return network.signals[layer, : batch * network.sizes[layer]].reshape((batch, network.sizes[layer]))


@kernel_part
def slopes(network: Network, layer: int, batch: int) -> np.ndarray:
    return network.slopes[layer, : batch * network.sizes[layer]].reshape((batch, network.sizes[layer]))


@kernel_part
def tanh(x: np.float32) -> np.float32:
    """Unlike the C library's, this vectorises."""
    x = _SATURATED if x > _SATURATED else -_SATURATED if x < -_SATURATED else x
    u = x * x
    above = ONE + u * (_ABOVE[0] + u * (_ABOVE[1] + u * (_ABOVE[2] + u * _ABOVE[3])))
    below = ONE + u * (_BELOW[0] + u * (_BELOW[1] + u * (_BELOW[2] + u * _BELOW[3])))
    return x * above / below


@kernel_part
def forward(network: Network, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The outputs for `features[rows]`."""
    batch, depth = len(rows), len(network.sizes) - 1
    outputs = signals(network, 0, batch)
    for sample in range(batch):
        source, target = features[rows[sample]], outputs[sample]
        for unit in range(len(target)):
            target[unit] = source[unit]
    for layer in range(depth):
        inputs, outputs = outputs, signals(network, layer + 1, batch)
        weights = matrix(network.state[0], network.starts[layer], inputs.shape[1] + 1, outputs.shape[1])
        np.dot(inputs, weights[:-1], outputs)
        for sample in range(batch):
            for unit in range(outputs.shape[1]):
                outputs[sample, unit] += weights[inputs.shape[1], unit]
        if layer + 1 < depth:
            _activate(network.signals[layer + 1, : outputs.size], network.relu)
    return outputs


@kernel_part
def backward(network: Network, batch: int, to_inputs: bool) -> None:
    """From the slopes of the outputs to the gradient, and to the slopes of the inputs if asked."""
    for layer in range(len(network.sizes) - 2, -1, -1):
        inputs, after = signals(network, layer, batch), slopes(network, layer + 1, batch)
        width, start = inputs.shape[1], network.starts[layer]
        gradient = matrix(network.state[1], start, width + 1, after.shape[1])
        np.dot(inputs.T, after, gradient[:-1])
        bias = gradient[width]
        bias.fill(0)
        for sample in range(batch):
            for unit in range(len(bias)):
                bias[unit] += after[sample, unit]
        if layer > 0 or to_inputs:
            np.dot(after, matrix(network.state[0], start, width, after.shape[1]).T, slopes(network, layer, batch))
        if layer > 0:
            _through_activation(network.slopes[layer, : inputs.size], network.signals[layer], network.relu)


@kernel_part
def _activate(values: np.ndarray, relu: bool) -> None:
    if relu:
        for index in range(len(values)):
            values[index] = ZERO if values[index] < ZERO else values[index]
    else:
        for index in range(len(values)):
            values[index] = tanh(values[index])


@kernel_part
def _through_activation(slope: np.ndarray, activated: np.ndarray, relu: bool) -> None:
    if relu:
        for index in range(len(slope)):
            slope[index] = slope[index] if activated[index] > ZERO else ZERO
    else:
        for index in range(len(slope)):
            slope[index] *= ONE - activated[index] * activated[index]
