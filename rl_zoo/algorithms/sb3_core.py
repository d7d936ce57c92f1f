"""The adapter that answers the Core protocol for stock SB3, sb3-contrib and users' own SB3-style classes."""

from functools import cached_property
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.algorithms.base_core import BaseCore
from rl_zoo.algorithms.core import CoreName


class Sb3Core(BaseCore):
    """SB3's own loop does the training, so there is nothing to choose."""

    name: CoreName = "sb3"

    def describe(self) -> list[str]:
        return []


class AnnouncesRounds(BaseAlgorithm):
    """Mixed into a class that runs on SB3's loop, so that its adapter hears of each boundary between two updates.

    A callback would not do: by `on_rollout_start`, gSDE and ARS have drawn their noise.
    """

    @cached_property
    def _adapter(self) -> Sb3Core:
        return Sb3Core(self)

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> Any:
        self._adapter.between_updates()
        return super().collect_rollouts(*args, **kwargs)  # type: ignore[misc]

    def _do_one_update(self, *args: Any, **kwargs: Any) -> Any:
        """This is what starts a round in ARS."""
        self._adapter.between_updates()
        return super()._do_one_update(*args, **kwargs)  # type: ignore[misc]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_adapter"]


def announcing_rounds(algorithm: type[BaseAlgorithm]) -> type[BaseAlgorithm]:
    """`algorithm` with `AnnouncesRounds` mixed in. It keeps its name, which SB3 uses for logs."""
    return type(algorithm.__name__, (AnnouncesRounds, algorithm), {})
