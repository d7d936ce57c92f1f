"""Defines what a report knows of one run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.scores import Scores, read_evaluations
from rl_zoo.workflows.reporting.training_episodes import TrainingEpisodes, read_training_episodes


@dataclass(kw_only=True)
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
    name: str | None = None
    error: str | None = None
    recorded_steps: int = 0  # The timesteps that `run.json` states.

    @property
    def path(self) -> Path:
        return self.folder.path

    @cached_property
    def timesteps(self) -> int:
        """How far the run has come. Its last evaluation may be newer than its `run.json`."""
        return max([self.recorded_steps, *self.evaluations])

    @cached_property
    def evaluations(self) -> dict[int, Scores]:
        """The scores of each evaluation, by its timestep."""
        return read_evaluations(self.folder.evaluations)

    @cached_property
    def episodes(self) -> TrainingEpisodes:
        return read_training_episodes(self.folder.monitor_files())
