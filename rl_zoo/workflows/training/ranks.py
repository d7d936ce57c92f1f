"""What the ranks of one run tell each other between rollouts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.envs.episodes import subscribe_to_episodes
from rl_zoo.envs.normalization import combine_statistics, read_statistics, write_statistics
from rl_zoo.runs.scores import MonitorFiles
from rl_zoo.snapshot import capture, restore


class SyncRanksCallback(BaseCallback):
    """Only rank 0 has `monitors`. It hears of the others' episodes at the end of each rollout."""

    def __init__(self, team: ProcessGroup, monitors: MonitorFiles | None) -> None:
        super().__init__()
        self._team, self._monitors = team, monitors
        self._episodes: list[tuple[int, Mapping[str, Any]]] = []

    def _on_training_start(self) -> None:
        """A warm start is read by rank 0 alone."""
        own = None if self._team.rank else (capture(self.model.get_parameters()), read_statistics(self.training_env))
        parameters, self._statistics = self._team.share(own)[0]
        if self._team.rank:
            self.model.set_parameters(restore(parameters))
            write_statistics(self.training_env, self._statistics)
            subscribe_to_episodes(self.training_env, self._note)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        shared = self._team.share((read_statistics(self.training_env), self._episodes))
        self._statistics = combine_statistics(self._statistics, [statistics for statistics, _ in shared])
        write_statistics(self.training_env, self._statistics)
        self._episodes = []
        for index, info in [pair for _, episodes in shared for pair in episodes] if self._monitors else ():
            self._monitors.add(index, info)  # type: ignore[union-attr]
            self.model._update_info_buffer([dict(info)], np.ones(1, bool))

    def _note(self, index: int, info: Mapping[str, Any]) -> None:
        kept = {key: info[key] for key in ("episode", "is_success") if key in info}
        self._episodes.append((self._team.rank * self.model.n_envs + index, kept))
