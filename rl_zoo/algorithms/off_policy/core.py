"""The `Core` of every off-policy model of ours. SB3's `learn` has it collect and train in turns."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from rl_zoo.algorithms.base_core import BaseCore
from rl_zoo.algorithms.core import CoreName, Predictor
from rl_zoo.algorithms.late_kernels import with_late_kernels
from rl_zoo.algorithms.off_policy.backends import FastestBackend, graph_recorder, kernel_layouts, why_no_kernels
from rl_zoo.algorithms.off_policy.collector import ReplayCollector
from rl_zoo.compute.batches import ArrayBatch
from rl_zoo.compute.devices import on_device
from rl_zoo.compute.distribution_checks import no_distribution_checks
from rl_zoo.envs.action_masks import MaskReader
from rl_zoo.errors import TrainingError

if TYPE_CHECKING:
    from rl_zoo.algorithms.off_policy.model import OffPolicyModel


class OffPolicyCore(BaseCore):
    """The model keeps SB3's attributes and replay buffer, so `BaseCore` answers for all of its state."""

    name: CoreName = "fast"
    model: "OffPolicyModel"

    def __init__(self, model: "OffPolicyModel") -> None:
        super().__init__(model)
        # These two exist while `learn` runs.
        self.collector: ReplayCollector | None = None
        self._backend: FastestBackend | None = None
        self._has_used_kernels = False

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Inside, `collector` and `train` may be used."""
        backend = FastestBackend(self.model, self.options)
        with closing(backend), on_device(self.model.device), no_distribution_checks():
            self._has_used_kernels = backend.uses_kernels
            self._backend = backend
            self.collector = ReplayCollector(self.model, backend.act)
            try:
                yield
            finally:
                self._backend = None
                self.collector = None

    def train(self, gradient_steps: int, batch_size: int) -> None:
        """Take the gradient steps, and log what SB3 logs."""
        model = self.model
        assert self._backend is not None
        model._update_learning_rate(self._backend.update.optimizers())
        means = self._backend.learn(gradient_steps, batch_size)

        logger = model.logger
        logger.record("train/n_updates", model._n_updates, exclude="tensorboard")
        for name, mean in means.items():
            logger.record(f"train/{name}", mean)
        # Looking at the weights takes long, and they cannot go bad while the losses stay good.
        if not math.isfinite(sum(means.values())) and not self._has_finite_weights():
            raise TrainingError(f"the weights became NaN or infinite in the update at step {model.num_timesteps}")

    def describe(self) -> list[str]:
        if graph_recorder(self.model, self.options):
            return ["CUDA graphs for the update" if self.model.use_sde else "CUDA graphs"]
        if self.model.device.type != "cpu":
            return ["plain torch"]
        obstacle = why_no_kernels(self.model, self.options)
        return [f"no CPU kernels, since {obstacle}" if obstacle else "CPU kernels"]

    def predictor(self, n_envs: int, deterministic: bool, read_masks: MaskReader | None = None) -> Predictor:
        """Through the kernels, at once if training has loaded them anyway."""
        plain = super().predictor(n_envs, deterministic, read_masks)
        if read_masks:  # Only a user's subclass takes masks, in a `predict` of its own.
            return plain
        if why_no_kernels(self.model, self.options):
            return plain
        make_kernel_predictor = partial(self._kernel_predictor, n_envs, deterministic)
        if self._has_used_kernels:
            return make_kernel_predictor()
        return with_late_kernels(self.model, deterministic, plain, make_kernel_predictor)

    def _kernel_predictor(self, n_envs: int, deterministic: bool) -> Predictor:
        model = self.model
        policy = model._kernel_backend_class().copy_of_policy(kernel_layouts(model, self.options))

        def predict(observations: ArrayBatch, episode_starts: np.ndarray) -> np.ndarray:
            if not deterministic and model._draws_a_random_action():
                return np.array([model.action_space.sample() for _ in range(n_envs)])
            actions = policy.act(observations, deterministic)
            if isinstance(model.action_space, spaces.Box):
                return model.policy.unscale_action(actions)
            return actions

        return predict

    def _has_finite_weights(self) -> bool:
        return all(weight.isfinite().all() for weight in self.model.policy.parameters())
