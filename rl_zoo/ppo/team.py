"""The processes that train one model together, and their learner."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, distributed

from rl_zoo.errors import TrainingError, describe
from rl_zoo.ppo.learner import Learner, Update, UpdateSettings
from rl_zoo.ppo.rollout import Rollout


@dataclass(frozen=True)
class Team:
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


class TeamLearner(Learner):
    """Takes the steps that one learner would on all ranks' data. A minibatch is made of equal parts from each."""

    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout, team: Team) -> None:
        super().__init__(policy, rollout)
        self._team = team

    def update(self, settings: UpdateSettings) -> Update:
        return super().update(replace(settings, batch_size=settings.batch_size // self._team.size))

    def _gradient(self, rows: Tensor, settings: UpdateSettings) -> Tensor:
        # The losses go along, so that all ranks see the same KL, and stop at the same minibatch.
        tensors = [super()._gradient(rows, settings), *(own.grad for own in self._parameters if own.grad is not None)]
        means = self._team.average(torch.cat([tensor.flatten() for tensor in tensors]))
        for tensor, mean in zip(tensors, means.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))
        return tensors[0]

    def _normalized(self, advantages: Tensor) -> Tensor:
        own, count = advantages.double(), len(advantages) * self._team.size
        mean, square = self._team.average(torch.stack([own.mean(), own.square().mean()]))
        deviation = ((square - mean.square()).clamp(min=0) * count / (count - 1)).sqrt()
        return ((own - mean) / (deviation + 1e-8)).float()
