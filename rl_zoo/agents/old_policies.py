"""Turns the policies of earlier versions of SB3 into today's, which compute the same.

Agents that went on from a `her/` folder name `GoalFeatures` by this module's path, so it must stay importable.
"""

import re
from collections.abc import Mapping
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

Weights = dict[str, Tensor]


class GoalFeatures(BaseFeaturesExtractor):
    """What SB3 1.0's HER showed its policy."""

    _KEYS = ("observation", "desired_goal")

    def __init__(self, observation_space: spaces.Dict) -> None:
        super().__init__(observation_space, sum(spaces.flatdim(observation_space[key]) for key in self._KEYS))

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([observations[key].flatten(1) for key in self._KEYS], dim=1)


def upgrade_policy(kwargs: Mapping[str, Any], weights: Weights) -> tuple[dict[str, Any], Weights]:
    kwargs = {key: value for key, value in kwargs.items() if key != "device" and (key, value) != ("sde_net_arch", None)}
    if isinstance(layers := kwargs.get("net_arch"), list) and len(layers) == 1 and isinstance(layers[0], dict):
        kwargs["net_arch"] = layers[0]
    if "value_net.weight" in weights:
        weights = _name_extractors_thrice(weights)
        if _sizes(weights, "mlp_extractor.shared_net"):
            weights = _unshare_layers(weights)
            kwargs["net_arch"] = {
                key: _sizes(weights, f"mlp_extractor.{name}_net") for key, name in (("pi", "policy"), ("vf", "value"))
            }
    elif "action_net.weight" in weights:  # ARS's linear policy, before 1.7.
        weights = {key.replace("action_net.", "action_net.0."): value for key, value in weights.items()}
    elif "net_arch" not in kwargs and _sizes(weights, "critic.qf0")[1:] == [] and "critic.qf0.0.weight" in weights:
        kwargs["net_arch"] = []  # Before 1.6, the default on top of a CNN.
    return kwargs, weights


def _sizes(weights: Weights, network: str) -> list[int]:
    return [len(value) for key, value in weights.items() if re.fullmatch(rf"{network}\.\d+\.weight", key)]


def _name_extractors_thrice(weights: Weights) -> Weights:
    """Since 1.7, a shared extractor is also listed as the policy's and the value's."""
    shared = {key: value for key, value in weights.items() if key.startswith("features_extractor.")}
    return {f"{side}_{key}": value for side in ("pi", "vf") for key, value in shared.items()} | weights


def _unshare_layers(weights: Weights) -> Weights:
    """Before 1.8, both networks could start with the same layers. Each now gets a copy."""
    shift, upgraded = 2 * len(_sizes(weights, "mlp_extractor.shared_net")), {}
    for key, value in weights.items():
        if not (match := re.fullmatch(r"mlp_extractor\.(\w+)\.(\d+)\.(\w+)", key)):
            upgraded[key] = value
        elif match[1] == "shared_net":
            upgraded |= {key.replace("shared", side): value for side in ("policy", "value")}
        else:
            upgraded[f"mlp_extractor.{match[1]}.{int(match[2]) + shift}.{match[3]}"] = value
    return upgraded
