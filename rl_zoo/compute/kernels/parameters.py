"""A flat copy of some of a policy's parameters, in the layout that the kernels compute on."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from rl_zoo.compute.kernels.transposing import SQUARE, transpose_each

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
        self.parameters = [parameter for parameter, _ in parameters]
        self._arrangements = [arrange for _, arrange in parameters]
        # For each row, a view of each parameter's columns.
        self._views: list[list[np.ndarray]] = [[] for _ in range(n_rows)]
        for (parameter, arrange), (start, stop) in zip(parameters, pairwise(self.starts), strict=True):
            shape = arrange(parameter.detach().numpy()).shape
            for row, views in enumerate(self._views):
                views.append(self.state[row, start:stop].reshape(shape))
        # For each row, the addresses of torch's tensors, and views of them in the kernels' layout.
        self._torch_views: dict[int, tuple[list[int], list[np.ndarray]]] = {}

    def views(self, index: int) -> list[np.ndarray]:
        """Parameter number `index` in each row of `state`."""
        return [views[index] for views in self._views]

    def read(self, row: int, source: TensorOf) -> None:
        """Copy from torch into `state[row]`."""
        for view, torch_view in zip(self._views[row], self._views_of_torch(row, source), strict=True):
            _copy(torch_view, view)

    def write(self, row: int, target: TensorOf) -> None:
        """Copy from `state[row]` back to torch."""
        for view, torch_view in zip(self._views[row], self._views_of_torch(row, target), strict=True):
            _copy(view.T, torch_view.T)

    def _views_of_torch(self, row: int, tensor_of: TensorOf) -> list[np.ndarray]:
        """Making a view takes longer than copying a small layer, so they are kept until a tensor moves."""
        tensors = list(map(tensor_of, self.parameters))
        addresses = list(map(Tensor.data_ptr, tensors))
        known_addresses, views = self._torch_views.get(row, ([], []))
        if addresses != known_addresses:
            pairs = zip(self._arrangements, tensors, strict=True)
            views = [arrange(tensor.detach().numpy()) for arrange, tensor in pairs]
            self._torch_views[row] = (addresses, views)
        return views


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """`target[...] = source`, with a quicker way for the CNN's linear layer, which NumPy copies number by number.

    There the source is contiguous along the first of three axes, and the target along the last.
    """
    is_transposition = source.ndim == 3 and source.strides[0] == target.strides[2] == source.itemsize
    if is_transposition and min(source.shape) >= SQUARE:
        transpose_each(source.transpose(1, 2, 0), target.transpose(1, 0, 2))
    else:
        target[...] = source
