"""Fills a rollout from a batched env, with no Python for each env, and with one wait for a GPU at the end."""

from collections.abc import Callable

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from rl_zoo.algorithms.on_policy.collector import CollectSettings, RolloutCollector, Step
from rl_zoo.algorithms.on_policy.policy_runner import PolicyRunner, PolicyStep
from rl_zoo.compute.arrays import Array, Batch, like, to_numpy, where_rows
from rl_zoo.compute.batches import map_batch
from rl_zoo.envs.action_masks import mask_reader
from rl_zoo.envs.batched.adapter import BatchedVecEnv
from rl_zoo.envs.batched.infos import BatchInfos


class BatchedCollector(RolloutCollector):
    """`env` is `backend` with its wrappers. If it gives tensors, so do the fields of each `Step`.

    A runner that `works_on_host` gets NumPy arrays, which on a CPU share the memory of the tensors.
    """

    def __init__(self, runner: PolicyRunner, env: VecEnv, backend: BatchedVecEnv, works_on_host: bool) -> None:
        super().__init__(runner, env.step, None if runner.rollout.action_masks is None else mask_reader(env))
        self._backend = backend
        self._stays_on_device = backend.tensor_device is not None and not works_on_host

    def collect(self, settings: CollectSettings, on_step: Callable[[Step], bool]) -> bool:
        rollout = self.rollout
        observations: Batch = settings.observations
        self.runner.start_rollout()
        if self.runner.policy.use_sde:
            self.runner.reset_noise()

        # Each has an array of (envs,) for each step, on the env's device.
        rewards = []
        dones = []
        reset_steps = []
        for t in range(rollout.n_steps):
            self._reset_noise_if_due(t, settings.sde_sample_freq)
            masks = self._store_masks(t, slice(None), self._read_masks)
            policy_step = self._act(t, observations)
            step = Step(t, *policy_step, *self._step_env(policy_step.clipped_actions), masks)
            infos = step.infos
            assert isinstance(infos, BatchInfos)
            rollout.steps_filled = t
            if not self._show(step, on_step):
                self._backend.report()
                return False
            observations = step.new_obs
            rewards.append(step.rewards)
            if settings.bootstrap_time_limits:
                # An episode that was only cut off is still worth the value of its last observation.
                rewards[t] = step.rewards + settings.gamma * self._values_at_time_limits(infos)
            dones.append(step.dones)
            reset_steps.append(infos.reset_steps)
            if not self._stays_on_device:  # Callbacks may read the steps so far.
                rollout.rewards[t] = to_numpy(rewards[t])
                rollout.episode_starts[t] = to_numpy(dones[t - 1] if t else settings.episode_starts)

        self._backend.report()
        rollout.steps_filled = rollout.n_steps
        host_dones = _stack_on_host(dones)
        if self._stays_on_device:
            rollout.rewards[:] = _stack_on_host(rewards)
            rollout.episode_starts[0] = to_numpy(settings.episode_starts)
            rollout.episode_starts[1:] = host_dones[:-1]
        if self._backend.has_reset_steps:
            rollout.reset_steps = _stack_on_host(reset_steps)
        # The step before a reset step has ended its episode, so no advantage reaches back from a reset step.
        last_values = to_numpy(self._values(observations))
        rollout.estimate_advantages(last_values, host_dones[-1], settings.gamma, settings.gae_lambda)
        return True

    def _show(self, step: Step, on_step: Callable[[Step], bool]) -> bool:
        actions: Array = step.actions
        if not isinstance(actions, Tensor):
            return super()._show(step, on_step)
        # Copying a callback's edits back is cheaper than looking for them.
        should_continue = on_step(step)
        self.rollout.put_outputs(step.n_steps, slice(None), actions, step.values, step.log_probs)
        return should_continue

    def _act(self, t: int, observations: Batch) -> PolicyStep:
        if self._stays_on_device:
            return self.runner.act_on_device(t, observations)
        return self.runner.act(t, slice(None), map_batch(to_numpy, observations))

    def _values(self, observations: Batch) -> Array:
        if self._stays_on_device:
            return self.runner.values_on_device(observations)
        return self.runner.values(map_batch(to_numpy, observations))

    def _values_at_time_limits(self, infos: BatchInfos) -> Array:
        """V(last observation) where a time limit has ended the episode, and 0 elsewhere, as (envs,)."""
        if self._stays_on_device:  # Finding those envs would wait for the device, so all are valued.
            values = like(infos.truncated, self._values(infos.last_observations))
            return where_rows(~infos.truncated, 0, values)
        values = np.zeros(len(infos), np.float32)
        envs = np.flatnonzero(to_numpy(infos.truncated))
        if len(envs):
            values[envs] = self._values(map_batch(lambda part: to_numpy(part)[envs], infos.last_observations))
        return like(infos.truncated, values)


def _stack_on_host(columns: list[Array]) -> np.ndarray:
    if isinstance(columns[0], Tensor):
        return to_numpy(torch.stack(columns))
    return np.stack(columns)
