"""Acting through the kernels, on a copy of the weights."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.kernels.actor_critic import Mlp
from rl_zoo.algorithms.on_policy.kernels.coverage import has_nature_cnn
from rl_zoo.algorithms.on_policy.policy_runner import Acting, Decision, within_bounds
from rl_zoo.algorithms.on_policy.rollout import Rollout, each
from rl_zoo.algorithms.ppo.kernels import decide
from rl_zoo.compute.kernels.nature_cnn import InferenceCnn
from rl_zoo.compute.kernels.parameters import WEIGHTS
from rl_zoo.compute.kernels.thread_pool import ThreadPool


class Player:
    """The policy as it was at the last `refresh`, for up to `n_envs` observations at a time."""

    def __init__(self, policy: Any, n_envs: int, workers: ThreadPool) -> None:
        self._policy, self._mlp = policy, Mlp(policy, n_envs, learns=False)
        self._cnn = InferenceCnn(policy.features_extractor, n_envs, workers) if has_nature_cnn(policy) else None
        self._features = self._cnn.features if self._cnn else self._mlp.flatten
        self._is_gaussian, self._shape = isinstance(policy.action_space, spaces.Box), policy.action_space.shape
        self._n_actions = int(np.prod(self._shape))
        self._n_noises = policy.log_std.numel() if self._is_gaussian else policy.action_net.out_features
        self._no_noise = np.zeros((n_envs, self._n_noises))

    def refresh(self) -> None:
        for flat in [*self._mlp.flats, *([self._cnn.flat] if self._cnn else [])]:
            flat.read(WEIGHTS, Tensor.detach)
        if self._cnn:
            self._cnn.forget()
        # Seeded by torch, so that there is no further generator to seed and save.
        self._random = np.random.default_rng(int(torch.randint(2**62, ())))

    def noise(self, count: int) -> np.ndarray:
        draw = self._random.standard_normal if self._is_gaussian else self._random.gumbel
        return draw(size=(count, self._n_noises))

    def decide(self, observations: Any, noise: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Actions, values and log-probabilities. With no noise, the most likely actions."""
        features = self._features(observations)
        count = len(features)
        assert count <= self._mlp.capacity
        actions = np.empty((count, self._n_actions), np.float32)
        values, log_probs = np.empty(count, np.float32), np.empty(count, np.float32)
        noise = self._no_noise if noise is None else noise
        decide(self._mlp.networks, self._mlp.head, features, noise, actions, values, log_probs)
        actions = actions.reshape(count, *self._shape)
        return actions if self._is_gaussian else actions.astype(np.int64), values, log_probs

    def predict(self, observations: Any, deterministic: bool) -> np.ndarray:
        """Actions for all `n_envs` envs."""
        noise = None if deterministic else self.noise(self._mlp.capacity)
        return within_bounds(self._policy, self.decide(observations, noise)[0])


class KernelActing(Acting):
    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout, workers: ThreadPool) -> None:
        super().__init__(policy, rollout)
        self._player, self._use_sde = Player(policy, rollout.n_envs, workers), policy.use_sde
        self._observations = each(rollout.observations, Tensor.numpy)
        self._actions = rollout.actions.numpy().reshape(
            rollout.n_steps, rollout.n_envs, *policy.action_space.shape or ()
        )
        self._values, self._log_probs = rollout.values.numpy(), rollout.log_probs.numpy()

    def start(self) -> None:
        self._player.refresh()

    def reset_noise(self) -> None:
        self._exploration = self._player.noise(self.rollout.n_envs)

    def act(self, step: int, envs: slice, observations: Any) -> Decision:
        at = step, envs
        if isinstance(observations, dict):
            for key, store in self._observations.items():
                store[at] = observations[key]
        else:
            self._observations[at] = observations
        stored_values = self._values[at]
        noise = self._exploration[envs] if self._use_sde else self._player.noise(len(stored_values))
        actions, values, log_probs = self._player.decide(observations, noise)
        self._actions[at], stored_values[:], self._log_probs[at] = actions, values, log_probs
        return Decision(
            each(observations, torch.from_numpy),
            actions,
            within_bounds(self.policy, actions),
            torch.from_numpy(values[:, None]),
            torch.from_numpy(log_probs),
        )

    def values(self, observations: Any) -> np.ndarray:
        return self._player.decide(observations, None)[1]
