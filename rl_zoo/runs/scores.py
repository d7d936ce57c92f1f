"""Scores of whole episodes, and the two files that keep them."""

import csv
import io
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.runs.files import atomic_write, write_text


@dataclass(frozen=True)
class Scores:
    """One item per episode. `truncated` marks a time limit; `successes` is empty unless the env reports them."""

    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    truncated: tuple[bool, ...]
    successes: tuple[bool, ...] = ()

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def mean_reward(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std_reward(self) -> float:
        return float(np.std(self.returns))

    def __str__(self) -> str:
        text = f"mean reward {self.mean_reward:.2f} +/- {self.std_reward:.2f} over {self.episodes} episode"
        text += f"{'s' * (self.episodes != 1)}, mean length {np.mean(self.lengths):.0f}"
        if any(self.truncated):
            text += f", {sum(self.truncated)} cut off by a time limit"
        return text + (f", success rate {np.mean(self.successes):.0%}" if self.successes else "")


def write_evaluations(path: Path, history: Mapping[int, Scores]) -> None:
    """SB3's `evaluations.npz`, from the scores at each timestep."""
    rows = list(history.values())
    arrays: dict[str, Any] = {
        "timesteps": list(history),
        "results": [row.returns for row in rows],
        "ep_lengths": [row.lengths for row in rows],
        "truncated": [row.truncated for row in rows],
    }
    if any(row.successes for row in rows):
        arrays["successes"] = [row.successes or [False] * row.episodes for row in rows]
    with atomic_write(path) as file:
        np.savez(file, **arrays)


class MonitorFiles:
    """SB3's `K.monitor.csv`, one per env. Each header appears atomically, and each row is one append."""

    def __init__(self, folder: Path, env_id: str, n_envs: int, extra_columns: Sequence[str] = ()) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._start, self._extra_columns = time.time(), extra_columns
        names = (folder / f"{index}.monitor.csv" for index in count())
        self._paths = list(islice((path for path in names if not path.exists()), n_envs))
        header = json.dumps({"t_start": self._start, "env_id": env_id})
        for path in self._paths:
            write_text(path, f"#{header}\n{_row(['r', 'l', 't', *extra_columns])}")

    def add(self, env_index: int, info: Mapping[str, Any]) -> None:
        episode = info["episode"]
        extras = (episode.get(column, info.get(column)) for column in self._extra_columns)
        with self._paths[env_index].open("ab") as file:
            file.write(_row([episode["r"], episode["l"], round(time.time() - self._start, 6), *extras]).encode())


def _row(cells: Sequence[Any]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue()
