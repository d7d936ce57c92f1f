"""MLPs of one shape, such as SAC's two critics, forward and backward, with a column for each sample.

A batch is cut into parts, for threads to share out. Each part has its own activations and its own term of the gradient.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.layer_products import (
    IDENTITY,
    RELU,
    TANH,
    layer_forward,
    layer_forward_one_by_one,
    layer_input_grads,
    layer_weight_grads,
    padded_width,
)
from rl_zoo.compute.kernels.optimizers import optimizer_step
from rl_zoo.compute.kernels.parameters import GRADIENT, TARGET, WEIGHTS, aligned_zeros
from rl_zoo.compute.kernels.scalars import ZERO, tanh

_FEW_SAMPLES = 3  # Up to here, one by one is quicker than a tile.


class Ensemble(NamedTuple):
    """Layer i of a member computes Z = W_i X_i + b_i, and X_{i+1} = f(Z). The last layer has no f."""

    sizes: np.ndarray  # (layers + 1,): the height of each X_i
    uses_relu: bool  # f is ReLU, or else tanh.
    state: np.ndarray  # The rows of `parameters.py`: member after member, and in each W_0, b_0, W_1 and so on
    optimizer: np.ndarray  # A `record_cell` that holds the `OptimizerConfig`.
    other_gradients: np.ndarray  # (parts - 1, columns of `state`): the terms of all parts but the first
    activations: np.ndarray  # (parts, members, sum(sizes), width): X_0, X_1 and so on, one below the other
    activation_grads: np.ndarray  # The same shape, with dL/dZ in the place of each X.
    scratch: np.ndarray  # (parts, width, room for the largest of `sizes`)


class MlpPass(NamedTuple):
    """One member of an ensemble, on one part of a batch. The arrays are views of the ensemble's."""

    sizes: np.ndarray
    uses_relu: bool
    weights: np.ndarray  # Flat, like the next.
    gradient: np.ndarray
    activations: np.ndarray
    activation_grads: np.ndarray
    scratch: np.ndarray


def new_ensemble(
    *,
    sizes: Sequence[int],
    uses_relu: bool,
    n_members: int,
    state: np.ndarray,
    optimizer: np.ndarray,
    n_parts: int,
    part_size: int,
) -> Ensemble:
    """An ensemble on `state`, with working memory for `n_parts` parts of up to `part_size` samples."""

    def zeros(*shape: int) -> np.ndarray:
        return torch.zeros(shape, dtype=torch.float32).numpy()  # Unlike NumPy's, it starts on a cache line.

    width = padded_width(part_size)
    return Ensemble(
        sizes=np.array(sizes),
        uses_relu=uses_relu,
        state=state,
        optimizer=optimizer,
        other_gradients=aligned_zeros(n_parts - 1, state.shape[1]),
        activations=zeros(n_parts, n_members, sum(sizes), width),
        activation_grads=zeros(n_parts, n_members, sum(sizes), width),
        scratch=zeros(n_parts, width, padded_width(max(sizes))),
    )


def pass_for_acting(ensemble: Ensemble) -> MlpPass:
    """The first member on the first part, with no gradient. Its `weights` go on to the end of the state."""
    weights = ensemble.state[WEIGHTS]
    return MlpPass(
        sizes=ensemble.sizes,
        uses_relu=ensemble.uses_relu,
        weights=weights,
        gradient=weights[:0],
        activations=ensemble.activations[0, 0],
        activation_grads=ensemble.activation_grads[0, 0],
        scratch=ensemble.scratch[0],
    )


@kernel_part
def n_members(ensemble: Ensemble) -> int:
    return ensemble.activations.shape[1]


@kernel_part
def pass_of(ensemble: Ensemble, member: int, part: int, row: int) -> MlpPass:
    """`row` is `WEIGHTS` for the member itself, or `TARGET` for its target network. The two share their activations."""
    member_size = _start_of_layer(ensemble.sizes, len(ensemble.sizes) - 1)
    start = member * member_size
    return MlpPass(
        ensemble.sizes,
        ensemble.uses_relu,
        ensemble.state[row, start : start + member_size],
        _gradient_of_part(ensemble, part)[start : start + member_size],
        ensemble.activations[part, member],
        ensemble.activation_grads[part, member],
        ensemble.scratch[part],
    )


