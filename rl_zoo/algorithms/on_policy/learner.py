"""Turns a full rollout into gradient steps.

The `Learner` decides which minibatches there are and when to stop. A `Backend` computes each gradient and takes each
step, and the `Objective` says what the loss is. Any objective, any backend and any number of ranks go together.
Nothing here waits for the device, unless `target_kl` has to.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.objective import Losses, Objective
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.batches import to_device
from rl_zoo.compute.optimizers import set_learning_rate
from rl_zoo.compute.process_group import SINGLE_PROCESS, ProcessGroup

WHOLE_ROLLOUT = sys.maxsize  # As a batch size.
ADVANTAGE_EPSILON = 1e-8

_LOSS = Losses._fields.index("loss")
_APPROX_KL = Losses._fields.index("approx_kl")


@dataclass(frozen=True, kw_only=True)
class UpdateSettings:
    """The hyperparameters for one update, with each schedule at its present value."""

    objective: Objective
    learning_rate: float
    max_grad_norm: float
    normalize_advantage: bool
    n_epochs: int = 1
    batch_size: int = WHOLE_ROLLOUT
    micro_batch_size: int | None = None
    # The update ends at a minibatch whose approx_kl is above this, without stepping on it.
    max_kl: float | None = None
    # The update ends after an epoch whose last minibatch had an approx_kl above this.
    max_epoch_kl: float | None = None


@dataclass(frozen=True)
class UpdateResult:
    """What an update did. Its tensors are still on the device."""

    losses: Tensor  # (minibatches, fields of `Losses`)
    minibatches_per_epoch: int
    has_finite_weights: Tensor | bool

    @property
    def epochs(self) -> int:
        """The number of epochs that were begun."""
        return math.ceil(len(self.losses) / self.minibatches_per_epoch)

    def summary(self) -> dict[str, float]:
        """The fields of `Losses` as SB3 logs them: means, but the last epoch's KL and the last minibatch's loss."""
        losses = self.losses.cpu().numpy()
        summary = dict(zip(Losses._fields, (losses.sum(0) / len(losses)).tolist(), strict=True))
        last_epoch = losses[(self.epochs - 1) * self.minibatches_per_epoch :, _APPROX_KL]
        summary["approx_kl"] = float(last_epoch.sum()) / len(last_epoch)
        summary["loss"] = float(losses[-1, _LOSS])
        return summary


class Backend(ABC):
    """One way to compute gradients and take steps, for one policy and one rollout. All give the same results.

    An update is `begin`, then `compute_gradient` and `step` for each minibatch, and then `end`.
    """

    def prepare(self, settings: UpdateSettings) -> None:  # noqa: B027  Most have nothing to prepare.
        """Do any set-up that must not run beside a collector's thread. The rollout has to be full."""

    @abstractmethod
    def accepts(self, settings: UpdateSettings) -> bool:
        """Whether it can do this update. A callback may have frozen a layer since the last one, for example."""

    @abstractmethod
    def begin(self, settings: UpdateSettings) -> None:
        """Take in the rollout and the present weights."""

    def run_all_minibatches(self, epoch_orders: Iterator[np.ndarray], settings: UpdateSettings) -> Tensor | None:
        """A shortcut for the whole of `Learner._run_minibatches`, or None, with nothing done, if there is none."""
        return None

    @abstractmethod
    def set_advantages(self, rows: Tensor, advantages: Tensor) -> None:
        """From now on, use these in place of the rollout's advantages at `rows`."""

    @abstractmethod
    def compute_gradient(self, rows: Tensor, settings: UpdateSettings) -> Tensor:
        """Compute the gradient for the minibatch `rows`, and return its `Losses` as one vector."""

    @abstractmethod
    def gradients(self) -> list[Tensor]:
        """The memory that holds the gradient. What is written to it is what `step` will use."""

    @abstractmethod
    def step(self, settings: UpdateSettings) -> None:
        """Clip the gradient, and take one step of the optimiser."""

    @abstractmethod
    def end(self) -> Tensor | bool:
        """Leave the results in the policy and its optimiser, and return whether all weights are finite."""


