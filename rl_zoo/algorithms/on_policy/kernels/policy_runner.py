"""Acting through the kernels, on a copy of the weights."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.kernels.actor_critic import ActorCritic, parameters_of_networks
from rl_zoo.algorithms.on_policy.kernels.coverage import nature_cnn_of
from rl_zoo.algorithms.on_policy.policy_runner import PolicyRunner, PolicyStep, env_action_converter
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.batches import ArrayBatch, map_batch
from rl_zoo.compute.kernels import distributions
from rl_zoo.compute.kernels.borrowing import borrowed
from rl_zoo.compute.kernels.compiling import kernel
from rl_zoo.compute.kernels.distributions import ActionHead
from rl_zoo.compute.kernels.ensembles import MlpPass, forward, pass_for_acting, set_inputs
from rl_zoo.compute.kernels.nature_cnn import InferenceCnn
from rl_zoo.compute.kernels.parameters import WEIGHTS, FlatParameters, values_of
from rl_zoo.compute.kernels.thread_pool import ThreadPool
from rl_zoo.compute.module_watch import ModuleWatch


class PolicyOutputs(NamedTuple):
    actions: np.ndarray  # (batch, *action shape)
    values: np.ndarray  # (batch,)
    log_probs: np.ndarray  # (batch,)


class _Networks(NamedTuple):
    policy: MlpPass
    value: MlpPass
    head: ActionHead
    log_std: np.ndarray


class KernelPolicy:
    """The policy as it was at the last `refresh`, for up to `n_envs` observations at a time."""

    def __init__(self, policy: ActorCriticPolicy, n_envs: int, pool: ThreadPool) -> None:
        self._flats = []
        for parameters in parameters_of_networks(policy):
            self._flats.append(FlatParameters([(parameter, np.asarray) for parameter in parameters], learns=False))
        self._mlps = ActorCritic(policy, [flat.state for flat in self._flats], n_envs, learns=False)
        policy_network, value_network = map(pass_for_acting, self._mlps.networks)
        log_std = policy_network.weights[:0]
        if isinstance(policy.action_space, spaces.Box):
            log_std = self._flats[0].views(-1)[WEIGHTS].ravel()
        self._networks = _Networks(policy_network, value_network, self._mlps.head, log_std)
        extractor = nature_cnn_of(policy)
        self._cnn = InferenceCnn(extractor, n_envs, pool) if extractor else None
        self._to_env_actions = env_action_converter(policy)

        self._is_gaussian = isinstance(policy.action_space, spaces.Box)
        self._action_shape = policy.action_space.shape or ()
        self._action_size = math.prod(self._action_shape)
        n_outputs = int(self._mlps.networks[0].sizes[-1])
        self._noise_size = policy.log_std.numel() if self._is_gaussian else n_outputs
        self._no_noise = np.zeros((n_envs, self._noise_size))
        self._no_masks = np.empty((n_envs, 0), bool)

    def refresh(self) -> None:
        """Take the policy's present weights. Call this before the first use."""
        for flat in self._flats:
            flat.read(WEIGHTS, values_of)
        if self._cnn:
            self._cnn.flat.read(WEIGHTS, values_of)
            self._cnn.clear_cache()
        # Seeded by torch, so that there is no further generator to seed and save. Stored runs go on with this noise.
        self._generator = np.random.default_rng(int(torch.randint(2**62, ())))

    def draw_noise(self, count: int) -> np.ndarray:
        """The noise for sampling `count` actions. See `distributions.sample`."""
        shape = (count, self._noise_size)
        if self._is_gaussian:
            return self._generator.standard_normal(size=shape)
        return self._generator.gumbel(size=shape)

    def forward(
        self, observations: ArrayBatch, noise: np.ndarray | None, masks: np.ndarray | None = None
    ) -> PolicyOutputs:
        """Sample an action for each observation. With no noise, take the most likely one."""
        if self._cnn:
            assert isinstance(observations, np.ndarray)
            features = self._cnn.features(observations)
        else:
            features = self._mlps.flatten(observations)
        count = len(features)
        assert count <= self._mlps.batch_size  # Kernels check no bounds.
        if noise is None:
            noise = self._no_noise
        if masks is None:
            masks = self._no_masks

        actions = np.empty((count, self._action_size), np.float32)
        values = np.empty(count, np.float32)
        log_probs = np.empty(count, np.float32)
        _sample_and_score(self._networks, features, noise, masks, actions, values, log_probs)
        actions = actions.reshape(count, *self._action_shape)
        return PolicyOutputs(actions if self._is_gaussian else actions.astype(np.int64), values, log_probs)

    def predict(self, observations: ArrayBatch, deterministic: bool, masks: np.ndarray | None = None) -> np.ndarray:
        """Actions for all `n_envs` envs, as the env takes them."""
        noise = None if deterministic else self.draw_noise(self._mlps.batch_size)
        return self._to_env_actions(self.forward(observations, noise, masks).actions)


