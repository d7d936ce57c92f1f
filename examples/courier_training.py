"""A features extractor and a callback for the courier. Both are plain SB3."""

import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


class DistanceExtractor(BaseFeaturesExtractor):
    """Tells the policy how far each place is, which a small network is slow to work out from coordinates."""

    def __init__(self, observation_space: spaces.Dict) -> None:
        (n_places,) = observation_space["waiting"].shape
        super().__init__(observation_space, features_dim=2 * n_places + 1)

    def forward(self, observations: dict[str, torch.Tensor]) -> torch.Tensor:
        distances = observations["places"].norm(dim=2)  # (batch, places)
        return torch.cat([distances, observations["waiting"], observations["battery"]], dim=1)


class LogBattery(BaseCallback):
    """Logs the mean charge of the vans, beside the usual figures."""

    def _on_step(self) -> bool:
        batteries = self.training_env.get_attr("battery")
        self.logger.record_mean("courier/battery", sum(batteries) / len(batteries))
        return True  # False would end the run.
