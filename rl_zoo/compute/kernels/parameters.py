"""A flat copy of some of a policy's parameters, in the layout that the kernels compute on."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

# The rows of `FlatParameters.state`. The moments are the optimiser's running averages of g and of g^2.
WEIGHTS = 0
GRADIENT = 1
FIRST_MOMENT = 2
SECOND_MOMENT = 3
TARGET = 4  # The weights of a target network, which only `SharedParameters` has.

_FLOATS_PER_CACHE_LINE = 16

# Returns a view of a parameter with its axes in the order in which the kernels want them.
Arrange = Callable[[np.ndarray], np.ndarray]
# Returns a tensor that belongs to a parameter: its values, its gradient or one of its moments.
TensorOf = Callable[[Tensor], Tensor]


def values_of(parameter: Tensor) -> Tensor:
    """The `TensorOf` for the row `WEIGHTS`."""
    return parameter


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """float32 zeros, with each row padded to whole cache lines. Unlike NumPy's, torch's memory starts on one."""
    padding = -columns % _FLOATS_PER_CACHE_LINE
    return torch.zeros(rows, columns + padding, dtype=torch.float32).numpy()


class _Slot:
    """Where one parameter lies in the flat copy."""

    def __init__(self, parameter: Tensor, arrange: Arrange, columns: np.ndarray) -> None:
        self.parameter = parameter
        self._arrange = arrange
        shape = arrange(parameter.detach().numpy()).shape
        self.views = [row.reshape(shape) for row in columns]  # One for each row of the state.
        self._torch_views: dict[int, tuple[int, np.ndarray]] = {}

    def torch_view(self, row: int, tensor: Tensor) -> np.ndarray:
        """`tensor`, which is torch's counterpart of `views[row]`, as an array of the same shape.

        Making one takes longer than copying a small layer, so it is kept until the tensor moves to other memory.
        """
        address, view = self._torch_views.get(row, (None, None))
        if view is None or address != tensor.data_ptr():
            view = self._arrange(tensor.detach().numpy())
            self._torch_views[row] = (tensor.data_ptr(), view)
        return view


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
        for (parameter, arrange), (start, stop) in zip(parameters, pairwise(self.starts), strict=True):
            self._slots.append(_Slot(parameter, arrange, self.state[:, start:stop]))

    def views(self, index: int) -> list[np.ndarray]:
        """Parameter number `index` in each row of `state`."""
        return self._slots[index].views

    def read(self, row: int, source: TensorOf) -> None:
        """Copy from torch into `state[row]`."""
        for slot in self._slots:
            slot.views[row][...] = slot.torch_view(row, source(slot.parameter))

    def write(self, row: int, target: TensorOf) -> None:
        """Copy from `state[row]` back to torch."""
        for slot in self._slots:
            slot.torch_view(row, target(slot.parameter))[...] = slot.views[row]
