"""Reads and writes `run.json`, which says what a run is and how far it has come."""

import json
import os
import platform
import socket
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from rl_zoo.errors import blame
from rl_zoo.runs.files import check_format, write_text
from rl_zoo.version import __version__

FORMAT = 1

FIRST_WEIGHTS_KEY = "trained_agent_sha256"
"""The key of a record's `requested` that has the checksum of the model of `-i`."""

Status = Literal["running", "finished", "interrupted", "failed"]

_LIBRARIES = ("torch", "numpy", "gymnasium", "stable_baselines3", "sb3_contrib", "ale_py", "mujoco", "box2d")


def now() -> str:
    """Return the time as records hold it: ISO 8601, in UTC."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def _installed_versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "rl_zoo": __version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def git_state() -> dict[str, Any]:
    """Return `git_commit` and `git_dirty` of the working directory, which is where a user's envs and configs live."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        lines = subprocess.run(command, capture_output=True, check=True, timeout=10).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return {}
    commit = lines[0].removeprefix(b"# branch.oid ").decode()
    if commit == "(initial)":
        return {}
    return {"git_commit": commit, "git_dirty": any(not line.startswith(b"#") for line in lines)}


@dataclass(kw_only=True)
class RunRecord:
    """The content of `run.json`. The fields are its keys, in their order, and a new record describes this process."""

    format: int = FORMAT
    # As the run last wrote it. One that was killed still says "running"; `listing.status_of` tells the difference.
    status: Status = "running"
    algo: str
    env: str
    seed: int
    name: str | None = None
    # Other processes may change these two at any time: see `annotations.py`.
    tags: list[str] = field(default_factory=list)
    note: str | None = None
    # The core, env backend, device and thread count that were really used, whatever the settings left open.
    core: str
    vec_env: str = "dummy"
    device: str
    num_threads: int
    ranks: int = 1
    # The class that a script had registered under the name `algo`, if any.
    registered_class: str | None = None
    # How an Atari game was preprocessed and scored.
    atari: dict[str, Any] | None = None
    timesteps: int = 0
    total_timesteps: int
    steps_per_second: float = 0.0
    # Evaluation includes writing its scores and the best model. Neither of the two includes starting up.
    training_seconds: float = 0.0
    evaluation_seconds: float = 0.0
    best_mean_reward: float | None = None
    last_mean_reward: float | None = None  # Of the latest evaluation.
    training_mean_reward: float | None = None  # Of the latest 100 training episodes.
    start_time: str = field(default_factory=now)
    end_time: str | None = None
    error: str | None = None
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    versions: dict[str, str] = field(default_factory=_installed_versions)
    git_commit: str | None = None
    git_dirty: bool | None = None  # Whether a file that git tracks differed from that commit.
    # The hash of each of the user's own files: see `source.py`. Release 0.1 recorded none.
    source: dict[str, str] | None = None
    # The folder of the run that `--like` named.
    like: str | None = None
    # The folder of the model that `-i` started from.
    parent_run: str | None = None
    # Where the run was as it wrote this, and that folder's inode, which a move keeps and a copy does not.
    folder: str | None = None
    folder_inode: int | None = None
    tensorboard: str | None = None
    wandb_id: str | None = None
    # One entry for each time that the run was resumed.
    resumes: list[dict[str, Any]] = field(default_factory=list)
    # The hyperparameters that were set on purpose, and not by a table.
    overridden: list[str] = field(default_factory=list)
    # What tells a job from the others of its command, where `settings` may not: see `experiments/earlier_runs.py`.
    requested: dict[str, Any] = field(default_factory=dict)
    # The run's spec, as `export_spec` writes it.
    settings: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "RunRecord":
        """Read the record at `path`. Whatever is wrong with it is raised as an `InputError`."""
        with blame(str(path)):
            stored = read_stored_record(path)
            stored_format = int(stored["format"])
        check_format(path, stored_format, FORMAT)
        with blame(str(path)):
            return cls.from_stored(stored)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "RunRecord":
        """Make a record from the JSON data of a file. Keys that this release does not know are dropped."""
        # The defaults of these fields would describe the reader's process, and some are slow to look up.
        values: dict[str, Any] = {"start_time": "", "host": "", "pid": 0, "versions": {}}
        values |= {item.name: stored[item.name] for item in fields(cls) if item.name in stored}
        record = cls(**values)
        # Release 0.1 saved `auto` as it was given. What it stands for may have changed since.
        if record.settings.get("core") == "auto":
            record.settings = record.settings | {"core": record.core}
            record.requested = {"core": "auto"}
        if "vec_env" not in stored:  # Release 0.1 had no `auto` for it, so the setting was what it used.
            record.vec_env = record.settings.get("vec_env", "dummy")
        return record

    def has_finished(self, budget: int) -> bool:
        """Tell whether the run has finished, with a budget of at least `budget` steps."""
        return self.status == "finished" and budget <= self.total_timesteps

    def write(self, path: Path) -> None:
        write_stored_record(path, asdict(self))


def read_stored_record(path: Path) -> dict[str, Any]:
    """Return the JSON data of a `run.json` as it is, of whatever format."""
    stored = dict(json.loads(path.read_bytes()))
    # These three are what people edit by hand.
    tags = stored.get("tags", [])
    if not isinstance(tags, list) or not all(isinstance(tag, str) for tag in tags):
        raise ValueError("tags: expected a list of texts")
    for key in ("name", "note"):
        if not isinstance(stored.get(key), str | None):
            raise ValueError(f"{key}: expected text")
    return stored


def write_stored_record(path: Path, stored: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(stored, indent=2, ensure_ascii=False) + "\n")
