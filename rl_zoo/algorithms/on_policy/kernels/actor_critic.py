"""A policy's two MLPs and its action distribution, in the form that the kernels take."""

from collections.abc import Iterable

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from rl_zoo.compute.flat_features import feature_function
from rl_zoo.compute.kernels.dense import Network
from rl_zoo.compute.kernels.distributions import ActionHead
from rl_zoo.compute.kernels.parameters import Arrange, FlatParameters, aligned_zeros


class ActorCritic:
    """`networks` are the policy network and the value network, with room for a batch of up to `capacity`.

    `flats` hold their weights, in the same order. They start as zeros: read them from torch before use.
    """

    def __init__(self, policy: ActorCriticPolicy, capacity: int, learns: bool) -> None:
        self.capacity = capacity
        self._policy = policy
        self._learns = learns
        self.flatten = feature_function(policy)

        log_std = policy.log_std if isinstance(policy.action_space, spaces.Box) else None
        policy_flat, policy_network = self._network([*policy.mlp_extractor.policy_net, policy.action_net], log_std)
        value_flat, value_network = self._network([*policy.mlp_extractor.value_net, policy.value_net], None)
        self.flats = [policy_flat, value_flat]
        self.networks = (policy_network, value_network)
        self.head = ActionHead(_logit_bounds(policy.action_space), bool(policy.use_sde))

    def _network(self, modules: Iterable[nn.Module], log_std: Tensor | None) -> tuple[FlatParameters, Network]:
        layers = [module for module in modules if isinstance(module, nn.Linear)]
        parameters: list[tuple[Tensor, Arrange]] = []
        for layer in layers:
            parameters.append((layer.weight, np.transpose))  # torch has (outputs, inputs).
            parameters.append((layer.bias, np.asarray))
        if log_std is not None:
            parameters.append((log_std, np.transpose))  # For gSDE, torch has (features, actions).
        flat = FlatParameters(parameters, self._learns)

        sizes = np.array([layers[0].in_features, *(layer.out_features for layer in layers)])
        room = self.capacity * sizes.max()
        network = Network(
            sizes=sizes,
            starts=flat.starts[: 2 * len(layers) + 1 : 2].copy(),  # Of each weight matrix, and of what follows them.
            uses_relu=self._policy.activation_fn is nn.ReLU,
            state=flat.state,
            activations=aligned_zeros(len(sizes), room),
            activation_grads=aligned_zeros(len(sizes), room if self._learns else 0),
        )
        return flat, network


def _logit_bounds(space: spaces.Space) -> np.ndarray:
    """Where each categorical's logits begin and end. Continuous actions have none."""
    if isinstance(space, spaces.Discrete):
        return np.array([0, space.n], np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return np.cumsum([0, *space.nvec.ravel()], dtype=np.int64)
    return np.empty(0, np.int64)
