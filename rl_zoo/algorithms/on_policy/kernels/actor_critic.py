"""A policy's two MLPs and its action distribution, in the form that the kernels take."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from rl_zoo.compute.flat_features import feature_function
from rl_zoo.compute.kernels.distributions import ActionHead
from rl_zoo.compute.kernels.ensembles import new_ensemble
from rl_zoo.compute.kernels.layer_products import TILE_WIDTH
from rl_zoo.compute.kernels.optimizers import OptimizerConfig
from rl_zoo.compute.kernels.standby import record_cell
from rl_zoo.envs.action_masks import MASKABLE_SPACES, MaskLayout

# Each chunk has a gradient of its own to be added up, which is cheap beside the products of this many samples.
_SAMPLES_WORTH_A_CHUNK = 256
_MAX_CHUNKS = 32


def parameters_of_networks(policy: ActorCriticPolicy) -> list[list[Tensor]]:
    """Those of the policy network, which end with any `log_std`, and those of the value network."""
    parameters: list[list[Tensor]] = []
    for layers in _layers_of_networks(policy):
        parameters.append([parameter for layer in layers for parameter in (layer.weight, layer.bias)])
    if isinstance(policy.action_space, spaces.Box):
        parameters[0].append(policy.log_std)
    return parameters


class ActorCritic:
    """`networks` are the policy network and the value network, with room for up to `batch_size` samples.

    `states` hold the two lists of `parameters_of_networks`, each laid end to end.
    """

    def __init__(self, policy: ActorCriticPolicy, states: Sequence[np.ndarray], batch_size: int, learns: bool) -> None:
        self.batch_size = batch_size
        self.n_chunks = min(max(batch_size // _SAMPLES_WORTH_A_CHUNK, 1), _MAX_CHUNKS) if learns else 1
        self.chunk_size = TILE_WIDTH * math.ceil(batch_size / (self.n_chunks * TILE_WIDTH))
        self.optimizer_cell = record_cell(OptimizerConfig)
        self.flatten = feature_function(policy)
        self.head = ActionHead(_logit_bounds(policy.action_space), bool(policy.use_sde))

        networks = []
        for layers, state in zip(_layers_of_networks(policy), states, strict=True):
            network = new_ensemble(
                sizes=[layers[0].in_features, *(layer.out_features for layer in layers)],
                uses_relu=policy.activation_fn is nn.ReLU,
                n_members=1,
                state=state,
                optimizer=self.optimizer_cell,
                n_parts=self.n_chunks,
                part_size=self.chunk_size,
            )
            networks.append(network)
        policy_network, value_network = networks
        self.networks = (policy_network, value_network)


def _layers_of_networks(policy: ActorCriticPolicy) -> list[list[nn.Linear]]:
    policy_modules = [*policy.mlp_extractor.policy_net, policy.action_net]
    value_modules = [*policy.mlp_extractor.value_net, policy.value_net]
    return [
        [module for module in modules if isinstance(module, nn.Linear)] for modules in (policy_modules, value_modules)
    ]


def _logit_bounds(space: spaces.Space) -> np.ndarray:
    """Where each categorical's logits begin and end. Continuous actions have none."""
    if isinstance(space, MASKABLE_SPACES):
        return MaskLayout(space).bounds
    return np.empty(0, np.int64)