@kernel_part
def parameters_after_members(ensemble: Ensemble, part: int) -> tuple[np.ndarray, np.ndarray]:
    """Any further weights, such as a policy's `log_std`, and this part's term of their gradient. Both are flat."""
    start = n_members(ensemble) * _start_of_layer(ensemble.sizes, len(ensemble.sizes) - 1)
    return ensemble.state[WEIGHTS, start:], _gradient_of_part(ensemble, part)[start:]


@kernel_part
def gather_inputs(mlp: MlpPass, values: np.ndarray, rows: np.ndarray) -> None:
    """Fill all the inputs with `values[rows]`, where `values` has a row for each sample of a rollout."""
    for sample in range(len(rows)):
        source = values[rows[sample]]
        for unit in range(len(source)):
            mlp.activations[unit, sample] = source[unit]


@kernel_part
def set_inputs(mlp: MlpPass, first_input: int, values: np.ndarray) -> None:
    """Fill the inputs from `first_input` on with `values`, which is (batch, n) as in a replay buffer."""
    for unit in range(values.shape[1]):
        inputs = mlp.activations[first_input + unit]
        for sample in range(len(values)):
            inputs[sample] = values[sample, unit]


@kernel_part
def outputs_of(mlp: MlpPass) -> np.ndarray:
    """What `forward` last computed, as (outputs, width)."""
    return mlp.activations[len(mlp.activations) - mlp.sizes[-1] :]


@kernel_part
def last_hidden_layer(mlp: MlpPass) -> np.ndarray:
    """The inputs of the last layer, as (units, width)."""
    return _rows_of_layer(mlp.activations, mlp.sizes, len(mlp.sizes) - 2)


@kernel_part
def output_grads_of(mlp: MlpPass) -> np.ndarray:
    """Where `backward` expects dL/doutputs, as (outputs, width)."""
    return mlp.activation_grads[len(mlp.activations) - mlp.sizes[-1] :]


@kernel_part
def forward(mlp: MlpPass, batch_size: int) -> np.ndarray:
    """The outputs, (outputs, width), for the inputs that have been set. All activations are kept for `backward`."""
    sizes = mlp.sizes
    n_layers = len(sizes) - 1
    for layer in range(n_layers):
        weights, bias = _parameters(mlp.weights, sizes, layer)
        inputs = _rows_of_layer(mlp.activations, sizes, layer)
        outputs = _rows_of_layer(mlp.activations, sizes, layer + 1)
        activation = _activation(mlp) if layer + 1 < n_layers else IDENTITY
        if batch_size > _FEW_SAMPLES:
            layer_forward(outputs, weights, bias, inputs, batch_size, activation)
        else:
            layer_forward_one_by_one(outputs, weights, bias, inputs, batch_size, activation, mlp.scratch[0])
    return outputs_of(mlp)


@kernel_part
def backward(mlp: MlpPass, batch_size: int, to_weights: bool, first_input: int) -> np.ndarray:
    """Take the derivatives in `output_grads_of` back through the layers.

    With `to_weights`, fill this part's term of the gradient. Returns dL/dinputs for the inputs from `first_input` on.
    """
    sizes = mlp.sizes
    for layer in range(len(sizes) - 2, -1, -1):
        inputs = _rows_of_layer(mlp.activations, sizes, layer)
        d_inputs = _rows_of_layer(mlp.activation_grads, sizes, layer)
        d_outputs = _rows_of_layer(mlp.activation_grads, sizes, layer + 1)

        # For Z = W X + b:  dL/dW = dL/dZ X^T,  dL/db = dL/dZ summed over the batch,  dL/dX = W^T dL/dZ.
        if to_weights:
            d_weights, d_bias = _parameters(mlp.gradient, sizes, layer)
            layer_weight_grads(d_weights, d_outputs, inputs, batch_size, mlp.scratch)
            for unit in range(len(d_outputs)):
                total = ZERO
                for sample in range(batch_size):
                    total += d_outputs[unit, sample]
                d_bias[unit, 0] = total

        is_hidden = layer > 0
        first = 0 if is_hidden else first_input
        weights, _ = _parameters(mlp.weights, sizes, layer)
        activation = _activation(mlp) if is_hidden else IDENTITY
        layer_input_grads(d_inputs[first:], weights[:, first:], d_outputs, inputs, batch_size, activation)
    return mlp.activation_grads[first_input : sizes[0]]


@kernel_part
def keep_samples(mlp: MlpPass, samples: np.ndarray) -> None:
    """Move the hidden activations of `samples`, which ascend, to the first columns, for a `backward` on them alone."""
    for unit in range(mlp.sizes[0], len(mlp.activations) - mlp.sizes[-1]):
        for column in range(len(samples)):
            mlp.activations[unit, column] = mlp.activations[unit, samples[column]]


