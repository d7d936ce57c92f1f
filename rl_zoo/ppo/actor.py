"""Plays the policy in the env and fills a rollout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.ppo.checks import no_argument_checks
from rl_zoo.ppo.rollout import Observations, Rollout, each


@dataclass(frozen=True)
class ActorSettings:
    gamma: float
    gae_lambda: float
    sde_sample_freq: int


@dataclass
class Step:
    """One step of all envs, under the names that SB3's callbacks look for in `locals`."""

    n_steps: int
    obs_tensor: Observations
    actions: np.ndarray
    clipped_actions: np.ndarray
    values: torch.Tensor
    log_probs: torch.Tensor
    new_obs: Any
    rewards: np.ndarray
    dones: np.ndarray
    infos: list[dict[str, Any]]


@dataclass
class Actor:
    """`observations` and `episode_starts` are where the envs stand."""

    policy: ActorCriticPolicy
    env: VecEnv
    observations: Any
    episode_starts: np.ndarray

    def collect(self, rollout: Rollout, settings: ActorSettings, on_step: Callable[[Step], bool]) -> bool:
        """Fill `rollout`, advantages included. False if `on_step`, which may edit the rewards, said to stop."""
        self.policy.set_training_mode(False)
        if self.policy.use_sde:
            self.policy.reset_noise(rollout.n_envs)
        for index in range(rollout.n_steps):
            rollout.filled = index
            if self.policy.use_sde and settings.sde_sample_freq > 0 and index % settings.sde_sample_freq == 0:
                self.policy.reset_noise(rollout.n_envs)
            step = self._step(rollout, index)
            go_on = on_step(step)
            rollout.episode_starts[index] = self.episode_starts
            self.observations, self.episode_starts = step.new_obs, step.dones
            if not go_on:
                return False
            rollout.rewards[index] = step.rewards
            self._bootstrap_time_limits(rollout.rewards[index], step, settings.gamma)
        rollout.filled = rollout.n_steps
        last_values = self._values(self.observations)
        rollout.estimate_advantages(last_values, self.episode_starts, settings.gamma, settings.gae_lambda)
        return True

    def _step(self, rollout: Rollout, index: int) -> Step:
        with torch.no_grad(), no_argument_checks():
            observations = rollout.put_observations(index, self.observations)
            sampled, values, log_probs = self.policy(observations)
            rollout.actions[index] = sampled.reshape(rollout.actions.shape[1:])
            rollout.values[index] = values.flatten()
            rollout.log_probs[index] = log_probs
        actions = sampled.cpu().numpy()
        within_bounds = self._within_bounds(actions)
        return Step(index, observations, actions, within_bounds, values, log_probs, *self.env.step(within_bounds))

    def _within_bounds(self, actions: np.ndarray) -> np.ndarray:
        space = self.policy.action_space
        if not isinstance(space, spaces.Box):
            return actions
        return (
            self.policy.unscale_action(actions)
            if self.policy.squash_output
            else np.clip(actions, space.low, space.high)
        )

    def _bootstrap_time_limits(self, rewards: np.ndarray, step: Step, gamma: float) -> None:
        """An episode that was only cut off is still worth the value of its last observation."""
        infos = {index: step.infos[index] for index in step.dones.nonzero()[0]}
        cut = {
            index: info["terminal_observation"]
            for index, info in infos.items()
            if info.get("TimeLimit.truncated") and info.get("terminal_observation") is not None
        }
        if cut:
            rewards[list(cut)] += gamma * self._values(_stack(list(cut.values()))).flatten().cpu().numpy()

    @torch.no_grad()
    def _values(self, observations: Any) -> torch.Tensor:
        # Contiguous, since not every extractor takes the strides of a transposed image.
        return self.policy.predict_values(
            each(observations, lambda part: torch.as_tensor(part, device=self.policy.device).contiguous())
        )


def _stack(observations: list[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: np.stack([item[key] for item in observations]) for key in observations[0]}
    return np.stack(observations)
