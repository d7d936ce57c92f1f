"""Gradient clipping and the optimiser's step, on the rows of `FlatParameters.state`."""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.parameters import FIRST_MOMENT, GRADIENT, SECOND_MOMENT, WEIGHTS
from rl_zoo.compute.optimizers import PlainOptimizer, PlainRmsProp

ADAM = 0
RMSPROP = 1
RMSPROP_TF_LIKE = 2

# The row of the flat state that holds each moment, by its name in a torch optimiser.
MOMENT_ROWS = {"exp_avg": FIRST_MOMENT, "exp_avg_sq": SECOND_MOMENT, "square_avg": SECOND_MOMENT}

# The moments of a dead unit decay into denormal numbers, on which a processor is a hundred times slower.
_NEGLIGIBLE = np.float32(1e-34)


class OptimizerConfig(NamedTuple):
    """A torch optimiser's settings at the start of an update."""

    rule: int  # ADAM, RMSPROP or RMSPROP_TF_LIKE
    learning_rate: float
    beta1: float  # The decay of the first moment, which RMSprop does not have.
    beta2: float  # The decay of the second moment, which RMSprop calls alpha.
    eps: float
    max_grad_norm: float
    steps_before: int


def optimizer_config(
    optimizer: PlainOptimizer, learning_rate: float, max_grad_norm: float, steps_before: int
) -> OptimizerConfig:
    """Read the other settings from torch. Each gets one fixed type, since numba compiles anew for another."""
    group = optimizer.group
    if isinstance(optimizer, PlainRmsProp):
        rule = RMSPROP_TF_LIKE if optimizer.is_tf_like else RMSPROP
        betas = (0.0, group["alpha"])
    else:
        rule = ADAM
        betas = group["betas"]
    return OptimizerConfig(
        rule=rule,
        learning_rate=float(learning_rate),
        beta1=float(betas[0]),
        beta2=float(betas[1]),
        eps=float(group["eps"]),
        max_grad_norm=float(max_grad_norm),
        steps_before=steps_before,
    )


@kernel
def squared_norm(values: np.ndarray) -> float:
    """The sum of the squares of `values`, a flat float32 array, added up in float64."""
    total = 0.0
    for i in range(len(values)):
        total += values[i] * values[i]
    return total


@kernel
def optimizer_step(
    state: np.ndarray, start: int, stop: int, config: OptimizerConfig, step: int, squared_grad_norm: float
) -> None:
    """Clip the gradient and step the weights, in the columns of `state` from `start` to `stop`.

    `step` counts the steps of this update, from 1. `squared_grad_norm` is that of the policy's whole gradient.
    """
    # As torch's clip_grad_norm_: g <- g * min(max_norm / (|g| + 1e-6), 1)
    clip_factor = np.float32(min(config.max_grad_norm / (math.sqrt(squared_grad_norm) + 1e-6), 1.0))
    if config.rule == ADAM:
        _adam(state, start, stop, config, step, clip_factor)
    else:
        _rmsprop(state, start, stop, config, clip_factor)


@kernel_part
def _adam(
    state: np.ndarray, start: int, stop: int, config: OptimizerConfig, step: int, clip_factor: np.float32
) -> None:
    # Algorithm 1 of Kingma and Ba (2015), at step t:
    #   m <- beta1 m + (1 - beta1) g
    #   v <- beta2 v + (1 - beta2) g^2
    #   w <- w - lr / (1 - beta1^t) * m / (sqrt(v / (1 - beta2^t)) + eps)
    t = float(config.steps_before + step)
    step_size = np.float32(config.learning_rate / (1 - config.beta1**t))
    bias_correction = np.float32(1 / math.sqrt(1 - config.beta2**t))
    one_minus_beta1 = np.float32(1 - config.beta1)
    one_minus_beta2 = np.float32(1 - config.beta2)
    eps = np.float32(config.eps)

    weights = state[WEIGHTS, start:stop]
    grads = state[GRADIENT, start:stop]
    first_moments = state[FIRST_MOMENT, start:stop]
    second_moments = state[SECOND_MOMENT, start:stop]
    for i in range(len(weights)):
        g = grads[i] * clip_factor
        m = first_moments[i] + one_minus_beta1 * (g - first_moments[i])
        v = second_moments[i] + one_minus_beta2 * (g * g - second_moments[i])
        if abs(m) < _NEGLIGIBLE:
            m = np.float32(0)
        if v < _NEGLIGIBLE:
            v = np.float32(0)
        grads[i] = g
        first_moments[i] = m
        second_moments[i] = v
        weights[i] -= step_size * m / (np.sqrt(v) * bias_correction + eps)


@kernel_part
def _rmsprop(state: np.ndarray, start: int, stop: int, config: OptimizerConfig, clip_factor: np.float32) -> None:
    #   v <- alpha v + (1 - alpha) g^2
    #   w <- w - lr g / (sqrt(v) + eps)    in torch
    #   w <- w - lr g / sqrt(v + eps)      in TensorFlow
    is_tf_like = config.rule == RMSPROP_TF_LIKE
    eps_under_root = np.float32(config.eps if is_tf_like else 0.0)
    eps_after_root = np.float32(0.0 if is_tf_like else config.eps)
    learning_rate = np.float32(config.learning_rate)
    one_minus_alpha = np.float32(1 - config.beta2)

    weights = state[WEIGHTS, start:stop]
    grads = state[GRADIENT, start:stop]
    second_moments = state[SECOND_MOMENT, start:stop]
    for i in range(len(weights)):
        g = grads[i] * clip_factor
        v = second_moments[i] + one_minus_alpha * (g * g - second_moments[i])
        if v < _NEGLIGIBLE:
            v = np.float32(0)
        grads[i] = g
        second_moments[i] = v
        weights[i] -= learning_rate * g / (np.sqrt(v + eps_under_root) + eps_after_root)
