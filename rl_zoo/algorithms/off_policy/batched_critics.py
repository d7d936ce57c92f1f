"""Runs all Q-functions of a critic as one batched product for each layer, since a GPU's time goes to launching them."""

import torch
from sb3_contrib.tqc.policies import Critic as QuantileCritic
from stable_baselines3.common.policies import BaseModel, ContinuousCritic
from torch import Tensor

from rl_zoo.algorithms.off_policy.kernels.coverage import Mlp, NotCoveredError, sequential_mlp
from rl_zoo.algorithms.off_policy.update import critic_forward
from rl_zoo.compute.batches import TensorBatch


def batched_critic_forward(critic: BaseModel, observations: TensorBatch, actions: Tensor) -> Tensor:
    """A `CriticFunction` that takes any critic, and batches those it can. It calls no hook of the Q-functions."""
    members = _like_members(critic)
    if len(members) < 2:
        return critic_forward(critic, observations, actions)

    assert critic.features_extractor is not None
    # An extractor that is shared with the actor learns from the actor's loss alone.
    with torch.set_grad_enabled(torch.is_grad_enabled() and not critic.share_features_extractor):
        features = critic.extract_features(observations, critic.features_extractor)
    # A sample is a column, so that each weight's gradient comes out in the weight's own memory order.
    values = torch.cat([features, actions], dim=1).T.expand(len(members), -1, -1)  # (critics, inputs, batch)

    activation = torch.relu if members[0].uses_relu else torch.tanh
    *hidden_layers, (head_weights, head_biases) = _stacked_layers(members)
    for weights, biases in hidden_layers:
        values = activation(torch.baddbmm(biases, weights, values))
    return torch.baddbmm(head_biases, head_weights, values).permute(2, 0, 1)


def _like_members(critic: BaseModel) -> list[Mlp]:
    """The critic's Q-functions if they are plain MLPs of one shape, and otherwise none."""
    # A subclass may compute anything, and so may a module that was given a method of its own.
    if type(critic) is not ContinuousCritic and type(critic) is not QuantileCritic:
        return []
    if any("forward" in vars(module) for module in critic.modules()):
        return []
    try:
        members = [sequential_mlp(q_network) for q_network in critic.q_networks]
    except NotCoveredError:
        return []
    if len({(tuple(mlp.sizes), mlp.uses_relu) for mlp in members}) > 1:
        return []
    return members


def _stacked_layers(members: list[Mlp]) -> list[tuple[Tensor, Tensor]]:
    """Each layer's weights, (critics, outputs, inputs), and biases, (critics, outputs, 1), made by a single copy."""
    groups = list(zip(*(mlp.parameters for mlp in members), strict=True))  # All W_0, all b_0, all W_1 and so on.
    joined = torch.cat([parameter.flatten() for group in groups for parameter in group])
    pieces = joined.split([len(group) * group[0].numel() for group in groups])
    stacks = [piece.view(len(group), len(group[0]), -1) for piece, group in zip(pieces, groups, strict=True)]
    return list(zip(stacks[::2], stacks[1::2], strict=True))
