"""Storage for one rollout, allocated once and filled again for each update."""

import math

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from torch import Tensor

from rl_zoo.algorithms.on_policy.advantages import generalized_advantages
from rl_zoo.compute.batches import ArrayBatch, TensorBatch, copy_batch, map_batch, to_device
from rl_zoo.envs.action_masks import MaskLayout


class Rollout:
    """`n_steps` steps of `n_envs` envs. Every column's shape starts with (steps, envs).

    What the policy reads or writes is a tensor on its device. What the env reports is an array on the host.
    Minibatches name samples by their *row*, which is `step * n_envs + env`.
    """

    def __init__(self, policy: ActorCriticPolicy, n_steps: int, n_envs: int, has_masks: bool = False) -> None:
        self.n_steps = n_steps
        self.n_envs = n_envs
        self.device = policy.device
        self.steps_filled = 0
        shape = (n_steps, n_envs)

        self.observations = _observation_storage(policy, shape, _takes_channels_last(policy))
        self.actions = _action_storage(policy, shape)
        self.log_probs = torch.zeros(shape, device=self.device)
        self.values = torch.zeros(shape, device=self.device)
        self.action_masks: Tensor | None = None  # (steps, envs, flags)
        if has_masks:
            n_flags = MaskLayout(policy.action_space).n_flags
            self.action_masks = torch.ones((*shape, n_flags), dtype=torch.bool, device=self.device)

        self.rewards = np.zeros(shape, np.float32)
        self.episode_starts = np.zeros(shape, np.float32)
        self.advantages = np.zeros(shape, np.float32)
        self.returns = np.zeros(shape, np.float32)
        self.last_values = np.zeros(n_envs, np.float32)
        # Only for a batched env with next-step autoreset: true where the env was just reset, which is no transition.
        self.reset_steps: np.ndarray | None = None

        # A GPU copies from pinned memory while the host goes on. Fetching the actions then frees it for the next step.
        self._pinned_observations: TensorBatch | None = None
        if self.device.type == "cuda":
            self._pinned_observations = map_batch(_pinned_like_one_step, self.observations)

    def __len__(self) -> int:
        return self.n_steps * self.n_envs

    def put_observations(self, step: int, envs: slice, observations: ArrayBatch) -> TensorBatch:
        """Store the observations of `envs` at `step`, and return the stored tensors for the policy to act on."""
        source: TensorBatch = map_batch(torch.as_tensor, observations)
        if self._pinned_observations is not None:
            source = copy_batch(map_batch(lambda pinned: pinned[envs], self._pinned_observations), source)
        target = map_batch(lambda column: column[step, envs], self.observations)
        return copy_batch(target, source, non_blocking=self._pinned_observations is not None)

    def put_masks(self, step: int, envs: slice, masks: np.ndarray) -> None:
        """Store the action masks of `envs` at `step`, before the policy acts."""
        assert self.action_masks is not None
        if self.device.type == "cpu":  # NumPy's indexing takes a fraction of the time of torch's.
            self.action_masks.numpy()[step, envs] = masks
        else:
            self.action_masks[step, envs] = to_device(masks, self.device)

    def masks_at(self, step: int, envs: slice) -> list[Tensor]:
        """The stored masks as the policy's further inputs, of which there is one or none."""
        return [] if self.action_masks is None else [self.action_masks[step, envs]]

    def masks_of(self, rows: Tensor) -> list[Tensor]:
        """As `masks_at`, for a minibatch."""
        return [] if self.action_masks is None else [_select_rows(self.action_masks, rows)]

    def put_outputs(self, step: int, envs: slice, actions: Tensor, values: Tensor, log_probs: Tensor) -> None:
        """Store what the policy has said for `envs` at `step`."""
        self.actions[step, envs] = actions.reshape(len(values), *self.actions.shape[2:])
        self.values[step, envs] = values.flatten()
        self.log_probs[step, envs] = log_probs

    def copy_from(self, other: "Rollout") -> None:
        """Take over all that a learner reads from `other`, which may be on another device."""
        copy_batch(self.observations, other.observations)
        self.actions.copy_(other.actions)
        self.log_probs.copy_(other.log_probs)
        self.values.copy_(other.values)
        if self.action_masks is not None and other.action_masks is not None:
            self.action_masks.copy_(other.action_masks)
        self.advantages[:] = other.advantages
        self.returns[:] = other.returns
        self.reset_steps = other.reset_steps

    def estimate_advantages(
        self, last_values: np.ndarray, last_dones: np.ndarray, gamma: float, gae_lambda: float
    ) -> None:
        """Fill `advantages` and `returns`. The two arrays, (envs,), describe the state after the last step."""
        values = self.values.cpu().numpy()
        # A step ended its episode if the next step starts one.
        dones = np.concatenate([self.episode_starts[1:], last_dones[None]])
        self.last_values = last_values
        self.advantages[:] = generalized_advantages(self.rewards, values, dones, last_values, gamma, gae_lambda)
        self.returns[:] = self.advantages + values

    def gather(self, rows: Tensor) -> tuple[TensorBatch, Tensor]:
        """The observations and the actions of a minibatch."""
        observations = map_batch(lambda column: _select_rows(column, rows), self.observations)
        return observations, _select_rows(self.actions, rows)


