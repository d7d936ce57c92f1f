"""Reads a run's training episodes from SB3's Monitor files, of which each env or batched env has one."""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.runs.files import read_whole_lines
from rl_zoo.runs.scores import TIMESTEPS_COLUMN

if TYPE_CHECKING:
    import pandas as pd

_OTHER_COLUMNS = ("r", "l", "t", "reward", "length", SUCCESS_KEY, TIMESTEPS_COLUMN)


class TrainingEpisodes(NamedTuple):
    """The episodes of all envs of a run, in the order in which they ended. Each array has shape (n_episodes,)."""

    steps: np.ndarray  # The run's timestep at the episode's end.
    time: np.ndarray  # The seconds from the run's start to the episode's end.
    reward: np.ndarray
    length: np.ndarray
    success: np.ndarray  # 1 or 0, and NaN where the env reported none.
    metrics: Mapping[str, np.ndarray]  # Every further column, with NaN for a cell that is no number.

    def values_of(self, name: str) -> np.ndarray:
        """The column that `-y` calls `name`, or NaNs if there is none. A metric called `success` goes first."""
        columns = {"reward": self.reward, "length": self.length, "success": self.success, SUCCESS_KEY: self.success}
        return {**columns, **self.metrics}.get(name, np.full(len(self.steps), np.nan))

    def as_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {"timesteps": self.steps.astype(int), "seconds": self.time}
        columns |= {"reward": self.reward, "length": self.length.astype(int)}
        if not np.isnan(self.success).all():
            columns[SUCCESS_KEY] = self.success
        return pd.DataFrame({**self.metrics, **columns}, columns=list(columns | dict(self.metrics)))


class _MonitorFile(NamedTuple):
    """The episodes of one env. Each array has shape (n_episodes,)."""

    start_time: float
    time: np.ndarray  # In seconds since `start_time`.
    reward: np.ndarray
    length: np.ndarray
    success: np.ndarray
    metrics: Mapping[str, np.ndarray]
    steps: np.ndarray | None  # The run's timestep at the episode's end. Only a batched env's file has it.


def read_training_episodes(paths: Sequence[Path]) -> TrainingEpisodes:
    """Merge the Monitor files of one run into a single sequence of episodes."""
    files = [_read_monitor_file(path) for path in paths]
    if not files:
        empty = np.empty(0)
        return TrainingEpisodes(steps=empty, time=empty, reward=empty, length=empty, success=empty, metrics={})

    # The envs step together, so the run has taken n_envs steps for each step of one env.
    n_envs = len(files)
    steps = np.concatenate([file.length.cumsum() * n_envs if file.steps is None else file.steps for file in files])
    order = steps.argsort(kind="stable")
    run_start_time = min(file.start_time for file in files)
    time = np.concatenate([file.time + file.start_time - run_start_time for file in files])
    keys = [key for key in files[0].metrics if all(key in file.metrics for file in files)]
    return TrainingEpisodes(
        steps=steps[order],
        time=np.sort(time),  # Sorted apart from the rest, so that it never runs backwards.
        reward=np.concatenate([file.reward for file in files])[order],
        length=np.concatenate([file.length for file in files])[order],
        success=np.concatenate([file.success for file in files])[order],
        metrics={key: np.concatenate([file.metrics[key] for file in files])[order] for key in keys},
    )


def _read_monitor_file(path: Path) -> _MonitorFile:
    import pandas as pd  # A run that only trains should not wait for it.

    content = io.BytesIO(read_whole_lines(path))
    description = json.loads(content.readline().decode("utf-8-sig")[1:])  # The header is "#" followed by JSON.
    table = pd.read_csv(content, dtype=dict.fromkeys("rlt", float), index_col=False, low_memory=False)
    if table[["l", "t"]].isna().any(axis=None):
        raise ValueError(f"{path.name} has a row that is cut short")
    return _MonitorFile(
        start_time=description["t_start"],
        time=table["t"].to_numpy(),
        reward=table["r"].to_numpy(),
        length=table["l"].to_numpy(),
        success=_as_numbers(table[SUCCESS_KEY]) if SUCCESS_KEY in table else np.full(len(table), np.nan),
        metrics={key: _as_numbers(table[key]) for key in table.columns if key not in _OTHER_COLUMNS},
        steps=table[TIMESTEPS_COLUMN].to_numpy(float) if description.get("batched") else None,
    )


def _as_numbers(column: "pd.Series") -> np.ndarray:
    """A column has whichever types the env reported. A truth value counts as 1 or 0, and any other text as NaN."""
    import pandas as pd

    if not pd.api.types.is_numeric_dtype(column):
        column = pd.to_numeric(column.astype(object).replace({"True": 1, "False": 0}), errors="coerce")
    return column.to_numpy(float, na_value=np.nan)
