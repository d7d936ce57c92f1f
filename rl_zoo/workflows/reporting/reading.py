"""What a run folder, ours or RL Zoo's, says of its settings and scores."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rl_zoo.config.export import plain
from rl_zoo.config.roles import Role
from rl_zoo.config.spec import RunSpec, options_with_role
from rl_zoo.config.yaml_files import read_dumped_yaml
from rl_zoo.errors import InputError
from rl_zoo.runs.files import check_format
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.listing import summarise
from rl_zoo.runs.record import FORMAT
from rl_zoo.runs.scores import Scores, read_evaluations

# Those that only say how precisely a score is measured do not tell runs apart.
_TELLING_OPTIONS = [name for name in options_with_role(Role.TASK, Role.LEARNING) if name not in ("algo", "env", "seed")]


class Episodes(NamedTuple):
    """Of training, in the order in which they ended."""

    steps: np.ndarray
    time: np.ndarray
    reward: np.ndarray
    length: np.ndarray
    success: np.ndarray


@dataclass
class RunData:
    """`chosen` are the keys of `settings` that were set on purpose, and not by a table."""

    folder: RunFolder
    algo: str
    env: str
    seed: int | None
    name: str | None
    status: str
    error: str | None
    budget: int | None
    settings: Mapping[str, Any]
    chosen: set[str] = field(default_factory=set)
    recorded_steps: int | None = None

    @classmethod
    def read(cls, folder: RunFolder) -> "RunData":
        record = summarise(folder)
        if "settings" not in record:
            if "error" in record:
                raise InputError(record["error"])
            return _read_rl_zoos(folder, record)
        check_format(folder.record, record["format"], FORMAT)
        exported = record["settings"]
        options = {name: exported.get(name, plain(getattr(RunSpec, name))) for name in _TELLING_OPTIONS}
        options |= {"core": record["core"], "warm_start": bool(record["parent_run"])}
        chosen = {
            *record.get("overridden", ()),
            *(name for name in options if _is_unusual(name, options[name], record)),
        }
        about = {name: record[name] for name in ("algo", "env", "seed", "name", "status", "error")}
        counts = {"budget": record["total_timesteps"], "recorded_steps": record["timesteps"]}
        return cls(folder, **about, **counts, settings=exported["hp"] | options, chosen=chosen)

    @property
    def path(self) -> Path:
        return self.folder.path

    @cached_property
    def timesteps(self) -> int:
        if self.recorded_steps is not None:
            return max([self.recorded_steps, *self.evaluations])
        if self.status == "finished" and self.budget and max(self.evaluations, default=self.budget) > 0.9 * self.budget:
            return self.budget
        return max(self.evaluations, default=0) or int(self.episodes.steps.max(initial=0))

    @cached_property
    def evaluations(self) -> dict[int, Scores]:
        return read_evaluations(self.folder.evaluations)

    @cached_property
    def episodes(self) -> Episodes:
        files = [_read_monitor(path) for path in self.folder.monitor_files()]
        started = min((start for start, _ in files), default=0)
        tables = [
            np.column_stack([rows[:, 1].cumsum() * len(files), rows[:, 2] + start - started, rows[:, [0, 1, 3]]])
            for start, rows in files
        ]
        table = np.concatenate([np.empty((0, 5)), *tables])
        table = table[table[:, 0].argsort(kind="stable")]
        if self.recorded_steps is None and self.budget and len(table):  # RL Zoo counts frames, where they are skipped.
            table[:, 0] /= max(round(table[-1, 0] / max(self.evaluations, default=self.budget)), 1)
        table[:, 1] = np.sort(table[:, 1])
        return Episodes(*table.T)


def _is_unusual(name: str, value: Any, record: Mapping[str, Any]) -> bool:
    usual = {"core": "fast" if record["algo"] == "ppo" else "sb3", "loop": RunSpec.loop}
    return value != usual[name] if name in usual else name != "env_groups" and bool(value)


def _read_rl_zoos(folder: RunFolder, record: Mapping[str, Any]) -> RunData:
    """RL Zoo also saves its final model when it is interrupted, so `timesteps` goes by the scores."""
    if not folder.config.is_file():
        raise InputError(f"there is no {folder.config}, so its settings are unknown")
    config = plain(read_dumped_yaml(folder.config, trust_code=False))
    flags = plain(read_dumped_yaml(folder.flags, trust_code=False)) if folder.flags.is_file() else {}
    budget = int(float(flags["n_timesteps"] if flags.get("n_timesteps", -1) > 0 else config.get("n_timesteps", 0)))
    settings = config | {
        "n_timesteps": budget,
        "trained_with": "RL Zoo",
        "warm_start": bool(flags.get("trained_agent")),
    }
    settings |= {key: flags[key] for key in ("env_kwargs", "eval_env_kwargs") if flags.get(key)}
    chosen = {
        "trained_with",
        *(flags.get("hyperparams") or ()),
        *(key for key in ("env_kwargs", "n_timesteps") if flags.get(key) not in (None, -1)),
    }
    algo, env = str(flags.get("algo") or record["algo"]), str(flags.get("env") or record["env"])
    return RunData(folder, algo, env, flags.get("seed"), None, record["status"], None, budget or None, settings, chosen)


def _read_monitor(path: Path) -> tuple[float, np.ndarray]:
    """When it was started, and a row of reward, length, time and success for each episode."""
    header, *lines = path.read_text(encoding="utf-8-sig").split("\n")
    successes = {"True": 1.0, "1.0": 1.0, "1": 1.0, "False": 0.0, "0.0": 0.0, "0": 0.0}
    rows = [
        (float(row["r"]), float(row["l"]), float(row["t"]), successes.get(row.get("is_success", ""), np.nan))
        for row in csv.DictReader(lines[:-1])  # The last is empty, or is being written.
    ]
    return json.loads(header[1:])["t_start"], np.array(rows).reshape(-1, 4)
