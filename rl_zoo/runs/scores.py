"""The scores of whole episodes, and SB3's two kinds of file for them: `evaluations.npz` and `monitor.csv`."""

import csv
import io
import json
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.errors import blame
from rl_zoo.runs.files import append_text, atomic_write, write_text

# The `state_dict` of monitor files before their first episode.
NO_EPISODES: Mapping[str, Any] = {"bytes": [], "seconds": 0.0}
# The column of a batched env's Monitor file that has the run's step count at the end of each episode.
TIMESTEPS_COLUMN = "timesteps"
# Spaces at the end of a Monitor file's first line. They make way for the column of success, so that adding it moves no
# row, and the sizes in resume state still hold.
_ROOM_FOR_SUCCESS = " " * len(f",{SUCCESS_KEY}")


@dataclass(frozen=True)
class Scores:
    """The outcome of some episodes, with one item for each in every field.

    `truncated` marks those that a time limit cut off. `successes` is empty unless the env reports `is_success`.
    `metrics` has the values of each key of `--metrics`, with NaN for an episode that gave none.
    """

    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    truncated: tuple[bool, ...]
    successes: tuple[bool, ...] = ()
    metrics: Mapping[str, tuple[float, ...]] = field(default_factory=dict, hash=False)

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def mean_reward(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std_reward(self) -> float:
        return float(np.std(self.returns))

    def mean_metric(self, key: str) -> float:
        """The mean of a metric over the episodes that gave it, or NaN if none did."""
        return mean_of_given(self.metrics[key])

    def __repr__(self) -> str:
        """A notebook shows this, where the means are of more use than each episode."""
        return f"<Scores: {self}>" if self.returns else "<Scores of no episodes>"

    def as_logged(self) -> dict[str, float]:
        """The means, under the names that SB3 logs an evaluation by."""
        means = {"eval/mean_reward": self.mean_reward, "eval/mean_ep_length": float(np.mean(self.lengths))}
        if self.successes:
            means["eval/success_rate"] = float(np.mean(self.successes))
        return means | {f"eval/{key}": self.mean_metric(key) for key in self.metrics}

    def __str__(self) -> str:
        noun = "episode" if self.episodes == 1 else "episodes"
        clauses = [
            f"mean reward {self.mean_reward:.2f} +/- {self.std_reward:.2f} over {self.episodes} {noun}",
            f"mean length {np.mean(self.lengths):.0f}",
        ]
        if any(self.truncated):
            clauses.append(f"{sum(self.truncated)} cut off by a time limit")
        if self.successes:
            clauses.append(f"success rate {np.mean(self.successes):.0%}")
        clauses += [f"mean {key} {format_metric(self.mean_metric(key))}" for key in self.metrics]
        return ", ".join(clauses)


def mean_of_given(values: Iterable[float | None]) -> float:
    """The mean of those of `values` that are neither None nor NaN, or NaN if there are none."""
    given = [value for value in values if value is not None and not math.isnan(value)]
    return float(np.mean(given)) if given else math.nan


def format_metric(value: float) -> str:
    """A metric may be of any size, so a small one gets more digits than a reward does."""
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"


def write_evaluations(path: Path, history: Mapping[int, Scores]) -> None:
    """Write SB3's `evaluations.npz`, from the scores at each timestep.

    `timesteps` has the shape (n_evaluations,), and SB3's other arrays (n_evaluations, n_episodes). `metrics` is
    (n_evaluations, n_metrics, n_episodes), in the order of `metric_keys`.
    """
    evaluations = list(history.values())
    arrays: dict[str, Any] = {
        "timesteps": list(history),
        "results": [scores.returns for scores in evaluations],
        "ep_lengths": [scores.lengths for scores in evaluations],
        "truncated": [scores.truncated for scores in evaluations],
    }
    if any(scores.successes for scores in evaluations):
        arrays["successes"] = [scores.successes or [False] * scores.episodes for scores in evaluations]
    # A key may hold any character, so it is not part of an array's name.
    keys = list(dict.fromkeys(key for scores in evaluations for key in scores.metrics))
    if keys:
        arrays["metric_keys"] = keys
        arrays["metrics"] = [
            [scores.metrics.get(key, [math.nan] * scores.episodes) for key in keys] for scores in evaluations
        ]
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def read_evaluations(path: Path) -> dict[int, Scores]:
    """Read the scores at each timestep from an `evaluations.npz`. There are none if the file is missing."""
    if not path.is_file():
        return {}
    with blame(str(path)), np.load(path) as file:
        timesteps = file["timesteps"].tolist()

        def rows_of(name: str) -> list[tuple[Any, ...]]:
            if name not in file:  # SB3's own files lack `truncated`, and most lack `successes`.
                return [()] * len(timesteps)
            return [tuple(row) for row in file[name].tolist()]

        # In the order of the fields of `Scores`.
        columns = [rows_of(name) for name in ("results", "ep_lengths", "truncated", "successes")]
        keys = file["metric_keys"].tolist() if "metric_keys" in file else []
        metrics = [dict(zip(keys, map(tuple, rows), strict=True)) for rows in rows_of("metrics")]
        evaluations = [Scores(*fields) for fields in zip(*columns, metrics, strict=True)]
        return dict(zip(timesteps, evaluations, strict=True))


@dataclass
class EpisodeBatch:
    """Training episodes of a batched env. Each list has an item for each episode."""

    scores: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # When it ended, since the env was made.
    timesteps: list[int] = field(default_factory=list)  # The run's step count when it ended.
    # For some keys of the info, the value at the episode's last step, or None where there was none.
    extras: dict[str, list[Any]] = field(default_factory=dict)


class MonitorFiles:
    """Writes SB3's `K.monitor.csv`, one file for each env and one row for each training episode.

    A batched env has a single file, whose last column is `TIMESTEPS_COLUMN`.

    A header appears atomically and a row is a single append, so a reader finds whole lines, except perhaps the last.
    """

    def __init__(
        self,
        folder: Path,
        env_id: str,
        n_envs: int | None,
        extra_columns: Sequence[str],
        state: Mapping[str, Any] | None,
    ) -> None:
        """Open the files in `folder`. `n_envs` is None for a batched env.

        With `state`, an earlier `state_dict`, they are cut back to what they held then. With None, new files are
        added beside any that are there.
        """
        folder.mkdir(parents=True, exist_ok=True)
        paths = (folder / f"{index}.monitor.csv" for index in count())
        if not state:
            paths = (path for path in paths if not path.exists())
            state = NO_EPISODES
        self._paths = list(islice(paths, n_envs or 1))
        self._extra_columns = list(extra_columns)
        self._start_time = time.time() - state["seconds"]

        description = {"t_start": self._start_time, "env_id": env_id}
        columns = ["r", "l", "t", *extra_columns]
        if n_envs is None:
            description["batched"] = True
            columns.append(TIMESTEPS_COLUMN)
        spare_room = "" if SUCCESS_KEY in columns else _ROOM_FOR_SUCCESS
        header = f"#{json.dumps(description)}{spare_room}\n" + _csv_line(columns)
        for path, size in zip_longest(self._paths, state["bytes"]):
            write_text(path, _whole_lines(path, size) or header)
        self._lacks_success = SUCCESS_KEY not in columns
        if self._lacks_success and SUCCESS_KEY in _columns_of(self._paths[0]):  # It was added before a resume.
            self._add_success_column()

    def state_dict(self) -> dict[str, Any]:
        """Return the size of each file, and the seconds that have been trained so far."""
        sizes = [path.stat().st_size if path.exists() else 0 for path in self._paths]
        return {"bytes": sizes, "seconds": time.time() - self._start_time}

    def add(self, env_index: int, info: Mapping[str, Any]) -> None:
        """Append the episode that has just ended in env `env_index`, given the `info` of its last step."""
        if self._lacks_success and SUCCESS_KEY in info:
            self._add_success_column()
        episode = info["episode"]
        seconds = round(time.time() - self._start_time, 6)
        extras = [episode.get(column, info.get(column)) for column in self._extra_columns]
        append_text(self._paths[env_index], _csv_line([episode["r"], episode["l"], seconds, *extras]))

    def add_batch(self, episodes: EpisodeBatch) -> None:
        """Append episodes of a batched env to its one file. The last of them counts as having ended just now."""
        time_shift = time.time() - self._start_time - episodes.seconds[-1]
        seconds = np.round(np.add(episodes.seconds, time_shift), 6).tolist()
        extras = [episodes.extras[column] for column in self._extra_columns]
        rows = zip(episodes.scores, episodes.lengths, seconds, *extras, episodes.timesteps, strict=True)
        append_text(self._paths[0], _csv_lines(rows))

    def _add_success_column(self) -> None:
        """Whether an env reports success shows only as an episode ends. Earlier rows are left without that cell."""
        self._lacks_success = False
        for path in self._paths:
            description, columns, rows = path.read_text(encoding="utf-8").split("\n", maxsplit=2)
            if description.endswith(_ROOM_FOR_SUCCESS):
                write_text(path, f"{description.removesuffix(_ROOM_FOR_SUCCESS)}\n{columns},{SUCCESS_KEY}\n{rows}")
        if SUCCESS_KEY in _columns_of(self._paths[0]):  # A file of release 0.1 has no room for it.
            self._extra_columns.append(SUCCESS_KEY)


def _columns_of(path: Path) -> list[str]:
    with path.open(encoding="utf-8") as file:
        return next(csv.reader(islice(file, 1, 2)), [])


def _whole_lines(path: Path, size: int | None) -> str:
    """Return the whole lines within the first `size` bytes of a file. A power cut may have left fewer bytes."""
    if not size or not path.exists():
        return ""
    content = path.read_bytes()[:size]
    end_of_last_line = content.rfind(b"\n") + 1
    return content[:end_of_last_line].decode()


def _csv_line(cells: Sequence[object]) -> str:
    return _csv_lines([cells])


def _csv_lines(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
