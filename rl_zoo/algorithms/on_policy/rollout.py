"""Storage for one rollout, allocated once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from torch import Tensor

from rl_zoo.algorithms.on_policy.advantages import generalized_advantages

Observations = Tensor | dict[str, Tensor]


def each(observations: Any, function: Callable[[Any], Any]) -> Any:
    """Apply `function` to an observation, or to each part of a dict observation."""
    if isinstance(observations, dict | spaces.Dict):
        return {key: function(part) for key, part in observations.items()}
    return function(observations)


def copy_into(target: Observations, source: Any, non_blocking: bool = False) -> Observations:
    if isinstance(target, dict):
        return {key: part.copy_(source[key], non_blocking) for key, part in target.items()}
    return target.copy_(source, non_blocking)


class Rollout:
    """Indexed by (step, env). What the policy reads or writes is on its device; what the env says is on the host."""

    def __init__(self, policy: ActorCriticPolicy, n_steps: int, n_envs: int) -> None:
        self.n_steps, self.n_envs, self.device = n_steps, n_envs, policy.device
        shape = (n_steps, n_envs)
        channels_last = _takes_channels_last(policy)
        self.observations: Observations = each(
            policy.observation_space, lambda space: _storage(space, shape, self.device, channels_last)
        )
        self.actions = _actions(policy, shape)
        self.log_probs = torch.zeros(shape, device=self.device)
        self.values = torch.zeros(shape, device=self.device)
        self.last_values = np.zeros(n_envs, np.float32)
        self.rewards = np.zeros(shape, np.float32)
        self.episode_starts = np.zeros(shape, np.float32)
        self.advantages = np.zeros(shape, np.float32)
        self.returns = np.zeros(shape, np.float32)
        self.filled = 0
        # A GPU copies from pinned memory while the host goes on. Fetching the actions then frees it for the next step.
        self._staging = None
        if self.device.type == "cuda":
            self._staging = each(self.observations, lambda store: torch.empty_like(store[0], device="cpu").pin_memory())

    def __len__(self) -> int:
        return self.n_steps * self.n_envs

    def put_observations(self, step: int, envs: slice, observations: Any) -> Observations:
        """Store them, and return the stored ones for the policy to act on."""
        source = each(observations, torch.as_tensor)
        if self._staging is not None:
            source = copy_into(each(self._staging, lambda store: store[envs]), source)
        return copy_into(each(self.observations, lambda store: store[step, envs]), source, non_blocking=True)

    def copy_from(self, other: "Rollout") -> None:
        """All that a learner reads."""
        for name in ("observations", "actions", "log_probs", "values"):
            copy_into(getattr(self, name), getattr(other, name))
        self.advantages[:], self.returns[:] = other.advantages, other.returns

    def estimate_advantages(
        self, last_values: np.ndarray, last_dones: np.ndarray, gamma: float, gae_lambda: float
    ) -> None:
        values = self.values.cpu().numpy()
        dones = np.concatenate([self.episode_starts[1:], last_dones[None]])
        self.last_values = last_values
        self.advantages[:] = generalized_advantages(self.rewards, values, dones, last_values, gamma, gae_lambda)
        self.returns[:] = self.advantages + values

    def gather(self, rows: Tensor) -> tuple[Observations, Tensor]:
        """Observations and actions at `rows`, which count step by step, env by env within a step."""
        return each(self.observations, lambda store: _select(store, rows)), _select(self.actions, rows)


def _select(store: Tensor, rows: Tensor) -> Tensor:
    flat = store.flatten(0, 1)
    if flat.is_contiguous():
        return flat.index_select(0, rows)
    # Whole images are copied as they lie in memory, and so stay channels-last.
    return flat.movedim(1, -1).index_select(0, rows).movedim(-1, 1)


def _storage(space: spaces.Space, shape: tuple[int, ...], device: torch.device, channels_last: bool) -> Tensor:
    assert space.shape is not None
    if channels_last and is_image_space(space):
        channels, height, width = space.shape
        return torch.zeros((*shape, height, width, channels), dtype=torch.uint8, device=device).movedim(-1, -3)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        dtype = torch.int64
    else:
        dtype = torch.uint8 if space.dtype == np.uint8 else torch.float32
    return torch.zeros((*shape, *space.shape), dtype=dtype, device=device)


def _actions(policy: ActorCriticPolicy, shape: tuple[int, ...]) -> Tensor:
    """Flat per sample, as the policy's distributions take them."""
    space = policy.action_space
    size = () if isinstance(space, spaces.Discrete) else (int(np.prod(space.shape or ())),)
    dtype = torch.int64 if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else torch.float32
    return torch.zeros((*shape, *size), dtype=dtype, device=policy.device)


def _takes_channels_last(policy: ActorCriticPolicy) -> bool:
    """Convolutions are far faster that way, but a user's extractor that calls `view` on their output breaks."""
    space = policy.observation_space
    if not any(map(is_image_space, space.values() if isinstance(space, spaces.Dict) else [space])):
        return False
    sample = each(space, lambda part: _storage(part, (2,), policy.device, channels_last=True))
    policy.set_training_mode(False)
    try:
        with torch.no_grad():
            policy.evaluate_actions(sample, _actions(policy, (2,)))
    except RuntimeError as error:
        return "view" not in str(error)
    return True
