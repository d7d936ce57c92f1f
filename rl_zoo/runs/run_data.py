"""Defines what reports and listings know of one run, ours or RL Zoo's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.progress import STEP_COLUMN, read_progress
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.scores import Scores, read_evaluations
from rl_zoo.runs.source import Hashes
from rl_zoo.runs.training_episodes import TrainingEpisodes, read_training_episodes

if TYPE_CHECKING:
    import pandas as pd


@dataclass(kw_only=True, eq=False)
class RunData:
    """A run's settings and progress. Its scores are read from its folder when they are first asked for."""

    folder: RunFolder
    algo: str
    env: str
    seed: int | None
    status: str
    budget: int | None  # The timesteps that it was asked to train for.
    settings: Mapping[str, object]  # Two runs are pooled only if all of these agree.
    overridden: set[str]  # The keys of `settings` that the user set, as opposed to a table or a default.
    # Options such as `kernels` or `trained_agent`, in which pooled runs may differ unless that is what they compare.
    free_options: Mapping[str, object] = field(default_factory=dict)
    swept: set[str] = field(default_factory=set)  # The keys of `free_options` that the run's command swept.
    hyperparams: Mapping[str, object] = field(default_factory=dict)
    conf_file: str | None = None  # The user's file of hyperparameters, if it had one.
    code: Hashes | None = None  # A short hash of each of the user's own files, where they were recorded.
    record: RunRecord | None = None  # RL Zoo's runs have none.

    @property
    def name(self) -> str | None:
        return self.record.name if self.record else None

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self.record.tags) if self.record else ()

    @property
    def error(self) -> str | None:
        return self.record.error if self.record else None

    @property
    def path(self) -> Path:
        return self.folder.path

    @cached_property
    def timesteps(self) -> int:
        """How far the run has come. Its last evaluation may be newer than its `run.json`."""
        return max([self.record.timesteps if self.record else 0, *self.evaluations])

    @cached_property
    def evaluations(self) -> dict[int, Scores]:
        """The scores of each evaluation, by its timestep."""
        return read_evaluations(self.folder.evaluations)

    def read_episodes(self) -> TrainingEpisodes:
        """Read the Monitor files. They may be large, so they are not kept."""
        return read_training_episodes(self.folder.monitor_files())

    def read_progress(self) -> "pd.DataFrame":
        """Read `progress.csv`. Of a run without one, only the evaluations are known."""
        if self.folder.progress.is_file():
            return read_progress(self.folder.progress)
        import pandas as pd

        rows = [{STEP_COLUMN: step} | scores.as_logged() for step, scores in self.evaluations.items()]
        return pd.DataFrame(rows or {STEP_COLUMN: []})
