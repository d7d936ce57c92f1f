"""`upgrade_policy` turns a policy that an earlier version of SB3 saved into one of today's, which computes the same."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from torch import Tensor

StateDict: TypeAlias = dict[str, Tensor]

_SHARED_NET = "mlp_extractor.shared_net"


class SavedPolicy(NamedTuple):
    """The `policy_kwargs` that build a policy, and the weights that fit it."""

    kwargs: dict[str, object]
    weights: StateDict


def upgrade_policy(saved_kwargs: Mapping[str, object], weights: StateDict) -> SavedPolicy:
    """Upgrade a policy of any algorithm. Its kind and its age are told by the names of its weights."""
    kwargs = _upgrade_kwargs(saved_kwargs)
    if "value_net.weight" in weights:
        return _upgrade_actor_critic(kwargs, weights)
    if "action_net.weight" in weights:
        # Before 1.7, ARS's linear policy was a bare layer. Now it is the first layer of a `Sequential`.
        weights = {key.replace("action_net.", "action_net.0."): weight for key, weight in weights.items()}
    elif "net_arch" not in kwargs and _has_linear_critic(weights):
        # Before 1.6, SAC and TD3 had no hidden layers on top of a CNN by default.
        kwargs["net_arch"] = []
    return SavedPolicy(kwargs, weights)


def _upgrade_kwargs(saved_kwargs: Mapping[str, object]) -> dict[str, object]:
    """Drop the arguments that policies no longer take, and unwrap a `net_arch` of the form `[dict(pi=..., vf=...)]`."""
    kwargs = dict(saved_kwargs)
    kwargs.pop("device", None)
    if kwargs.get("sde_net_arch") is None:  # Any other value changed the network, and is left for SB3 to refuse.
        kwargs.pop("sde_net_arch", None)
    net_arch = kwargs.get("net_arch")
    if isinstance(net_arch, list) and len(net_arch) == 1 and isinstance(net_arch[0], dict):
        kwargs["net_arch"] = net_arch[0]
    return kwargs


def _upgrade_actor_critic(kwargs: dict[str, object], weights: StateDict) -> SavedPolicy:
    weights = _add_extractor_aliases(weights)
    if _layer_sizes(weights, _SHARED_NET):
        weights = _unshare_layers(weights)
        kwargs["net_arch"] = {
            "pi": _layer_sizes(weights, "mlp_extractor.policy_net"),
            "vf": _layer_sizes(weights, "mlp_extractor.value_net"),
        }
    return SavedPolicy(kwargs, weights)


def _add_extractor_aliases(weights: StateDict) -> StateDict:
    """List a shared features extractor also as the policy's and as the value's, as SB3 has done since 1.7."""
    aliases = {}
    for key, weight in weights.items():
        if key.startswith("features_extractor."):
            aliases[f"pi_{key}"] = weight
            aliases[f"vf_{key}"] = weight
    return aliases | weights  # Where the file already has these keys, its own weights win.


def _unshare_layers(weights: StateDict) -> StateDict:
    """Give the policy and the value network each a copy of the first layers, which they could share before 1.8."""
    # In the `Sequential`, each linear layer is followed by its activation, so it takes two indices.
    index_shift = 2 * len(_layer_sizes(weights, _SHARED_NET))
    upgraded = {}
    for key, weight in weights.items():
        match = re.fullmatch(r"mlp_extractor\.(\w+)\.(\d+)\.(\w+)", key)
        if match is None:
            upgraded[key] = weight
            continue
        network, index, parameter = match.groups()
        if network == "shared_net":
            upgraded[f"mlp_extractor.policy_net.{index}.{parameter}"] = weight
            upgraded[f"mlp_extractor.value_net.{index}.{parameter}"] = weight
        else:
            upgraded[f"mlp_extractor.{network}.{int(index) + index_shift}.{parameter}"] = weight
    return upgraded


def _has_linear_critic(weights: StateDict) -> bool:
    return "critic.qf0.0.weight" in weights and len(_layer_sizes(weights, "critic.qf0")) == 1


def _layer_sizes(weights: StateDict, network: str) -> list[int]:
    """Return the number of outputs of each linear layer of the `Sequential` called `network`."""
    layer_weight = re.compile(rf"{re.escape(network)}\.\d+\.weight")
    return [len(weight) for key, weight in weights.items() if layer_weight.fullmatch(key)]
