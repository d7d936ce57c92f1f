"""What the ranks of one run tell each other between rollouts. Gradients are the learner's business."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.envs.backends.reporting import subscribe_to_episode_batches, subscribe_to_episodes
from rl_zoo.envs.carried_state import read_carried_state, write_carried_state
from rl_zoo.envs.normalization import Statistics, combine_statistics, read_normalizer, write_normalizer
from rl_zoo.runs.scores import EpisodeBatch, MonitorFiles
from rl_zoo.snapshot import capture, restore

# The index of an env among those of all ranks, and the info of its last step.
_FinishedEpisode = tuple[int, Mapping[str, Any]]


class SyncRanksCallback(BaseCallback):
    """Keeps the ranks' normalisers equal, and brings their episodes to rank 0, which alone has `monitors`.

    The wrappers of each single env keep their own state, as they do in one process. Only for a warm start, which rank 0
    tells by `is_warm_start`, do they all begin with the same.
    """

    def __init__(self, ranks: ProcessGroup, monitors: MonitorFiles | None, is_warm_start: bool = False) -> None:
        super().__init__()
        self._is_warm_start = is_warm_start
        self._ranks = ranks
        self._monitors = monitors
        self._common_statistics: Statistics = {}
        self._unreported_episodes: list[_FinishedEpisode] = []
        self._unreported_batches: list[EpisodeBatch] = []  # A batched env has these instead.

    def _on_training_start(self) -> None:
        """All start from rank 0's weights and statistics, since it alone reads an agent given with `-i`."""
        start = None
        if self._ranks.rank == 0:
            carried_state = read_carried_state(self.training_env) if self._is_warm_start else {}
            start = (capture(self.model.get_parameters()), read_normalizer(self.training_env), carried_state)
        start = self._ranks.broadcast(start)
        assert start is not None
        parameters, self._common_statistics, carried_state = start
        if self._ranks.rank > 0:
            self.model.set_parameters(restore(parameters))
            write_normalizer(self.training_env, self._common_statistics)
            write_carried_state(self.training_env, carried_state)
            subscribe_to_episodes(self.training_env, self._note_episode)
            subscribe_to_episode_batches(self.training_env, self._unreported_batches.append, self._ranks.size)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        news = (read_normalizer(self.training_env), self._unreported_episodes, list(self._unreported_batches))
        gathered = self._ranks.all_gather(news)
        self._unreported_episodes = []
        self._unreported_batches.clear()
        statistics_of_ranks = [statistics for statistics, _, _ in gathered]
        self._common_statistics = combine_statistics(self._common_statistics, statistics_of_ranks)
        write_normalizer(self.training_env, self._common_statistics)
        if self._monitors is None:
            return
        for _, episodes, batches in gathered:
            for batch in batches:
                self._monitors.add_batch(batch)
            for env_index, info in episodes:
                self._monitors.add(env_index, info)
                self.model._update_info_buffer([dict(info)], np.ones(1, bool))

    def _note_episode(self, env_index: int, info: Mapping[str, Any]) -> None:
        first_env_index = self._ranks.rank * self.model.n_envs
        summary = {key: info[key] for key in ("episode", "is_success") if key in info}
        self._unreported_episodes.append((first_env_index + env_index, summary))
