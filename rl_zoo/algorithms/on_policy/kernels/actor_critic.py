"""A policy's two MLPs and its action distribution, in the form that the kernels take."""

import math
from collections.abc import Iterable

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from rl_zoo.compute.flat_features import feature_function
from rl_zoo.compute.kernels.distributions import ActionHead
from rl_zoo.compute.kernels.ensembles import Ensemble, new_ensemble
from rl_zoo.compute.kernels.layer_products import TILE_WIDTH
from rl_zoo.compute.kernels.optimizers import OptimizerConfig
from rl_zoo.compute.kernels.parameters import FlatParameters
from rl_zoo.compute.kernels.standby import record_cell

# Each chunk has a gradient of its own to be added up, which is cheap beside the products of this many samples.
_SAMPLES_WORTH_A_CHUNK = 256
_MAX_CHUNKS = 32


class ActorCritic:
    """`networks` are the policy network and the value network, with room for up to `batch_size` samples.

    `flats` hold their weights, in the same order. They start as zeros: read them from torch before use.
    """

    def __init__(self, policy: ActorCriticPolicy, batch_size: int, learns: bool) -> None:
        self.batch_size = batch_size
        self.n_chunks = min(max(batch_size // _SAMPLES_WORTH_A_CHUNK, 1), _MAX_CHUNKS) if learns else 1
        self.chunk_size = TILE_WIDTH * math.ceil(batch_size / (self.n_chunks * TILE_WIDTH))
        self.optimizer_cell = record_cell(OptimizerConfig)
        self.flatten = feature_function(policy)
        self.head = ActionHead(_logit_bounds(policy.action_space), bool(policy.use_sde))
        self._uses_relu = policy.activation_fn is nn.ReLU
        self._learns = learns

        log_std = [policy.log_std] if isinstance(policy.action_space, spaces.Box) else []
        policy_flat, policy_network = self._network([*policy.mlp_extractor.policy_net, policy.action_net], log_std)
        value_flat, value_network = self._network([*policy.mlp_extractor.value_net, policy.value_net], [])
        self.flats = [policy_flat, value_flat]
        self.networks = (policy_network, value_network)

    def _network(self, modules: Iterable[nn.Module], others: list[Tensor]) -> tuple[FlatParameters, Ensemble]:
        """An ensemble with a single member. `others` follow that member's weights."""
        layers = [module for module in modules if isinstance(module, nn.Linear)]
        parameters = [parameter for layer in layers for parameter in (layer.weight, layer.bias)]
        flat = FlatParameters([(parameter, np.asarray) for parameter in [*parameters, *others]], self._learns)
        network = new_ensemble(
            sizes=[layers[0].in_features, *(layer.out_features for layer in layers)],
            uses_relu=self._uses_relu,
            n_members=1,
            state=flat.state,
            optimizer=self.optimizer_cell,
            n_parts=self.n_chunks,
            part_size=self.chunk_size,
        )
        return flat, network


def _logit_bounds(space: spaces.Space) -> np.ndarray:
    """Where each categorical's logits begin and end. Continuous actions have none."""
    if isinstance(space, spaces.Discrete):
        return np.array([0, space.n], np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return np.cumsum([0, *space.nvec.ravel()], dtype=np.int64)
    return np.empty(0, np.int64)
