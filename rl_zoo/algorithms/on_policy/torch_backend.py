"""Gradients by torch's autograd. This backend takes any policy, and is the reference for the others."""

from collections.abc import Callable

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.learner import ADVANTAGE_EPSILON, Backend, UpdateSettings
from rl_zoo.algorithms.on_policy.objective import Losses, Objective, Predictions, Targets
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.batches import to_device
from rl_zoo.compute.optimizers import fuse_adam

# `TorchBackend.losses`, or a compiled form of it.
LossFunction = Callable[[Tensor, Targets, Objective], Losses]

_ADVANTAGES = Targets._fields.index("advantages")


class TorchBackend(Backend):
    """The gradient is left in each parameter's `grad`, and the policy's own optimiser takes the step."""

    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout) -> None:
        self.policy = policy
        self.rollout = rollout
        # (fields of `Targets`, rows). One tensor, so that a minibatch is one gather, at an address that never changes.
        self._targets = torch.zeros(len(Targets._fields), len(rollout), device=rollout.device)
        fuse_adam(policy.optimizer, rollout.device)

    @property
    def parameters(self) -> list[Tensor]:
        """They are listed anew each time, since a callback may have replaced one."""
        return list(self.policy.parameters())

    def accepts(self, settings: UpdateSettings) -> bool:
        return True

    def begin(self, settings: UpdateSettings) -> None:
        rollout = self.rollout
        self.policy.set_training_mode(True)
        targets = Targets(
            old_log_probs=rollout.log_probs,
            old_values=rollout.values,
            advantages=to_device(rollout.advantages, rollout.device),
            returns=to_device(rollout.returns, rollout.device),
        )
        self._targets.copy_(torch.stack(targets).flatten(1))

    def set_advantages(self, rows: Tensor, advantages: Tensor) -> None:
        self._targets[_ADVANTAGES, rows] = advantages

    def compute_gradient(self, rows: Tensor, settings: UpdateSettings) -> Tensor:
        self.policy.optimizer.zero_grad()
        return self.accumulate_gradient(rows, settings, self.losses)

    def accumulate_gradient(self, rows: Tensor, settings: UpdateSettings, loss_function: LossFunction) -> Tensor:
        """Add the minibatch's gradient to the parameters' `grad`, and return its `Losses` as one vector.

        It is taken in micro-batches if asked, which bounds the memory and changes only rounding.
        """
        targets = self._targets_at(rows, settings.normalize_advantage)
        micro_batch_size = settings.micro_batch_size or len(rows)
        weighted_losses = []
        for start in range(0, len(rows), micro_batch_size):
            micro_batch = slice(start, start + micro_batch_size)
            micro_targets = Targets(*(column[micro_batch] for column in targets))
            losses = loss_function(rows[micro_batch], micro_targets, settings.objective)
            # Each loss is a mean, so a micro-batch counts by its share of the rows.
            share = len(rows[micro_batch]) / len(rows)
            (share * losses.loss).backward()
            with torch.no_grad():
                weighted_losses.append(share * torch.stack(losses))
        return sum(weighted_losses[1:], start=weighted_losses[0])

    def losses(self, rows: Tensor, targets: Targets, objective: Objective) -> Losses:
        """The forward pass: run the policy on `rows`, and hand its predictions to the algorithm's loss."""
        observations, actions = self.rollout.gather(rows)
        values, log_probs, entropy = self.policy.evaluate_actions(observations, actions, *self.rollout.masks_of(rows))
        return objective.losses(Predictions(values.flatten(), log_probs, entropy), targets)

    def gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self.parameters if weight.grad is not None]

    def step(self, settings: UpdateSettings) -> None:
        torch.nn.utils.clip_grad_norm_(self.parameters, settings.max_grad_norm)
        self.policy.optimizer.step()

    def end(self) -> Tensor:
        largest_of_each = [weight.detach().abs().max() for weight in self.parameters if weight.numel()]
        return torch.stack(largest_of_each).max().isfinite()

    def _targets_at(self, rows: Tensor, normalize_advantage: bool) -> Targets:
        targets = Targets(*self._targets.index_select(1, rows))
        if not normalize_advantage or len(rows) == 1:  # One sample has no standard deviation.
            return targets
        advantages = targets.advantages
        return targets._replace(advantages=(advantages - advantages.mean()) / (advantages.std() + ADVANTAGE_EPSILON))
