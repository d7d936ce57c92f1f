"""The processes that train one model together, and their learner."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, distributed

from rl_zoo.errors import TrainingError, describe


@dataclass(frozen=True)
class ProcessGroup:
    """By default a team of one, which needs no `torch.distributed`.

    Learners talk through the default group. Actors have their own, since under Sebulba both talk at once.
    """

    rank: int = 0
    size: int = 1
    actors: Any = None

    def share(self, value: Any) -> list[Any]:
        """Each rank's `value`, for all of them."""
        values = [value] * self.size
        if self.size > 1:
            with _contact():
                distributed.all_gather_object(values, value, self.actors)
        return values

    def average(self, tensor: Tensor) -> Tensor:
        """In place, among the learners."""
        with _contact():
            distributed.all_reduce(tensor)
        return tensor.div_(self.size)


@contextmanager
def _contact() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TrainingError(
            f"lost contact with another rank, which has probably died ({describe(error)[:90]})"
        ) from error
