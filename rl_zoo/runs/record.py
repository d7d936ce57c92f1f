"""`run.json`: what a run is and how far it has come."""

import json
import os
import platform
import socket
import subprocess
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

Status = Literal["running", "finished", "interrupted", "failed"]

_LIBRARIES = ("torch", "numpy", "gymnasium", "stable_baselines3", "sb3_contrib", "ale_py", "mujoco", "box2d")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "rl_zoo": __version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _git_commit() -> str | None:
    """Of the working directory, which is where a user's envs and configs live."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            ["git", "rev-parse", "HEAD"], capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()
    return None


@dataclass(kw_only=True)
class RunRecord:
    format: int = FORMAT
    status: Status = "running"
    algo: str
    env: str
    seed: int
    name: str | None = None
    core: str
    device: str
    num_threads: int
    ranks: int = 1
    atari: dict[str, Any] | None = None
    timesteps: int = 0
    total_timesteps: int
    steps_per_second: float = 0.0
    best_mean_reward: float | None = None
    start_time: str = field(default_factory=now)
    end_time: str | None = None
    error: str | None = None
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    versions: dict[str, str] = field(default_factory=_versions)
    git_commit: str | None = field(default_factory=_git_commit)
    parent_run: str | None = None
    tensorboard: str | None = None
    wandb_id: str | None = None
    resumes: list[dict[str, Any]] = field(default_factory=list)
    overridden: list[str] = field(default_factory=list)
    settings: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "RunRecord":
        with blame(str(path)):
            data = json.loads(path.read_bytes())
            version = int(data["format"])
        check_format(path, version, FORMAT)
        with blame(str(path)):
            record = cls(**{item.name: data[item.name] for item in fields(cls) if item.name in data})
            # Release 0.1 saved `auto` as it was given. What it stands for may have changed since.
            if record.settings.get("core") == "auto":
                record.settings["core"] = record.core
            return record

    def has_finished(self, budget: int) -> bool:
        return self.status == "finished" and budget <= self.total_timesteps

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n")
