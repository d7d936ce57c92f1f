"""This is the residual network of IMPALA, in the shape that CleanRL's Sebulba PPO gives it.

Espeholt et al. (2018), "IMPALA: Scalable Distributed Deep-RL with Importance Weighted Actor-Learner Architectures",
figure 3, without the LSTM. Saved agents name these classes by this module's path, so it must stay importable.
"""

import math
from collections.abc import Sequence
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn


class _ResidualBlock(nn.Module):
    """Computes x + conv(relu(conv(relu(x)))), which has the shape of x."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, kernel_size=3, padding=1)
        self.second = nn.Conv2d(channels, channels, kernel_size=3, padding=1)

    def forward(self, inputs: Tensor) -> Tensor:
        # The first ReLU cannot work in place, since the skip connection needs `inputs` unchanged.
        hidden = self.first(inputs.relu())
        return inputs + self.second(hidden.relu_())


class ImpalaCnn(BaseFeaturesExtractor):
    """Has a stage for each of `channels`: a convolution, a pool that halves the image, and two residual blocks."""

    def __init__(
        self, observation_space: spaces.Box, features_dim: int = 256, channels: Sequence[int] = (16, 32, 32)
    ) -> None:
        if len(observation_space.shape or ()) != 3:
            raise ValueError(f"the IMPALA network takes images, not {observation_space}")
        super().__init__(observation_space, features_dim)
        in_channels, height, width = observation_space.shape
        layers: list[nn.Module] = []
        for out_channels in channels:
            layers += [
                nn.Conv2d(in_channels, out_channels, kernel_size=3, padding=1),
                _halving_pool(height, width),
                _ResidualBlock(out_channels),
                _ResidualBlock(out_channels),
            ]
            in_channels = out_channels
            height = math.ceil(height / 2)
            width = math.ceil(width / 2)
        self.cnn = nn.Sequential(*layers, nn.ReLU(), nn.Flatten())
        self.linear = nn.Sequential(nn.Linear(in_channels * height * width, features_dim), nn.ReLU())

    def forward(self, images: Tensor) -> Tensor:
        """Map images (batch, channels, height, width) to features (batch, features_dim)."""
        return self.linear(self.cnn(images))


def _halving_pool(height: int, width: int) -> nn.MaxPool2d:
    """Return a 3x3 pool of stride 2, with what TensorFlow and JAX call "SAME" padding.

    That pads an odd side by one at both ends, and an even side by one at its far end only, which `ceil_mode` does here.
    """
    return nn.MaxPool2d(kernel_size=3, stride=2, padding=(height % 2, width % 2), ceil_mode=True)


# The `policy_kwargs` that make SB3's actor-critic policy an IMPALA one.
DEFAULTS: dict[str, Any] = {"features_extractor_class": ImpalaCnn, "net_arch": [], "activation_fn": nn.ReLU}


class ImpalaPolicy(ActorCriticPolicy):
    """Puts the action head and the value head straight on one shared `ImpalaCnn`."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, lr_schedule: Schedule, **kwargs: Any
    ) -> None:
        kwargs = DEFAULTS | kwargs
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)
        if self.ortho_init:
            self._reinitialize_convolutions()

    def _reinitialize_convolutions(self) -> None:
        """Give the convolutions a gain of 1. SB3's sqrt(2) would make the signal grow with each residual block."""
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
