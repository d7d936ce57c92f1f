"""This features extractor lets today's SB3 run a policy that SB3 1.0's HER trained.

Agents that were trained on from such a policy name `GoalFeatures` by this module's path, so it must stay importable.
"""

from collections.abc import Mapping

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor


class GoalFeatures(BaseFeaturesExtractor):
    """Concatenates the observation and the desired goal. SB3 1.0's HER did not show its policy the achieved goal."""

    _KEYS = ("observation", "desired_goal")

    def __init__(self, observation_space: spaces.Dict) -> None:
        features_dim = sum(spaces.flatdim(observation_space[key]) for key in self._KEYS)
        super().__init__(observation_space, features_dim)

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        """Map a batch of Dict observations to features (batch, features_dim)."""
        return torch.cat([observations[key].flatten(1) for key in self._KEYS], dim=1)
