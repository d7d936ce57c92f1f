"""What the core asks of a backend, and the plain one, which handles every policy and is the reference."""

from collections import defaultdict
from typing import Protocol

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rl_zoo.algorithms.off_policy.update import Batch, Update
from rl_zoo.compute.batches import ArrayBatch
from rl_zoo.compute.optimizers import fuse_adam


class Backend(Protocol):
    """One way to act and to take gradient steps. All give the same results, to rounding."""

    def act(self, observations: ArrayBatch) -> np.ndarray:
        """Sample the policy's actions, (envs, *action shape), scaled to [-1, 1] where they are continuous."""

    def learn(self, gradient_steps: int, batch_size: int) -> dict[str, float]:
        """Take the steps and count them in `model._n_updates`. Returns the mean of each number that is logged."""


class TorchBackend(Backend):
    def __init__(self, update: Update) -> None:
        self._update = update
        self._model = update.model

    def act(self, observations: ArrayBatch) -> np.ndarray:
        policy = self._model.policy
        actions, _ = policy.predict(observations, deterministic=False)
        if isinstance(policy.action_space, spaces.Box):
            return policy.scale_action(actions)
        return actions

    def learn(self, gradient_steps: int, batch_size: int) -> dict[str, float]:
        model = self._model
        model.policy.set_training_mode(True)
        for optimizer in self._update.optimizers():
            fuse_adam(optimizer, model.device)

        history: dict[str, list[Tensor]] = defaultdict(list)
        for step in range(gradient_steps):
            model._n_updates += 1
            samples = model.replay_buffer.sample(batch_size, env=model.get_vec_normalize_env())
            batch = Batch.of(samples, model.gamma)
            for phase in self._update.phases(step):
                for name, value in phase(batch).items():
                    history[name].append(value.detach().reshape(()))
        # One transfer from the device for all of them.
        means = torch.stack([torch.stack(values).mean() for values in history.values()])
        return dict(zip(history, means.tolist(), strict=True))
