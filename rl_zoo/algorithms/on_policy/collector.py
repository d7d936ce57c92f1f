"""Plays the policy in the envs and fills a rollout."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn
from torch import Tensor

from rl_zoo.algorithms.on_policy.policy_runner import PolicyRunner, PolicyStep
from rl_zoo.compute.batches import ArrayBatch, TensorBatch, concatenate_batches, map_batch
from rl_zoo.envs.action_masks import MaskReader, mask_reader

StepEnv = Callable[[np.ndarray], VecEnvStepReturn]

_ALL_ENVS = slice(None)


@runtime_checkable
class StepsInGroups(Protocol):
    """A vector env made of smaller ones, which can be stepped one by one."""

    def env_groups(self) -> Sequence[VecEnv]: ...


@dataclass(frozen=True)
class CollectSettings:
    """Where the envs stand at the start of one rollout, and the hyperparameters for it."""

    observations: ArrayBatch
    episode_starts: np.ndarray  # (envs,)
    gamma: float
    gae_lambda: float
    sde_sample_freq: int
    bootstrap_time_limits: bool = True


@dataclass
class Step:
    """One step of all envs, under the names that SB3's callbacks look for in `locals`."""

    n_steps: int  # How many steps of this rollout came before.
    # The fields of `PolicyStep`:
    obs_tensor: TensorBatch
    actions: np.ndarray
    clipped_actions: np.ndarray
    values: Tensor
    log_probs: Tensor
    # What the env's `step` returned:
    new_obs: Any
    rewards: np.ndarray
    dones: np.ndarray
    infos: list[dict[str, Any]]
    action_masks: np.ndarray | None = None  # (envs, flags): those under which the actions were chosen.


class RolloutCollector:
    """Steps all envs at once."""

    def __init__(self, runner: PolicyRunner, step_env: StepEnv, read_masks: MaskReader | None = None) -> None:
        self.runner = runner
        self.rollout = runner.rollout
        self._step_env = step_env
        self._read_masks = read_masks

    def collect(self, settings: CollectSettings, on_step: Callable[[Step], bool]) -> bool:
        """Fill the rollout, advantages included. Returns False at once if `on_step` does.

        `on_step` sees each step before it is stored, and may edit its rewards and the policy's outputs in place.
        """
        rollout = self.rollout
        self._observations = settings.observations
        episode_starts = settings.episode_starts
        self.runner.start_rollout()
        if self.runner.policy.use_sde:
            self.runner.reset_noise()

        with closing(self._steps(settings)) as steps:
            for step in steps:
                t = step.n_steps
                rollout.steps_filled = t
                should_continue = self._show(step, on_step)
                rollout.episode_starts[t] = episode_starts
                self._observations = step.new_obs
                episode_starts = step.dones
                if not should_continue:
                    return False
                rollout.rewards[t] = step.rewards
                if settings.bootstrap_time_limits:
                    self._bootstrap_time_limits(rollout.rewards[t], step, settings.gamma)

        rollout.steps_filled = rollout.n_steps
        last_values = self.runner.values(self._observations)
        rollout.estimate_advantages(last_values, episode_starts, settings.gamma, settings.gae_lambda)
        return True

    def _show(self, step: Step, on_step: Callable[[Step], bool]) -> bool:
        """Call `on_step`. The runner has stored the policy's outputs already, so any that it edits are stored again."""
        rollout = self.rollout
        sampled_actions = step.actions.tobytes()
        # torch counts the in-place changes to a tensor, which spares a GPU a comparison.
        versions = (step.values._version, step.log_probs._version)
        should_continue = on_step(step)
        if step.actions.tobytes() != sampled_actions:
            rollout.actions[step.n_steps] = torch.as_tensor(step.actions).reshape(rollout.actions.shape[1:])
        if (step.values._version, step.log_probs._version) != versions:
            rollout.values[step.n_steps] = step.values.flatten()
            rollout.log_probs[step.n_steps] = step.log_probs
        return should_continue

    def _steps(self, settings: CollectSettings) -> Generator[Step, None, None]:
        for t in range(self.rollout.n_steps):
            self._reset_noise_if_due(t, settings.sde_sample_freq)
            masks = self._store_masks(t, _ALL_ENVS, self._read_masks)
            policy_step = self.runner.act(t, _ALL_ENVS, self._observations)
            env_step = self._step_env(policy_step.clipped_actions)
            yield Step(t, *policy_step, *env_step, masks)

    def _store_masks(self, t: int, envs: slice, read_masks: MaskReader | None) -> np.ndarray | None:
        """Put the masks of `envs` into the rollout, where the runner finds them, and return them."""
        if read_masks is None:
            return None
        masks = read_masks()
        self.rollout.put_masks(t, envs, masks)
        return masks

    def _reset_noise_if_due(self, t: int, sde_sample_freq: int) -> None:
        if sde_sample_freq > 0 and t % sde_sample_freq == 0 and self.runner.policy.use_sde:
            self.runner.reset_noise()

    def _bootstrap_time_limits(self, rewards: np.ndarray, step: Step, gamma: float) -> None:
        """An episode that was only cut off is still worth the value of its last observation: r <- r + gamma V(s)."""
        truncated_envs = []
        last_observations = []
        for env in step.dones.nonzero()[0].tolist():
            info = step.infos[env]
            if info.get("TimeLimit.truncated") and info.get("terminal_observation") is not None:
                truncated_envs.append(env)
                last_observations.append(map_batch(_as_batch_of_one, info["terminal_observation"]))
        if truncated_envs:
            rewards[truncated_envs] += gamma * self.runner.values(concatenate_batches(last_observations))


