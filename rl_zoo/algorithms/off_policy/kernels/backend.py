"""Acts and learns through an algorithm's CPU kernels. One call of a kernel takes a whole run of gradient steps.

Each thread computes the gradient for its part of the batch, and then steps its share of the weights. So a gradient step
has a few phases, and each phase is a round of `turns.py`, at whose end the threads meet.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Generic

import numpy as np
import torch

from rl_zoo.algorithms.off_policy.kernels.batches import Sampler
from rl_zoo.algorithms.off_policy.kernels.coverage import Layout
from rl_zoo.algorithms.off_policy.kernels.networks import KernelPolicy, SharedNetwork
from rl_zoo.algorithms.off_policy.torch_backend import Backend
from rl_zoo.algorithms.off_policy.update import Model, Update
from rl_zoo.compute.batches import ArrayBatch
from rl_zoo.compute.flat_features import feature_function
from rl_zoo.compute.kernels.layer_products import TILE_WIDTH
from rl_zoo.compute.kernels.parameters import WEIGHTS
from rl_zoo.compute.kernels.standby import StandbyThreads
from rl_zoo.compute.torch_threads import usable_threads

# A thread has to get this many weights times samples, or meeting the others costs more than it saves.
_WORK_WORTH_A_THREAD = 400_000
_NUMBERS_PER_CACHE_LINE = 8


class KernelBackend(Backend, Generic[Model]):
    """For the model as it is now. Make another once `can_act` or `can_learn` says no.

    A subclass makes its kernel's `job` once, from `networks`, `batches`, `totals` and `rounds`. See `standby.py`.
    """

    kernel: ClassVar[Callable[..., None]]  # (thread, n_rounds, job)
    n_phases: ClassVar[int]
    job: tuple

    def __init__(self, update: Update[Model], layouts: Sequence[Layout], batch_size: int) -> None:
        self.model = update.model
        self.batch_size = batch_size
        self._update = update
        self._policy_when_made = self.model.policy
        self._networks_when_made = update.networks()
        self._optimizers_when_made = update.optimizers()

        part_bounds = self.cut_batch(batch_size)
        n_parts = len(part_bounds) - 1
        self.networks = [SharedNetwork(layout, part_bounds) for layout in layouts]
        acting = layouts[0]
        self._policy = KernelPolicy(acting, self.networks[0].parameters.state[WEIGHTS], self.choose_actions)
        n_features = acting.members[0].sizes[0]
        self._sampler = Sampler(self.model, feature_function(acting.network.module), n_features, part_bounds)
        self.batches = self._sampler.batches
        # Each part adds its share of each logged number to its own row.
        self.totals = np.zeros((n_parts, 2 * _NUMBERS_PER_CACHE_LINE))
        self._threads = StandbyThreads(n_parts)
        self.rounds = self._threads.rounds

    @staticmethod
    @abstractmethod
    def choose_actions(outputs: np.ndarray, n_actions: int, deterministic: bool) -> np.ndarray:
        """See `ChooseActions`."""

    @abstractmethod
    def prepare(self, first_step: int, n_steps: int) -> None:
        """Write all but the batches into the job, for `n_steps` steps from number `first_step` of this update on."""

    @abstractmethod
    def means(self, totals: list[float], n_steps: int) -> dict[str, float]:
        """The numbers to log, from their totals over the `n_steps` steps that have just been taken and counted."""

    @classmethod
    def copy_of_policy(cls, layouts: Sequence[Layout]) -> KernelPolicy:
        """The policy with a copy of its present weights."""
        weights = torch.cat([weight.detach().flatten() for weight in layouts[0].members[0].parameters])
        return KernelPolicy(layouts[0], weights.numpy(), cls.choose_actions)

    def cut_batch(self, batch_size: int) -> np.ndarray:
        return _cut_batch(batch_size, n_weights=sum(weight.numel() for weight in self.model.policy.parameters()))

    def can_act(self) -> bool:
        return self._has_the_same_networks() and self.networks[0].can_act()

    def can_learn(self, batch_size: int) -> bool:
        return (
            batch_size == self.batch_size
            and self._has_the_same_networks()
            and self._update.optimizers() == self._optimizers_when_made
            and all(map(SharedNetwork.can_learn, self.networks))
        )

    def act(self, observations: ArrayBatch) -> np.ndarray:
        return self._policy.act(observations, deterministic=False)

    def learn(self, gradient_steps: int, batch_size: int) -> dict[str, float]:
        self.totals.fill(0)
        for first_step in range(0, gradient_steps, self._sampler.max_steps):
            n_steps = min(gradient_steps - first_step, self._sampler.max_steps)
            self._sampler.fill(n_steps)
            self.prepare(first_step, n_steps)
            self._threads.run(type(self).kernel, self.job, n_rounds=n_steps * self.n_phases)
            self.model._n_updates += n_steps
        return self.means(self.totals.sum(0).tolist(), gradient_steps)

    def close(self) -> None:
        self._threads.close()

    def _has_the_same_networks(self) -> bool:
        return self.model.policy is self._policy_when_made and self._update.networks() == self._networks_when_made


def _cut_batch(batch_size: int, n_weights: int) -> np.ndarray:
    """Where each thread's part of a batch begins, and where the last one ends. The cuts lie between tiles."""
    n_tiles = math.ceil(batch_size / TILE_WIDTH)
    threads_worth_using = max(batch_size * n_weights // _WORK_WORTH_A_THREAD, 1)
    n_parts = min(usable_threads(), n_tiles, threads_worth_using)
    starts = [TILE_WIDTH * math.ceil(n_tiles * part / n_parts) for part in range(n_parts)]
    return np.array([*starts, batch_size])
