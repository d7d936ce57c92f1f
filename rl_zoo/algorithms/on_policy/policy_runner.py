"""Runs the policy for an actor. This is the plain torch way, which takes any policy."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.rollout import Observations, Rollout, each


class Decision(NamedTuple):
    obs_tensor: Observations
    actions: np.ndarray
    clipped_actions: np.ndarray
    values: Tensor
    log_probs: Tensor


class Acting:
    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout) -> None:
        self.policy, self.rollout = policy, rollout

    def start(self) -> None:
        """Before each rollout."""

    @torch.no_grad()
    def reset_noise(self) -> None:
        """Draw gSDE's exploration anew, for all envs."""
        self.policy.reset_noise(self.rollout.n_envs)
        self._noise = getattr(self.policy.action_dist, "exploration_matrices", None)

    @torch.no_grad()
    def act(self, step: int, envs: slice, observations: Any) -> Decision:
        """Choose actions for `envs`, and store them in the rollout with all else that the policy saw and said."""
        rollout = self.rollout
        if self.policy.use_sde and self._noise is not None and len(noise := self._noise[envs]) < rollout.n_envs:
            vars(self.policy.action_dist).update(exploration_matrices=noise, exploration_mat=noise[0])
        stored = rollout.put_observations(step, envs, observations)
        sampled, values, log_probs = self._forward(stored)
        rollout.actions[step, envs] = sampled.reshape(len(values), *rollout.actions.shape[2:])
        rollout.values[step, envs] = values.flatten()
        rollout.log_probs[step, envs] = log_probs
        actions = sampled.cpu().numpy()
        return Decision(stored, actions, within_bounds(self.policy, actions), values, log_probs)

    @torch.no_grad()
    def values(self, observations: Any) -> np.ndarray:
        # Contiguous, since not every extractor takes the strides of a transposed image.
        tensors = each(observations, lambda part: torch.as_tensor(part, device=self.rollout.device).contiguous())
        return self.policy.predict_values(tensors).flatten().cpu().numpy()

    def _forward(self, observations: Observations) -> tuple[Tensor, ...]:
        return self.policy(observations)


def within_bounds(policy: ActorCriticPolicy, actions: np.ndarray) -> np.ndarray:
    space = policy.action_space
    if not isinstance(space, spaces.Box):
        return actions
    if "env_action_space" in vars(policy):
        return policy.to_env(actions)  # type: ignore[operator]
    if policy.squash_output:
        return policy.unscale_action(actions)
    return np.minimum(np.maximum(actions, space.low), space.high)
