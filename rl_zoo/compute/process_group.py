"""The processes that train one model together under torchrun, and what they can do as a group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed

from rl_zoo.errors import TrainingError, describe

Value = TypeVar("Value")


@dataclass(frozen=True)
class ProcessGroup:
    """This process is number `rank` of `size`. The default is a group of one, which needs no `torch.distributed`.

    Every rank has to make the same calls in the same order. Tensors and Python objects have groups of their own, since
    under Sebulba one thread averages gradients while another gathers objects.
    """

    rank: int = 0
    size: int = 1
    # None stands for torch's default group.
    object_group: "distributed.ProcessGroup | None" = None
    tensor_group: "distributed.ProcessGroup | None" = None

    def all_gather(self, value: Value) -> list[Value]:
        """Every rank's `value`, in the order of the ranks."""
        values = [value] * self.size
        if self.size > 1:
            with _explaining_lost_contact():
                distributed.all_gather_object(values, value, self.object_group)
        return values

    def broadcast(self, value: Value) -> Value:
        """Rank 0's `value`."""
        return self.all_gather(value)[0]

    def first_given(self, value: Value | None) -> Value | None:
        """The `value` of the lowest rank that has one, or None if no rank has."""
        given = [gathered for gathered in self.all_gather(value) if gathered is not None]
        return given[0] if given else None

    def average_(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor, in place, by its mean over the ranks. They all travel in one message."""
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        with _explaining_lost_contact():
            distributed.all_reduce(flat, group=self.tensor_group)
        flat /= self.size
        means = flat.split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))

    def mean_and_std(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the sample standard deviation of all ranks' `values` together. Each rank has as many."""
        values = values.double()
        moments = torch.stack([values.mean(), values.square().mean()])
        self.average_([moments])
        mean, mean_square = moments
        count = len(values) * self.size
        # var = (E[x^2] - E[x]^2) * n / (n - 1), which rounding can take just below zero.
        variance = (mean_square - mean.square()).clamp(min=0) * count / (count - 1)
        return mean, variance.sqrt()


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def _explaining_lost_contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = describe(error)[:90]
        raise TrainingError(f"lost contact with another rank, which has probably died ({cause})") from error
