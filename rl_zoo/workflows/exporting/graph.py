"""The torch module that becomes the ONNX graph: preprocessing, the policy's likeliest action, and the env's units."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import BaseModel, BasePolicy
from torch import Tensor, nn

from rl_zoo.agents.composite import CompositePolicy
from rl_zoo.workflows.exporting import naming
from rl_zoo.workflows.exporting.preprocessing import Parts, Preprocessing


class AgentGraph(nn.Module):
    """Takes a batch for each of `input_names`, and returns one for each of `output_names`."""

    def __init__(self, policy: BasePolicy, preprocessing: Preprocessing, input_names: Sequence[str]) -> None:
        super().__init__()
        self.policy = policy
        self._preprocessing = preprocessing
        self._observation_names = list(preprocessing.input_spaces)
        self._action_spaces = naming.by_name(naming.ACTION, action_space_of(policy))
        self.input_names = list(input_names)
        self.output_names = list(self._action_spaces)
        if naming.STATE in input_names:
            self.output_names.append(naming.NEXT_STATE)

    def forward(self, batches: list[Tensor]) -> list[Tensor]:
        inputs = dict(zip(self.input_names, batches, strict=True))
        raw_parts = {name: inputs[name] for name in self._observation_names}
        observations = self._as_policy_takes(self._preprocessing(raw_parts, inputs.get(naming.N_FRAMES)))
        if isinstance(self.policy, RecurrentActorCriticPolicy):
            actions, next_state = _recurrent_step(self.policy, observations, inputs[naming.STATE])
            return [*self._to_env(actions), next_state]
        masks = {"action_masks": inputs[naming.ACTION_MASK]} if naming.ACTION_MASK in inputs else {}
        return self._to_env(self.policy._predict(observations, deterministic=True, **masks))

    def _as_policy_takes(self, parts: Parts) -> Any:
        space = self.policy.observation_space
        if isinstance(space, spaces.Dict):
            return {key: parts[f"{naming.OBSERVATION}.{key}"] for key in space}
        return parts[naming.OBSERVATION]

    def _to_env(self, actions: Tensor) -> list[Tensor]:
        """Do what the policy's `predict` does after `_predict`, and return a batch for each part of the action."""
        leaves = list(self._action_spaces.values())
        sizes = [math.prod(leaf.shape) for leaf in leaves]
        columns = actions.reshape(-1, sum(sizes)).split(sizes, dim=1)
        is_composite = isinstance(self.policy, CompositePolicy)
        parts = []
        for leaf, leaf_columns in zip(leaves, columns, strict=True):
            values = leaf_columns.reshape(-1, *leaf.shape)
            if is_composite:
                parts.append(_into_leaf(values, leaf))
            elif isinstance(leaf, spaces.Box):  # SB3 gives floats, whatever the type of the Box.
                parts.append(_into_box(values, leaf, self.policy.squash_output))
            else:
                parts.append(_as_type(values, leaf.dtype))
        return parts


def action_space_of(policy: BasePolicy) -> spaces.Space:
    """The space of the actions that the policy's `predict` gives."""
    return policy.env_action_space if isinstance(policy, CompositePolicy) else policy.action_space


def _into_leaf(values: Tensor, leaf: Any) -> Tensor:
    """Turn the columns of a `CompositePolicy`'s flat actions into members of one leaf of its space."""
    if isinstance(leaf, spaces.Box):
        if leaf.dtype == np.float64:  # As a float, a bound such as 0.1 would lie outside the Box.
            values = values.double()
        elif not np.issubdtype(leaf.dtype, np.floating):
            values = values.round()
        values = _into_box(values, leaf, is_squashed=False)
    elif not isinstance(leaf, spaces.MultiBinary):
        values = values.long() + torch.tensor(leaf.start, dtype=torch.int64)
    return _as_type(values, leaf.dtype)


def _as_type(values: Tensor, dtype: np.dtype | None) -> Tensor:
    return values.to(torch.from_numpy(np.empty(0, dtype)).dtype)


def _into_box(actions: Tensor, box: spaces.Box, is_squashed: bool) -> Tensor:
    low = torch.tensor(box.low, dtype=actions.dtype)
    high = torch.tensor(box.high, dtype=actions.dtype)
    if is_squashed:  # From [-1, 1].
        actions = low + 0.5 * (actions + 1) * (high - low)
    return torch.minimum(torch.maximum(actions, low), high)


def _recurrent_step(policy: RecurrentActorCriticPolicy, observations: Any, state: Tensor) -> tuple[Tensor, Tensor]:
    """Return the actions and the next state. A state is (batch, 2, layers, size): the hidden state, then the cell's.

    The policy's own step branches on whether any episode starts, which a graph cannot.
    """
    features = BaseModel.extract_features(policy, observations, policy.pi_features_extractor)
    hiddens = []
    cells = []
    for layer, (input_weight, hidden_weight, *biases) in enumerate(policy.lstm_actor.all_weights):
        hidden, cell = state[:, 0, layer], state[:, 1, layer]
        gates = features @ input_weight.T + hidden @ hidden_weight.T + sum(biases)
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        # c' = sigmoid(f) c + sigmoid(i) tanh(g),  h' = sigmoid(o) tanh(c')
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        features = output_gate.sigmoid() * cell.tanh()
        hiddens.append(features)
        cells.append(cell)
    distribution = policy._get_action_dist_from_latent(policy.mlp_extractor.forward_actor(features))
    next_state = torch.stack([torch.stack(hiddens, dim=1), torch.stack(cells, dim=1)], dim=1)
    return distribution.mode(), next_state
