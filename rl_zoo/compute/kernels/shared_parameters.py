"""Moves torch's weights and their optimiser's state into one flat array, which torch and the kernels then both use.

SAC takes a gradient step for every env step, and A2C one for every five, and a copy in and out would cost as much as a
small step. With one memory there is nothing to copy: a save, an evaluation or a callback sees the present weights, and
the kernels see whatever a callback writes to them.
"""

import math
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor

from rl_zoo.compute.kernels.optimizers import MOMENT_ROWS, OptimizerConfig, optimizer_config
from rl_zoo.compute.kernels.parameters import GRADIENT, TARGET, WEIGHTS, aligned_zeros
from rl_zoo.compute.kernels.standby import record_cell
from rl_zoo.compute.optimizers import PlainOptimizer, as_plain


class SharedParameters:
    """`state` has `parameters` end to end in torch's layout, in the rows that `parameters.py` names.

    `targets` are their counterparts in a target network, if there is one.
    """

    def __init__(self, parameters: Sequence[Tensor], targets: Sequence[Tensor], optimizer: PlainOptimizer) -> None:
        self._parameters = parameters
        self._targets = targets
        self._optimizer = optimizer
        starts = np.cumsum([0, *(parameter.numel() for parameter in parameters)])
        self.state = aligned_zeros(TARGET + 1 if targets else TARGET, starts[-1])
        self.optimizer_cell = record_cell(OptimizerConfig)
        self._step_counts = np.zeros(len(parameters), np.float32)

        for index, parameter in enumerate(parameters):
            rows = self.state[:, starts[index] : starts[index + 1]]
            _move_into(rows[WEIGHTS], parameter)
            if targets:
                _move_into(rows[TARGET], targets[index])
            optimizer_state = optimizer.state_of(parameter)
            for name in optimizer.moment_names:
                _move_into(rows[MOMENT_ROWS[name]], optimizer_state[name])
            optimizer_state["step"] = torch.as_tensor(optimizer_state["step"], dtype=torch.float32)
            _move_into(self._step_counts[index : index + 1], optimizer_state["step"])
            # Callbacks may log the last gradient, as they can with SB3.
            parameter.grad = torch.from_numpy(rows[GRADIENT].reshape(parameter.shape))
        self._weight_addresses = list(map(Tensor.data_ptr, parameters))
        self._other_addresses = self._addresses_of_targets_and_optimizer()

    def has_the_weights(self) -> bool:
        """Whether torch still uses this memory for the weights. Assigning to `weight.data` ends that."""
        return list(map(Tensor.data_ptr, self._parameters)) == self._weight_addresses

    def can_be_stepped(self) -> bool:
        """Whether torch still uses all of this memory, and its optimiser would still take the kernels' step."""
        return (
            self.has_the_weights()
            and self._addresses_of_targets_and_optimizer() == self._other_addresses
            and as_plain(self._optimizer.optimizer) is not None
            and all(map(attrgetter("requires_grad"), self._parameters))
            and len(set(self._step_counts.tolist())) == 1
        )

    @property
    def steps_taken(self) -> int:
        return int(self._step_counts[0])

    def prepare_steps(self, count: int, max_grad_norm: float = math.inf) -> None:
        """Give the kernels the optimiser's present settings, and note in it that they take `count` steps."""
        optimizer = self._optimizer
        self.optimizer_cell[0] = optimizer_config(optimizer, optimizer.group["lr"], max_grad_norm, self.steps_taken)
        self.count_steps(count)

    def count_steps(self, count: int) -> None:
        """Note in the optimiser that the kernels take `count` steps in its stead."""
        self._step_counts.fill(self.steps_taken + count)

    def _addresses_of_targets_and_optimizer(self) -> list[int]:
        states = map(self._optimizer.optimizer.state.__getitem__, self._parameters)
        optimizer_tensors = chain.from_iterable(map(dict.values, states))
        return list(map(Tensor.data_ptr, chain(self._targets, optimizer_tensors)))


def _move_into(memory: np.ndarray, tensor: Tensor) -> None:
    """Give `tensor` this memory, with the values that it has now.

    Its storage is then just that stretch of the flat array, so saving the tensor saves nothing else.
    """
    view = memory.reshape(tensor.shape)
    view[...] = tensor.detach().numpy()
    tensor.data = torch.from_numpy(view)
