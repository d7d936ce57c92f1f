"""A run as the Python API gives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl_zoo.errors import blame
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.reading import read_run
from rl_zoo.runs.run_data import RunData
from rl_zoo.runs.scores import Scores

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Run:
    """A run as it was when it was read. `evaluations` maps timesteps to scores; a finished run's last is its final."""

    path: Path
    seed: int | None  # None for a run of RL Zoo that has lost its `args.yml`.
    timesteps: int
    steps_per_second: float  # NaN for a run of RL Zoo.
    best_mean_reward: float | None
    evaluations: Mapping[int, Scores] = field(repr=False)
    algo: str = ""
    env: str = ""
    status: str = "finished"
    name: str | None = None
    tags: tuple[str, ...] = ()
    note: str | None = None
    hyperparams: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __fspath__(self) -> str:
        """A run may be given wherever its folder may."""
        return str(self.path)

    def progress(self) -> "pd.DataFrame":
        """Read the logged scalars: a column for each, under SB3's name, with NaN in the rows that lack it."""
        with blame(str(self.path)):
            return read_run(RunFolder.at(self.path)).read_progress()

    def episodes(self) -> "pd.DataFrame":
        """Read the training episodes: `timesteps` and `seconds` at their end, `reward`, `length`, and each metric."""
        with blame(str(self.path)):
            return read_run(RunFolder.at(self.path)).read_episodes().as_frame()


def run_of(data: RunData) -> Run:
    record = data.record
    best_evaluation = max((scores.mean_reward for scores in data.evaluations.values()), default=None)
    return Run(
        path=data.path,
        seed=data.seed,
        timesteps=data.timesteps,
        steps_per_second=record.steps_per_second if record else float("nan"),
        best_mean_reward=record.best_mean_reward if record else best_evaluation,
        evaluations=data.evaluations,
        algo=data.algo,
        env=data.env,
        status=data.status,
        name=data.name,
        tags=data.tags,
        note=record.note if record else None,
        hyperparams=data.hyperparams,
    )
