"""A flat copy of some of a policy's parameters, in the layout that the kernels compute on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# The rows of `FlatParameters.state`. The moments are the optimiser's running averages of g and of g^2.
WEIGHTS = 0
GRADIENT = 1
FIRST_MOMENT = 2
SECOND_MOMENT = 3

_FLOATS_PER_CACHE_LINE = 16

# Returns a view of a parameter with its axes in the order in which the kernels want them.
Arrange = Callable[[np.ndarray], np.ndarray]
# Returns a tensor that belongs to a parameter: its values, its gradient or one of its moments.
TensorOf = Callable[[Tensor], Tensor]


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """float32 zeros, with each row padded to whole cache lines. Unlike NumPy's, torch's memory starts on one."""
    padding = -columns % _FLOATS_PER_CACHE_LINE
    return torch.zeros(rows, columns + padding, dtype=torch.float32).numpy()


class _Slot(NamedTuple):
    """Where one parameter lies in the flat copy."""

    parameter: Tensor
    arrange: Arrange
    views: list[np.ndarray]  # One for each row of the state, in the arranged shape.


class FlatParameters:
    """Parameters laid end to end. Parameter i takes the columns from `starts[i]` to `starts[i + 1]` of `state`.

    `state` has the four rows named above if the copy `learns`, and otherwise only `WEIGHTS`. It is a copy so that
    torch's own layout, and with it the saved files, stay as SB3 has them.
    """

    def __init__(self, parameters: Sequence[tuple[Tensor, Arrange]], learns: bool) -> None:
        sizes = [parameter.numel() for parameter, _ in parameters]
        self.starts = np.cumsum([0, *sizes])
        n_rows = SECOND_MOMENT + 1 if learns else 1
        self.state = aligned_zeros(n_rows, self.starts[-1])
        self._slots = []
        for (parameter, arrange), start, size in zip(parameters, self.starts[:-1], sizes, strict=True):
            shape = arrange(parameter.detach().numpy()).shape
            views = [row[start : start + size].reshape(shape) for row in self.state]
            self._slots.append(_Slot(parameter, arrange, views))

    def views(self, index: int) -> list[np.ndarray]:
        """Parameter number `index` in each row of `state`."""
        return self._slots[index].views

    def read(self, row: int, source: TensorOf) -> None:
        """Copy from torch into `state[row]`."""
        for parameter, arrange, views in self._slots:
            np.copyto(views[row], arrange(source(parameter).numpy()))

    def write(self, row: int, target: TensorOf) -> None:
        """Copy from `state[row]` back to torch."""
        for parameter, arrange, views in self._slots:
            np.copyto(arrange(target(parameter).numpy()), views[row])