class Learner:
    """Updates `policy` from `rollout`, each time with the first of `backends` that accepts the update.

    With several `ranks`, each minibatch is made of an equal part from each rank's rollout, and all ranks take the
    steps that one process would take on all the data.
    """

    def __init__(
        self,
        policy: ActorCriticPolicy,
        rollout: Rollout,
        backends: Sequence[Backend],
        ranks: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.policy = policy
        self.rollout = rollout
        self.shuffle: Callable[[int], np.ndarray] = np.random.permutation
        # Another thread may set this, and the update then raises before its next minibatch. A backend's
        # `run_all_minibatches` is not interrupted, but it is only for updates that are short.
        self.cancelled = False
        self._backends = backends
        self._ranks = ranks
        # SB3 numbers samples env by env. Shuffling the rows from that order gives its minibatches for the same seed.
        self._rows_env_by_env = np.arange(len(rollout)).reshape(rollout.n_steps, rollout.n_envs).T.ravel()

    def prepare(self, settings: UpdateSettings) -> None:
        """Do any set-up that must not run beside a collector's thread. `update` does it too, if it is still to do."""
        for backend in self._backends:
            backend.prepare(self._share_of_this_rank(settings))

    def update(self, settings: UpdateSettings) -> UpdateResult:
        """Learn from the rollout, for `n_epochs` or until a limit on the KL divergence is passed."""
        normalizes_across_ranks = settings.normalize_advantage and self._ranks.size > 1
        settings = self._share_of_this_rank(settings)
        backend = next(backend for backend in self._backends if backend.accepts(settings))
        # Plain torch reads the rate from here, as do saved files. Kernels and graphs take it from `settings`.
        set_learning_rate(self.policy.optimizer, settings.learning_rate)
        epoch_orders = (self._shuffled_rows() for _ in range(settings.n_epochs))

        backend.begin(settings)
        losses = None
        if self._ranks.size == 1:
            losses = backend.run_all_minibatches(epoch_orders, settings)
        if losses is None:
            history = self._run_minibatches(backend, epoch_orders, settings, normalizes_across_ranks)
            losses = torch.stack(history)
        has_finite_weights = backend.end()
        return UpdateResult(losses, math.ceil(len(self.rollout) / settings.batch_size), has_finite_weights)

    def _run_minibatches(
        self,
        backend: Backend,
        epoch_orders: Iterator[np.ndarray],
        settings: UpdateSettings,
        normalizes_across_ranks: bool,
    ) -> list[Tensor]:
        """Returns the losses of each minibatch."""
        device = self.rollout.device
        raw_advantages = to_device(self.rollout.advantages.ravel(), device) if normalizes_across_ranks else None
        history = []
        for order in epoch_orders:
            for rows in to_device(order, device).split(settings.batch_size):
                if self.cancelled:
                    raise CancelledError
                if raw_advantages is not None:
                    backend.set_advantages(rows, self._normalize_across_ranks(raw_advantages[rows]))
                losses = backend.compute_gradient(rows, settings)
                if self._ranks.size > 1:
                    # The losses go along, so that all ranks see the same KL and stop at the same minibatch.
                    self._ranks.average_([losses, *backend.gradients()])
                history.append(losses)
                if settings.max_kl is not None and losses[_APPROX_KL] > settings.max_kl:
                    return history
                backend.step(settings)
            if settings.max_epoch_kl is not None and history[-1][_APPROX_KL] > settings.max_epoch_kl:
                break
        return history

    def _share_of_this_rank(self, settings: UpdateSettings) -> UpdateSettings:
        """The settings as a backend sees them, which knows of no other rank."""
        batch_size = min(settings.batch_size // self._ranks.size, len(self.rollout))
        backend_normalizes = settings.normalize_advantage and self._ranks.size == 1
        return replace(settings, batch_size=batch_size, normalize_advantage=backend_normalizes)

    def _normalize_across_ranks(self, advantages: Tensor) -> Tensor:
        mean, std = self._ranks.mean_and_std(advantages)
        return ((advantages.double() - mean) / (std + ADVANTAGE_EPSILON)).float()

    def _shuffled_rows(self) -> np.ndarray:
        """The order of one epoch, which always has the rollout's length."""
        rows = self._rows_env_by_env[self.shuffle(len(self.rollout))]
        reset_steps = self.rollout.reset_steps
        if reset_steps is None:
            return rows
        # Reset steps are left out, and the epoch's first rows come again at its end to make up for them. So graphs
        # keep their shapes, ranks take the same number of steps, and no minibatch is left with only a few rows.
        transitions = rows[~reset_steps.ravel()[rows]]
        return np.resize(transitions, len(rows))
