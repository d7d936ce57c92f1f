"""Runs the policy while a rollout is collected: in plain torch, which takes any policy, or as a CUDA graph."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.arrays import Array
from rl_zoo.compute.batches import ArrayBatch, TensorBatch, batch_length, copy_batch, map_batch, to_device
from rl_zoo.compute.cuda_graphs import Graph, GraphGuard, Recorder, preserved
from rl_zoo.compute.module_watch import ModuleWatch


class PolicyStep(NamedTuple):
    """What the policy saw and said in one step of some envs, under the names that SB3's callbacks know."""

    obs_tensor: TensorBatch
    actions: Array  # (envs, ...), as sampled. These two are NumPy arrays, except from `act_on_device`.
    clipped_actions: Array  # (envs, ...), as the env takes them
    values: Tensor  # (envs, 1)
    log_probs: Tensor  # (envs,)


@runtime_checkable
class ConvertsItsActions(Protocol):
    """A policy whose samples have another form than the env's actions, as with a `Dict` action space."""

    @property
    def env_action_space(self) -> spaces.Space: ...

    def to_env(self, actions: np.ndarray) -> np.ndarray: ...


def env_action_converter(policy: ActorCriticPolicy) -> Callable[[np.ndarray], np.ndarray]:
    """The function that turns a batch of the policy's samples into actions that the env accepts."""
    space = policy.action_space
    if not isinstance(space, spaces.Box):
        return lambda actions: actions
    if isinstance(policy, ConvertsItsActions):
        return policy.to_env
    if policy.squash_output:
        return policy.unscale_action
    # The same as np.clip, which takes several times as long on so few numbers.
    return lambda actions: np.minimum(np.maximum(actions, space.low), space.high)


class PolicyRunner:
    """The plain torch way, which the other runners are tested against."""

    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout) -> None:
        self.policy = policy
        self.rollout = rollout
        self._to_env_actions = env_action_converter(policy)
        self._sde_noise: Tensor | None = None  # (envs, features, actions)

    def start_rollout(self) -> None:
        """Prepare for a rollout, before which the weights may have changed."""
        self.policy.set_training_mode(False)

    @torch.no_grad()
    def reset_noise(self) -> None:
        """Draw gSDE's exploration noise anew, for all envs."""
        self.policy.reset_noise(self.rollout.n_envs)
        self._sde_noise = getattr(self.policy.action_dist, "exploration_matrices", None)

    @torch.no_grad()
    def act(self, step: int, envs: slice, observations: ArrayBatch) -> PolicyStep:
        """Sample actions for `envs`, and store them in the rollout with the observations, values and log-probs."""
        rollout = self.rollout
        self._use_noise_of(envs)
        stored_observations = rollout.put_observations(step, envs, observations)
        sampled_actions, values, log_probs = self._forward(stored_observations, *rollout.masks_at(step, envs))
        rollout.put_outputs(step, envs, sampled_actions, values, log_probs)
        actions = sampled_actions.cpu().numpy()
        return PolicyStep(stored_observations, actions, self._to_env_actions(actions), values, log_probs)

    @torch.no_grad()
    def values(self, observations: ArrayBatch) -> np.ndarray:
        """The value of each observation, as (envs,)."""

        def to_tensor(array: np.ndarray) -> Tensor:
            # Contiguous, since not every extractor takes the strides of a transposed image.
            return torch.as_tensor(array, device=self.rollout.device).contiguous()

        return self.policy.predict_values(map_batch(to_tensor, observations)).flatten().cpu().numpy()

    @torch.no_grad()
    def act_on_device(self, step: int, observations: TensorBatch) -> PolicyStep:
        """As `act` for all envs, but the observations and the actions are tensors, and nothing waits for the device."""
        rollout = self.rollout
        stored_observations = copy_batch(map_batch(lambda column: column[step], rollout.observations), observations)
        actions, values, log_probs = self._forward(stored_observations, *rollout.masks_at(step, slice(None)))
        rollout.put_outputs(step, slice(None), actions, values, log_probs)
        return PolicyStep(stored_observations, actions, self._within_bounds(actions), values, log_probs)

    @torch.no_grad()
    def values_on_device(self, observations: TensorBatch) -> Tensor:
        """As `values`, for tensors."""
        on_device = map_batch(lambda tensor: tensor.to(self.rollout.device).contiguous(), observations)
        return self.policy.predict_values(on_device).flatten()

    def _within_bounds(self, actions: Tensor) -> Tensor:
        """What `env_action_converter` does, for a tensor."""
        if not isinstance(self.policy.action_space, spaces.Box):
            return actions
        low, high = self._action_bounds
        if self.policy.squash_output:  # From [-1, 1].
            return low + 0.5 * (actions + 1) * (high - low)
        return actions.clamp(low, high)

    @cached_property
    def _action_bounds(self) -> Tensor:
        """(2, *action shape), the lower bounds first."""
        space = self.policy.action_space
        assert isinstance(space, spaces.Box)
        return to_device(np.stack([space.low, space.high]), self.rollout.device)

    def _forward(self, observations: TensorBatch, *masks: Tensor) -> tuple[Tensor, ...]:
        """Sampled actions, values and log-probabilities. `masks` are those of `Rollout.masks_at`."""
        if masks:
            return self.policy(observations, action_masks=masks[0])
        return self.policy(observations)

    def _use_noise_of(self, envs: slice) -> None:
        """gSDE expects one matrix for each observation, so a group of envs has to show it only its own."""
        if self._sde_noise is None:
            return
        noise = self._sde_noise[envs]
        distribution = self.policy.action_dist
        if len(noise) < self.rollout.n_envs and isinstance(distribution, StateDependentNoiseDistribution):
            distribution.exploration_matrices = noise
            distribution.exploration_mat = noise[0]  # What it takes for a single observation.


class GraphPolicyRunner(PolicyRunner):
    """Replays the policy's forward pass as a graph. Not for gSDE, whose noise moves to new memory at each draw."""

    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout, record: Recorder) -> None:
        super().__init__(policy, rollout)
        self._record = record
        self._guard = GraphGuard("acting", ModuleWatch(policy, policy.optimizer))
        # A graph and its static outputs for each batch size, since groups of envs may differ in size.
        self._graphs: dict[int, tuple[Graph, list[Tensor]]] = {}

    def _forward(self, observations: TensorBatch, *masks: Tensor) -> tuple[Tensor, ...]:
        if not self._guard.allows_replay():  # At every step, since a callback may change the policy at any.
            return super()._forward(observations, *masks)
        batch_size = batch_length(observations)
        if batch_size not in self._graphs:
            static_inputs = [map_batch(torch.clone, observations), *map(torch.clone, masks)]
            self._graphs[batch_size] = self._record_forward(static_inputs)
        graph, outputs = self._graphs[batch_size]
        graph.replay(observations, *masks)
        # The next replay overwrites them, and a callback may keep what it is shown.
        return tuple(output.clone() for output in outputs)

    def _record_forward(self, static_inputs: list[TensorBatch]) -> tuple[Graph, list[Tensor]]:
        eager_forward: Callable[..., tuple[Tensor, ...]] = super()._forward
        with preserved([], self.rollout.device):  # Finding the shapes must not use up random numbers.
            outputs = [torch.zeros_like(output) for output in eager_forward(*static_inputs)]

        def forward(*inputs: TensorBatch) -> None:
            for output, result in zip(outputs, eager_forward(*inputs), strict=True):
                output.copy_(result)

        return Graph("acting", forward, static_inputs, outputs, self._record), outputs
