"""Which networks the kernels cover, and how those are laid out for them. This module imports no numba.

Types are matched exactly, since a subclass may compute anything.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import torch
from stable_baselines3.common.policies import BaseModel, ContinuousCritic
from stable_baselines3.common.torch_layers import NatureCNN
from torch import Tensor, nn

from rl_zoo.algorithms.off_policy.update import Network, Update
from rl_zoo.compute.flat_features import only_flattens
from rl_zoo.compute.module_watch import ModuleWatch
from rl_zoo.compute.optimizers import as_plain
from rl_zoo.compute.plain_cnn import plain_nature_cnn

Module = TypeVar("Module", bound=nn.Module)

_ONLY_PLAIN_LAYERS = "they cover only linear layers with tanh or ReLU"


class NotCoveredError(Exception):
    """The kernels would not compute what torch does. The message ends the sentence "no CPU kernels, since ..."."""


class Mlp(NamedTuple):
    sizes: list[int]  # The inputs, each hidden layer, and the outputs.
    uses_relu: bool
    parameters: list[Tensor]  # Laid end to end, these are W_0, b_0, W_1 and so on.


class Layout(NamedTuple):
    """A network as MLPs of one shape, such as the two Q-functions of a critic."""

    network: Network
    members: list[Mlp]
    target_members: list[Mlp]
    cnn: NatureCNN | None  # What the MLPs read their inputs from, unless those are the observations themselves.
    target_cnn: NatureCNN | None

    def parameters(self) -> list[Tensor]:
        return _parameters_of(self.members, self.cnn)

    def target_parameters(self) -> list[Tensor]:
        return _parameters_of(self.target_members, self.target_cnn)


def _parameters_of(members: list[Mlp], cnn: NatureCNN | None) -> list[Tensor]:
    """The MLPs come first, which is where their kernels look for them."""
    parameters = [weight for mlp in members for weight in mlp.parameters]
    if cnn:
        parameters += cnn.parameters()
    return parameters


def check_covered(update: Update) -> None:
    """Raise `NotCoveredError` if something rules out the kernels of any algorithm."""
    model = update.model
    if model.device.type != "cpu":
        raise NotCoveredError("they run on a CPU")
    if model.use_sde:
        raise NotCoveredError("they do not cover gSDE")
    # The kernels never call torch's modules, so a hook on one would be skipped in silence.
    if ModuleWatch(model.policy, *update.optimizers()).has_hooks():
        raise NotCoveredError("the policy or an optimiser has hooks")
    for optimizer in update.optimizers():
        plain = as_plain(optimizer)
        is_steppable = plain and all(weight.requires_grad for weight in plain.group["params"])
        # Adam's bias correction in the kernels is the same for all weights, which is wrong if some were frozen.
        if not (plain and is_steppable and plain.has_stepped_all_alike()):
            raise NotCoveredError("they cover only plain Adam or RMSprop on all weights")


def exactly(module: nn.Module, expected: type[Module]) -> Module:
    """`module`, if it is of that very type."""
    if type(module) is not expected:
        raise NotCoveredError(f"they do not cover {type(module).__name__}")
    return module


def check_policy_type(policy: nn.Module, covered_types: Sequence[type]) -> None:
    if type(policy) not in covered_types:
        raise NotCoveredError(f"they do not cover {type(policy).__name__}")


def layout_of(network: Network, members_of: Callable[[BaseModel], list[Mlp]], covers_cnn: bool = False) -> Layout:
    """`members_of` finds the MLPs in the network's module, and in its target."""
    cnn = plain_nature_cnn(network.module) if covers_cnn else None
    target_cnn = plain_nature_cnn(network.target) if cnn and network.target else None
    for module in filter(None, [network.module, network.target]):
        if not (target_cnn or only_flattens(module.features_extractor)):
            raise NotCoveredError(f"they do not cover this {type(module.features_extractor).__name__}")
    members = members_of(network.module)
    target_members = members_of(network.target) if network.target else []
    if any(mlp.sizes != members[0].sizes or mlp.uses_relu != members[0].uses_relu for mlp in members + target_members):
        raise NotCoveredError("they cover only critics and targets that are alike")

    weights = set(_parameters_of(members, cnn))
    if not weights == set(network.module.parameters()) == set(network.optimizer.param_groups[0]["params"]):
        raise NotCoveredError("a network or its optimiser has weights that they do not know")
    return Layout(network, members, target_members, cnn, target_cnn)


def mlp_of(hidden_layers: Iterable[nn.Module], heads: Sequence[nn.Module]) -> Mlp:
    """`hidden_layers` are linear layers and activations in turn. The `heads` read their result, as one layer."""
    hidden_layers = list(hidden_layers)
    activations = {type(layer) for layer in hidden_layers[1::2]}
    if len(hidden_layers) % 2 or activations not in (set(), {nn.ReLU}, {nn.Tanh}):
        raise NotCoveredError(_ONLY_PLAIN_LAYERS)

    layers = [[_linear(layer)] for layer in hidden_layers[::2]]
    layers.append([_linear(head) for head in heads])
    sizes = [layers[0][0].in_features]
    parameters: list[Tensor] = []
    for pieces in layers:
        sizes.append(sum(piece.out_features for piece in pieces))
        parameters += [piece.weight for piece in pieces]
        parameters += [piece.bias for piece in pieces]
    return Mlp(sizes, uses_relu=activations != {nn.Tanh}, parameters=parameters)


def sequential_mlp(module: nn.Module) -> Mlp:
    """For what SB3's `create_mlp` builds, which ends in a linear layer."""
    *hidden_layers, head = exactly(module, nn.Sequential)
    return mlp_of(hidden_layers, [head])


def critic_members(module: BaseModel) -> list[Mlp]:
    """The Q-functions of SB3's critic for continuous actions."""
    return [sequential_mlp(q_network) for q_network in exactly(module, ContinuousCritic).q_networks]


def _linear(layer: nn.Module) -> nn.Linear:
    if type(layer) is not nn.Linear or layer.bias is None or layer.weight.dtype is not torch.float32:
        raise NotCoveredError(_ONLY_PLAIN_LAYERS)
    return layer