class KernelPolicyRunner(PolicyRunner):
    """Works on NumPy views of the rollout, since each call into torch would cost as much as the whole forward pass.

    A rollout goes to plain torch if a callback has changed the policy in a way that the kernels would not see.
    """

    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout, pool: ThreadPool) -> None:
        super().__init__(policy, rollout)
        self._kernel_policy = KernelPolicy(policy, rollout.n_envs, pool)
        self._watch = ModuleWatch(policy, policy.optimizer)
        self._needs_torch = False
        self._sde_noise_of_envs: np.ndarray | None = None
        action_shape = policy.action_space.shape or ()
        self._observations = map_batch(Tensor.numpy, rollout.observations)
        self._actions = rollout.actions.numpy().reshape(rollout.n_steps, rollout.n_envs, *action_shape)
        self._masks = None if rollout.action_masks is None else rollout.action_masks.numpy()
        self._values = rollout.values.numpy()
        self._log_probs = rollout.log_probs.numpy()

    def start_rollout(self) -> None:
        needs_torch = self._watch.has_hooks() or self._watch.was_rebuilt()
        if needs_torch and not self._needs_torch:
            warnings.warn("going on without the CPU kernels, because the policy got a hook or new layers", stacklevel=2)
        self._needs_torch = needs_torch
        if needs_torch:
            super().start_rollout()
        else:
            self._kernel_policy.refresh()

    def reset_noise(self) -> None:
        if self._needs_torch:
            super().reset_noise()
        else:
            self._sde_noise_of_envs = self._kernel_policy.draw_noise(self.rollout.n_envs)

    def act(self, step: int, envs: slice, observations: ArrayBatch) -> PolicyStep:
        if self._needs_torch:
            return super().act(step, envs, observations)
        if isinstance(self._observations, dict):
            for key, column in self._observations.items():
                column[step, envs] = observations[key]
        else:
            self._observations[step, envs] = observations

        stored_values = self._values[step, envs]
        if self._sde_noise_of_envs is None:
            noise = self._kernel_policy.draw_noise(len(stored_values))
        else:
            noise = self._sde_noise_of_envs[envs]
        masks = None if self._masks is None else self._masks[step, envs]
        actions, values, log_probs = self._kernel_policy.forward(observations, noise, masks)
        self._actions[step, envs] = actions
        stored_values[:] = values
        self._log_probs[step, envs] = log_probs
        return PolicyStep(
            obs_tensor=map_batch(torch.from_numpy, observations),
            actions=actions,
            clipped_actions=self._to_env_actions(actions),
            values=torch.from_numpy(values[:, None]),
            log_probs=torch.from_numpy(log_probs),
        )

    def values(self, observations: ArrayBatch) -> np.ndarray:
        if self._needs_torch:
            return super().values(observations)
        return self._kernel_policy.forward(observations, noise=None).values


@kernel
def _sample_and_score(
    networks: _Networks,
    features: np.ndarray,
    noise: np.ndarray,
    masks: np.ndarray,
    actions: np.ndarray,
    values: np.ndarray,
    log_probs: np.ndarray,
) -> None:
    """Fill the last three arguments, with a row for each row of `features`."""
    networks = borrowed(networks)
    rows = np.arange(len(features))
    set_inputs(networks.policy, 0, features)
    forward(networks.policy, len(rows))
    distributions.mask_logits(networks.policy, masks, rows)
    distributions.sample(networks.head, networks.policy, networks.log_std, noise, actions)
    scores = distributions.score(networks.head, networks.policy, networks.log_std, actions, rows)
    set_inputs(networks.value, 0, features)
    predicted_values = forward(networks.value, len(rows))
    for row in rows:
        values[row] = predicted_values[0, row]
        log_probs[row] = scores.log_probs[row]
