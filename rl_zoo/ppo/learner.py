"""Turns a rollout into gradient steps. This is the plain torch way: the reference, and it takes any policy.

Nothing here waits for the device, unless `target_kl` has to.
"""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.ppo.losses import Losses, Objective, Targets, ppo_losses
from rl_zoo.ppo.optimizers import fuse
from rl_zoo.ppo.rollout import Rollout

_APPROX_KL = Losses._fields.index("approx_kl")


@dataclass(frozen=True)
class UpdateSettings:
    objective: Objective
    learning_rate: float
    n_epochs: int
    batch_size: int
    max_grad_norm: float
    target_kl: float | None

    @property
    def max_kl(self) -> float | None:
        return None if self.target_kl is None else 1.5 * self.target_kl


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
        largest = torch.stack([weight.detach().abs().max() for weight in self._parameters]).max()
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
        return self._backward(self._losses(rows, settings.objective))

    def _losses(self, rows: Tensor, objective: Objective) -> Losses:
        values, log_probs, entropy = self.policy.evaluate_actions(*self.rollout.gather(rows))
        return ppo_losses(values.flatten(), log_probs, entropy, *self._targets_at(rows, objective))

    def _targets_at(self, rows: Tensor, objective: Objective) -> tuple[Targets, Objective]:
        return Targets(*self._targets.index_select(1, rows)), objective

    def _backward(self, losses: Losses) -> Tensor:
        losses.loss.backward()
        with torch.no_grad():
            return torch.stack(losses)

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
