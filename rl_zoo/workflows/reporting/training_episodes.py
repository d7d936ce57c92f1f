"""Reads a run's training episodes from SB3's Monitor files, of which each env or batched env has one."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.runs.scores import TIMESTEPS_COLUMN

_OTHER_COLUMNS = ("r", "l", "t", "reward", "length", SUCCESS_KEY, TIMESTEPS_COLUMN)
# A Monitor file has `is_success` in whichever type the env reported it.
_SUCCESS_VALUES = {"True": 1.0, "1.0": 1.0, "1": 1.0, "False": 0.0, "0.0": 0.0, "0": 0.0}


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
    header, *lines = path.read_text(encoding="utf-8-sig").split("\n")
    whole_lines = lines[:-1]  # What follows the last newline is empty, or is still being written.
    reader = csv.DictReader(whole_lines)
    rows = list(reader)
    metric_keys = [key for key in reader.fieldnames or () if key not in _OTHER_COLUMNS]
    description = json.loads(header[1:])  # The header is "#" followed by JSON.
    steps = None
    if description.get("batched"):
        steps = np.array([float(row[TIMESTEPS_COLUMN]) for row in rows])
    return _MonitorFile(
        start_time=description["t_start"],
        time=np.array([float(row["t"]) for row in rows]),
        reward=np.array([float(row["r"]) for row in rows]),
        length=np.array([float(row["l"]) for row in rows]),
        success=np.array([_SUCCESS_VALUES.get(row.get(SUCCESS_KEY, ""), np.nan) for row in rows]),
        metrics={key: np.array([_as_number(row[key]) for row in rows]) for key in metric_keys},
        steps=steps,
    )


def _as_number(cell: str | None) -> float:
    try:
        return float(cell or "nan")
    except ValueError:  # A column of `info_keywords` may hold anything.
        return _SUCCESS_VALUES.get(cell or "", np.nan)