class GroupedCollector(RolloutCollector):
    """Each group of envs steps while the policy decides for the others. They take fixed turns, so that runs repeat."""

    def __init__(self, runner: PolicyRunner, groups: Sequence[VecEnv]) -> None:
        super().__init__(runner, groups[0].step)
        self._envs_of_group: dict[VecEnv, slice] = {}
        self._mask_readers: dict[VecEnv, MaskReader] = {}
        if self.rollout.action_masks is not None:
            self._mask_readers = {group: mask_reader(group) for group in groups}
        start = 0
        for group in groups:
            self._envs_of_group[group] = slice(start, start + group.num_envs)
            start += group.num_envs

    def _steps(self, settings: CollectSettings) -> Generator[Step, None, None]:
        in_flight: dict[VecEnv, PolicyStep] = {}

        def start_step(t: int, group: VecEnv, observations: Any) -> None:
            envs = self._envs_of_group[group]
            if envs.start == 0:  # The noise is drawn for all groups at once.
                self._reset_noise_if_due(t, settings.sde_sample_freq)
            self._store_masks(t, envs, self._mask_readers.get(group))
            policy_step = self.runner.act(t, envs, observations)
            group.step_async(policy_step.clipped_actions)
            in_flight[group] = policy_step

        try:
            for group, envs in self._envs_of_group.items():
                start_step(0, group, _select_envs(self._observations, envs))
            for t in range(self.rollout.n_steps):
                fields_of_groups = []
                for group in self._envs_of_group:
                    policy_step = in_flight.pop(group)
                    new_observations, rewards, dones, infos = group.step_wait()
                    fields_of_groups.append((*policy_step, new_observations, rewards, dones, infos))
                    if t + 1 < self.rollout.n_steps:
                        start_step(t + 1, group, new_observations)
                fields = [concatenate_batches(field) for field in zip(*fields_of_groups, strict=True)]
                step = Step(t, *fields)
                for masks in self.rollout.masks_at(t, _ALL_ENVS):
                    step.action_masks = masks.cpu().numpy()
                yield step
        finally:
            # An env with a step under way could not be used or closed afterwards.
            for group in in_flight:
                with suppress(Exception):  # Whatever stopped the rollout matters more.
                    group.step_wait()


def _as_batch_of_one(observation: np.ndarray) -> np.ndarray:
    return np.asarray(observation)[None]


def _select_envs(observations: ArrayBatch, envs: slice) -> ArrayBatch:
    return map_batch(lambda array: array[envs], observations)