def _select_rows(column: Tensor, rows: Tensor) -> Tensor:
    samples = column.flatten(0, 1)
    if samples.is_contiguous():
        return samples.index_select(0, rows)
    # Whole images are copied as they lie in memory, and so stay channels-last.
    return samples.movedim(1, -1).index_select(0, rows).movedim(-1, 1)


def _pinned_like_one_step(column: Tensor) -> Tensor:
    return torch.empty_like(column[0], device="cpu").pin_memory()


def _observation_storage(policy: ActorCriticPolicy, shape: tuple[int, ...], channels_last: bool) -> TensorBatch:
    space = policy.observation_space
    if isinstance(space, spaces.Dict):
        return {key: _zeros_for(subspace, shape, policy.device, channels_last) for key, subspace in space.items()}
    return _zeros_for(space, shape, policy.device, channels_last)


def _zeros_for(space: spaces.Space, shape: tuple[int, ...], device: torch.device, channels_last: bool) -> Tensor:
    """Zeros of `(*shape, *space.shape)`. Pixels stay bytes, which take a quarter of the memory."""
    assert space.shape is not None
    if channels_last and is_image_space(space):
        channels, height, width = space.shape
        return torch.zeros((*shape, height, width, channels), dtype=torch.uint8, device=device).movedim(-1, -3)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        dtype = torch.int64
    elif space.dtype == np.uint8:
        dtype = torch.uint8
    else:
        dtype = torch.float32
    return torch.zeros((*shape, *space.shape), dtype=dtype, device=device)


def _action_storage(policy: ActorCriticPolicy, shape: tuple[int, ...]) -> Tensor:
    """Each action is one number or a flat vector, as the policy's distributions take them."""
    space = policy.action_space
    if isinstance(space, spaces.Discrete):
        return torch.zeros(shape, dtype=torch.int64, device=policy.device)
    dtype = torch.int64 if isinstance(space, spaces.MultiDiscrete) else torch.float32
    return torch.zeros((*shape, math.prod(space.shape or ())), dtype=dtype, device=policy.device)


def _takes_channels_last(policy: ActorCriticPolicy) -> bool:
    """Whether to keep images channels-last in memory, where convolutions are far faster.

    A user's extractor that calls `view` on a convolution's output breaks on those, so the policy is tried once.
    """
    space = policy.observation_space
    subspaces = space.values() if isinstance(space, spaces.Dict) else [space]
    if not any(is_image_space(subspace) for subspace in subspaces):
        return False
    batch_shape = (2,)
    observations = _observation_storage(policy, batch_shape, channels_last=True)
    policy.set_training_mode(False)
    try:
        with torch.no_grad():
            policy.evaluate_actions(observations, _action_storage(policy, batch_shape))
    except RuntimeError as error:
        return "view" not in str(error)
    return True
