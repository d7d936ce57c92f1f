"""Scores of whole episodes, and the two files that keep them."""

import csv
import errno
import io
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.errors import blame
from rl_zoo.runs.files import atomic_write, write_text, writing

NO_EPISODES: Mapping[str, Any] = {"bytes": [], "seconds": 0.0}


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


def read_evaluations(path: Path) -> dict[int, Scores]:
    """Empty if there is no such file. SB3's own lack `truncated`."""
    if not path.is_file():
        return {}
    with blame(str(path)), np.load(path) as file:
        steps, names = file["timesteps"].tolist(), ("results", "ep_lengths", "truncated", "successes")
        columns = [file[name].tolist() if name in file else [()] * len(steps) for name in names]
        return {step: Scores(*map(tuple, row)) for step, *row in zip(steps, *columns, strict=True)}


class MonitorFiles:
    """SB3's `K.monitor.csv`, one per env. Each header appears atomically, and each row is one append."""

    def __init__(
        self, folder: Path, env_id: str, n_envs: int, extra_columns: Sequence[str], kept: Mapping[str, Any] | None
    ) -> None:
        """The files are cut back to what they were at `kept`, a `state_dict`. Without it, new ones are added."""
        folder.mkdir(parents=True, exist_ok=True)
        self._start, self._extra_columns = time.time() - (kept or NO_EPISODES)["seconds"], extra_columns
        names = (folder / f"{index}.monitor.csv" for index in count())
        self._paths = list(islice((path for path in names if kept or not path.exists()), n_envs))
        header = json.dumps({"t_start": self._start, "env_id": env_id})
        for path, size in zip_longest(self._paths, (kept or NO_EPISODES)["bytes"]):
            content = path.read_bytes()[:size] if size and path.exists() else b""
            whole_rows = content[: content.rfind(b"\n") + 1].decode()  # A power cut may have left less than that.
            write_text(path, whole_rows or f"#{header}\n{_row(['r', 'l', 't', *extra_columns])}")

    def state_dict(self) -> dict[str, Any]:
        sizes = [path.stat().st_size if path.exists() else 0 for path in self._paths]
        return {"bytes": sizes, "seconds": time.time() - self._start}

    def add(self, env_index: int, info: Mapping[str, Any]) -> None:
        episode = info["episode"]
        extras = (episode.get(column, info.get(column)) for column in self._extra_columns)
        row = _row([episode["r"], episode["l"], round(time.time() - self._start, 6), *extras]).encode()
        with writing(path := self._paths[env_index]), path.open("ab", buffering=0) as file:
            if (written := file.write(row)) < len(row):
                file.truncate(file.tell() - written)
                raise OSError(errno.ENOSPC, "no room for another row")


def _row(cells: Sequence[Any]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue()