# The functions below divide an ensemble's weights among the parts, where those above divide the batch.


@kernel_part
def columns_of_part(state: np.ndarray, part: int, n_parts: int) -> tuple[int, int]:
    """The start and the stop of a part's share of the weights, in whole cache lines."""
    n_lines = state.shape[1] // 16
    return 16 * (n_lines * part // n_parts), 16 * (n_lines * (part + 1) // n_parts)


@kernel_part
def add_up_gradient(ensemble: Ensemble, part: int) -> np.ndarray:
    """Add the other parts' terms to the first one's, for this part's share of the weights. Returns that share."""
    start, stop = columns_of_part(ensemble.state, part, len(ensemble.activations))
    gradient = ensemble.state[GRADIENT, start:stop]
    for other in range(len(ensemble.other_gradients)):
        term = ensemble.other_gradients[other, start:stop]
        for i in range(len(gradient)):
            gradient[i] += term[i]
    return gradient


@kernel_part
def step_weights(ensemble: Ensemble, part: int, step: int, squared_grad_norm: float) -> None:
    """Take the optimiser's step on this part's share of the weights. `step` counts from 1 in each call of a kernel."""
    start, stop = columns_of_part(ensemble.state, part, len(ensemble.activations))
    optimizer_step(ensemble.state, start, stop, ensemble.optimizer[0], step, squared_grad_norm)


@kernel_part
def move_targets(ensemble: Ensemble, part: int, tau: float) -> None:
    """Polyak averaging, on this part's share of the weights:  target <- (1 - tau) target + tau w"""
    start, stop = columns_of_part(ensemble.state, part, len(ensemble.activations))
    weights = ensemble.state[WEIGHTS, start:stop]
    targets = ensemble.state[TARGET, start:stop]
    new_share = np.float32(tau)
    old_share = np.float32(1 - tau)
    for i in range(len(weights)):
        targets[i] = old_share * targets[i] + new_share * weights[i]


@kernel
def outputs_for(weights: np.ndarray, sizes: np.ndarray, uses_relu: bool, features: np.ndarray) -> np.ndarray:
    """One MLP's outputs, (envs, outputs), for `features`, (envs, inputs). A few envs would not fill a tile."""
    inputs = features
    n_layers = len(sizes) - 1
    for layer in range(n_layers):
        matrix, bias = _parameters(weights, sizes, layer)
        outputs = np.empty((len(features), len(matrix)), np.float32)
        for unit in range(len(matrix)):
            for env in range(len(features)):
                total = bias[unit, 0]
                for i in range(matrix.shape[1]):
                    total += matrix[unit, i] * inputs[env, i]
                if layer + 1 < n_layers:
                    total = (ZERO if total < ZERO else total) if uses_relu else tanh(total)
                outputs[env, unit] = total
        inputs = outputs
    return inputs


@kernel_part
def _activation(mlp: MlpPass) -> int:
    return RELU if mlp.uses_relu else TANH


@kernel_part
def _gradient_of_part(ensemble: Ensemble, part: int) -> np.ndarray:
    return ensemble.state[GRADIENT] if part == 0 else ensemble.other_gradients[part - 1]


@kernel_part
def _start_of_layer(sizes: np.ndarray, layer: int) -> int:
    """How many of a member's weights and biases lie before W_layer."""
    start = 0
    for earlier in range(layer):
        start += (sizes[earlier] + 1) * sizes[earlier + 1]
    return start


@kernel_part
def _parameters(flat: np.ndarray, sizes: np.ndarray, layer: int) -> tuple[np.ndarray, np.ndarray]:
    """W_layer as (outputs, inputs), and b_layer as (outputs, 1), out of a member's weights or its gradient."""
    start = _start_of_layer(sizes, layer)
    n_inputs = sizes[layer]
    n_outputs = sizes[layer + 1]
    weights = flat[start : start + n_outputs * n_inputs].reshape((n_outputs, n_inputs))
    bias = flat[start + weights.size : start + weights.size + n_outputs]
    return weights, bias.reshape((n_outputs, 1))


@kernel_part
def _rows_of_layer(activations: np.ndarray, sizes: np.ndarray, layer: int) -> np.ndarray:
    """X_layer, or the derivatives in its place, as (sizes[layer], width)."""
    start = 0
    for earlier in range(layer):
        start += sizes[earlier]
    return activations[start : start + sizes[layer]]
