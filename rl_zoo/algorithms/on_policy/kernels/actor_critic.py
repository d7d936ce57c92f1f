"""A policy's two networks and its distribution, as the kernels take them."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from torch import nn

from rl_zoo.algorithms.on_policy.kernels.coverage import reads_observations_as_they_are
from rl_zoo.algorithms.on_policy.rollout import each
from rl_zoo.compute.kernels.dense import Network
from rl_zoo.compute.kernels.distributions import Head
from rl_zoo.compute.kernels.parameters import Flat, aligned_zeros


class Mlp:
    """`networks` are those of the policy and of the value, with room for a batch of `capacity`."""

    def __init__(self, policy: ActorCriticPolicy, capacity: int, learns: bool) -> None:
        self._policy, self._is_direct = policy, reads_observations_as_they_are(policy)
        extractor, space = policy.mlp_extractor, policy.action_space
        log_std = [(policy.log_std, np.transpose)] if isinstance(space, spaces.Box) else []
        stacks: list[Any] = [
            [*list(extractor.policy_net)[::2], policy.action_net],
            [*list(extractor.value_net)[::2], policy.value_net],
        ]
        self.flats, networks = [], []
        for layers, extra in zip(stacks, (log_std, []), strict=True):
            parts = [part for layer in layers for part in ((layer.weight, np.transpose), (layer.bias, np.asarray))]
            flat = Flat([*parts, *extra], learns)
            sizes = np.array([layers[0].in_features, *(layer.out_features for layer in layers)])
            signals, slopes = (aligned_zeros(len(sizes), room * sizes.max()) for room in (capacity, capacity * learns))
            starts = flat.starts[: len(parts) + 1 : 2].copy()
            networks.append(Network(sizes, starts, policy.activation_fn is nn.ReLU, flat.state, signals, slopes))
            self.flats.append(flat)
        self.networks, self.capacity = (networks[0], networks[1]), capacity
        choices = [] if log_std else [0, *np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)]  # type: ignore[attr-defined]
        self.head = Head(np.cumsum(choices, dtype=np.int64), bool(policy.use_sde))

    def flatten(self, observations: Any) -> np.ndarray:
        """The features, for a policy whose extractor has no weights."""
        if self._is_direct:
            return np.ascontiguousarray(observations, np.float32).reshape(len(observations), -1)
        policy = self._policy
        tensors = preprocess_obs(each(observations, torch.as_tensor), policy.observation_space, policy.normalize_images)
        return policy.features_extractor(tensors).contiguous().numpy()
