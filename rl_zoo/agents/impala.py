"""The residual network of IMPALA (Espeholt et al., 2018), in the shape that CleanRL's Sebulba PPO gives it.

Saved agents name these classes by this module's path, so it must stay importable.
"""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.second(self.first(inputs.relu()).relu_())


class ImpalaCnn(BaseFeaturesExtractor):
    def __init__(
        self, observation_space: spaces.Box, features_dim: int = 256, channels: Sequence[int] = (16, 32, 32)
    ) -> None:
        if len(observation_space.shape or ()) != 3:
            raise ValueError(f"the IMPALA network takes images, not {observation_space}")
        super().__init__(observation_space, features_dim)
        depth, height, width = observation_space.shape
        layers: list[nn.Module] = []
        for size in channels:
            # What TensorFlow and JAX call "SAME" padding.
            pool = nn.MaxPool2d(3, stride=2, padding=(height % 2, width % 2), ceil_mode=True)
            layers += [nn.Conv2d(depth, size, 3, padding=1), pool, _Residual(size), _Residual(size)]
            depth, height, width = size, -(-height // 2), -(-width // 2)
        self.cnn = nn.Sequential(*layers, nn.ReLU(), nn.Flatten())
        self.linear = nn.Sequential(nn.Linear(depth * height * width, features_dim), nn.ReLU())

    def forward(self, images: Tensor) -> Tensor:
        return self.linear(self.cnn(images))


DEFAULTS: dict[str, Any] = {"features_extractor_class": ImpalaCnn, "net_arch": [], "activation_fn": nn.ReLU}


class ImpalaPolicy(ActorCriticPolicy):
    """Both heads sit straight on the shared network."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, lr_schedule: Schedule, **kwargs: Any
    ) -> None:
        super().__init__(observation_space, action_space, lr_schedule, **DEFAULTS | kwargs)
        # SB3's gain of sqrt(2) on every convolution would grow the signal with each residual block.
        for module in self.modules() if self.ortho_init else ():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
