"""Adam with a clipped gradient, on a flat copy of some of a policy's parameters."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rl_zoo.compute.kernels.compiling import kernel

WEIGHTS, GRADIENT, MEAN, SQUARE = range(4)

# The moments of a dead unit decay into denormal numbers, on which a processor is a hundred times slower.
_NEGLIGIBLE = np.float32(1e-34)

Arrange = Callable[[np.ndarray], np.ndarray]


class Adam(NamedTuple):
    learning_rate: float
    beta1: float
    beta2: float
    eps: float
    max_grad_norm: float
    steps_before: int


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """Zeros, with each row padded to start on a cache line."""
    return torch.zeros(rows, -(-columns // 16) * 16, dtype=torch.float32).numpy()


class Flat:
    """Parameters end to end in `state[WEIGHTS]`, each in the order of axes that its `Arrange` gives.

    A copy, so that torch's own layout, and with it the saved files, stay as SB3 has them.
    """

    def __init__(self, parts: Sequence[tuple[Tensor, Arrange]], learns: bool) -> None:
        self.starts = np.cumsum([0, *(parameter.numel() for parameter, _ in parts)])
        self.state = aligned_zeros(4 if learns else 1, self.starts[-1])
        self._parts = []
        for (parameter, arrange), start in zip(parts, self.starts, strict=False):
            shape = arrange(parameter.detach().numpy()).shape
            views = [row[start : start + parameter.numel()].reshape(shape) for row in self.state]
            self._parts.append((parameter, arrange, views))

    def views(self, index: int) -> list[np.ndarray]:
        """One parameter in each row of `state`."""
        return self._parts[index][2]

    def read(self, row: int, source: Callable[[Tensor], Tensor]) -> None:
        for parameter, arrange, views in self._parts:
            np.copyto(views[row], arrange(source(parameter).numpy()))

    def write(self, row: int, target: Callable[[Tensor], Tensor]) -> None:
        for parameter, arrange, views in self._parts:
            np.copyto(arrange(target(parameter).numpy()), views[row])


@kernel
def squared_norm(gradient: np.ndarray) -> float:
    total = 0.0
    for index in range(len(gradient)):
        total += gradient[index] * gradient[index]
    return total


@kernel
def adam_step(state: np.ndarray, start: int, stop: int, adam: Adam, step: int, squares: float) -> None:
    """Step number `step` of this update, from 1, on columns `start` to `stop`. `squares` sums the whole gradient."""
    count = float(adam.steps_before + step)
    clip = np.float32(min(adam.max_grad_norm / (math.sqrt(squares) + 1e-6), 1.0))
    rate = np.float32(adam.learning_rate / (1 - adam.beta1**count))
    unbias = np.float32(1 / math.sqrt(1 - adam.beta2**count))
    new1, new2, eps = np.float32(1 - adam.beta1), np.float32(1 - adam.beta2), np.float32(adam.eps)
    weights, gradient = state[WEIGHTS, start:stop], state[GRADIENT, start:stop]
    means, squared = state[MEAN, start:stop], state[SQUARE, start:stop]
    for index in range(len(weights)):
        slope = gradient[index] * clip
        mean = means[index] + new1 * (slope - means[index])
        square = squared[index] + new2 * (slope * slope - squared[index])
        mean = np.float32(0) if abs(mean) < _NEGLIGIBLE else mean
        square = np.float32(0) if square < _NEGLIGIBLE else square
        gradient[index], means[index], squared[index] = slope, mean, square
        weights[index] -= rate * mean / (np.sqrt(square) * unbias + eps)
