"""The learner of several ranks."""

from dataclasses import replace

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.learner import Learner, Update, UpdateSettings
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.process_group import ProcessGroup


class TeamLearner(Learner):
    """Takes the steps that one learner would on all ranks' data. A minibatch is made of equal parts from each."""

    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout, team: ProcessGroup) -> None:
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
