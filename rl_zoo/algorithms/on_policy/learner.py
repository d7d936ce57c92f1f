"""Turns a rollout into gradient steps. This is the plain torch way: the reference, and it takes any policy.

Nothing here waits for the device, unless `target_kl` has to.
"""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.algorithms.ppo.losses import Losses, Objective, Targets, normalized, ppo_losses
from rl_zoo.compute.optimizers import fuse

LossFunction = Callable[[Tensor, Targets, Objective], Losses]

_APPROX_KL = Losses._fields.index("approx_kl")


@dataclass(frozen=True)
class UpdateSettings:
    objective: Objective
    learning_rate: float
    n_epochs: int
    batch_size: int
    max_grad_norm: float
    target_kl: float | None
    target_kl_per_epoch: bool = False
    micro_batch_size: int | None = None

    @property
    def max_kl(self) -> float | None:
        """Beyond which a minibatch is not stepped on."""
        return None if self.target_kl is None or self.target_kl_per_epoch else 1.5 * self.target_kl

    @property
    def max_epoch_kl(self) -> float | None:
        """Beyond which the last minibatch of an epoch ends the update."""
        return self.target_kl if self.target_kl_per_epoch else None


@dataclass(frozen=True)
class Update:
    """What an update did, still on the device. `losses` has a row per minibatch and a column per field of `Losses`."""

    losses: Tensor
    per_epoch: int
    has_finite_weights: Tensor | bool

    @property
    def epochs(self) -> int:
        return -(-len(self.losses) // self.per_epoch)

    def summary(self) -> dict[str, float]:
        """As SB3 logs them: means, but the KL of the last epoch and the loss of the last minibatch."""
        losses = self.losses.cpu().numpy()
        means = dict(zip(Losses._fields, losses.mean(0).tolist(), strict=True))
        last_epoch = losses[(self.epochs - 1) * self.per_epoch :]
        return means | {"approx_kl": float(last_epoch[:, _APPROX_KL].mean()), "loss": float(losses[-1, 0])}


class Learner:
    """Another thread may set `cancelled`, and the update then raises before its next minibatch."""

    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout) -> None:
        self.policy, self.rollout, self.cancelled = policy, rollout, False
        self.shuffle: Callable[[int], np.ndarray] = np.random.permutation
        self._parameters = list(policy.parameters())
        self._targets = torch.zeros(len(Targets._fields), len(rollout), device=rollout.device)
        fuse(policy.optimizer, rollout.device)

    def prepare(self, settings: UpdateSettings) -> None:
        """Do any set-up that must not run beside an actor. The rollout has to be full."""

    def update(self, settings: UpdateSettings) -> Update:
        self._begin(settings)
        history: list[Tensor] = []
        epochs = (self._upload(self._order()).split(settings.batch_size) for _ in range(settings.n_epochs))
        for rows in chain.from_iterable(epochs):
            self._check_cancelled()
            history.append(self._gradient(rows, settings))
            if settings.max_kl is not None and history[-1][_APPROX_KL] > settings.max_kl:
                break
            self._step(settings)
            ends_epoch = len(history) % self._per_epoch(settings) == 0
            if ends_epoch and settings.max_epoch_kl is not None and history[-1][_APPROX_KL] > settings.max_epoch_kl:
                break
        largest = torch.stack([weight.detach().abs().max() for weight in self._parameters if weight.numel()]).max()
        return Update(torch.stack(history), self._per_epoch(settings), largest.isfinite())

    def _begin(self, settings: UpdateSettings) -> None:
        rollout = self.rollout
        self.policy.set_training_mode(True)
        self._set_learning_rate(settings.learning_rate)
        columns = [rollout.log_probs, rollout.values, self._upload(rollout.advantages), self._upload(rollout.returns)]
        self._targets.copy_(torch.stack(columns).flatten(1))

    def _set_learning_rate(self, rate: float) -> None:
        for group in self.policy.optimizer.param_groups:
            group["lr"] = rate

    def _gradient(self, rows: Tensor, settings: UpdateSettings) -> Tensor:
        """Leaves the gradient in the parameters, and returns the `Losses`."""
        self.policy.optimizer.zero_grad()
        return self._backward(rows, settings.objective, settings.micro_batch_size, self._losses)

    def _backward(self, rows: Tensor, objective: Objective, at_once: int | None, losses_of: LossFunction) -> Tensor:
        """Adds to the gradient, `at_once` rows at a time, which bounds the memory and changes only rounding."""
        targets, objective = self._targets_at(rows, objective)
        reports = []
        for start in range(0, len(rows), size := at_once or len(rows)):
            part = slice(start, start + size)
            losses = losses_of(rows[part], Targets(*(column[part] for column in targets)), objective)
            share = len(rows[part]) / len(rows)
            (losses.loss if share == 1 else share * losses.loss).backward()
            with torch.no_grad():
                reports.append(share * torch.stack(losses))
        return sum(reports[1:], reports[0])

    def _losses(self, rows: Tensor, targets: Targets, objective: Objective) -> Losses:
        values, log_probs, entropy = self.policy.evaluate_actions(*self.rollout.gather(rows))
        return ppo_losses(values.flatten(), log_probs, entropy, targets, objective)

    def _targets_at(self, rows: Tensor, objective: Objective) -> tuple[Targets, Objective]:
        """With the advantages normalised over the whole minibatch, and an objective that leaves them so."""
        targets = Targets(*self._targets.index_select(1, rows))
        if objective.normalize_advantage:
            targets = targets._replace(advantages=self._normalized(targets.advantages))
        return targets, replace(objective, normalize_advantage=False)

    def _normalized(self, advantages: Tensor) -> Tensor:
        return normalized(advantages)

    def _step(self, settings: UpdateSettings) -> None:
        torch.nn.utils.clip_grad_norm_(self._parameters, settings.max_grad_norm)
        self.policy.optimizer.step()

    def _order(self) -> np.ndarray:
        """One epoch's rows. SB3 numbers samples env by env; doing the same gives its minibatches for the same seed."""
        rows = np.arange(len(self.rollout)).reshape(self.rollout.n_steps, -1).T.ravel()
        return rows[self.shuffle(len(rows))]

    def _per_epoch(self, settings: UpdateSettings) -> int:
        return -(-len(self.rollout) // settings.batch_size)

    def _upload(self, array: np.ndarray) -> Tensor:
        tensor, device = torch.from_numpy(array), self.rollout.device
        return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)

    def _check_cancelled(self) -> None:
        if self.cancelled:
            raise CancelledError
