"""The layout of a run folder."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rl_zoo.config.export import without_unset
from rl_zoo.config.spec import RunSpec
from rl_zoo.errors import InputError
from rl_zoo.runs import repo
from rl_zoo.runs.files import claim_folder, write_text, writing
from rl_zoo.runs.record import RunRecord

STUDIES = "studies"

_CHECKPOINT = re.compile(r"rl_model_(\d+)_steps\.zip")
_STATE = re.compile(r"state_(\d+)\.zip")


def folder_name(env_id: str) -> str:
    return re.sub(r"[/:]", "-", env_id)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    env_name: str
    is_repo: bool = False  # A clone of a Hub repo, which keeps its settings beside the model.

    @classmethod
    def claim(cls, spec: RunSpec) -> "RunFolder":
        name = folder_name(spec.env)
        return cls(claim_folder(Path(spec.log_folder).expanduser() / spec.algo, name, spec.uuid), name)

    @classmethod
    def of(cls, path: Path, env_id: str) -> "RunFolder":
        return cls(path, folder_name(env_id))

    @classmethod
    def at(cls, path: Path) -> "RunFolder":
        """A run folder of unknown env, which may have been renamed."""
        if (path / repo.CONFIG).is_file():
            models = sorted(file.stem for file in path.glob("*-*.zip"))
            return cls(path, models[0].partition("-")[2] if models else "", is_repo=True)
        names = [config.parent.name for config in sorted(path.glob("*/config.yml"))]
        names += [file.stem for file in sorted(path.glob("*.zip")) if re.search(r"-v\d+$", file.stem)]
        return cls(path, names[0] if names else path.name.rpartition("_")[0])

    @classmethod
    def holding(cls, model: Path) -> "RunFolder":
        """Without numbered folders, one folder holds the agents of several envs."""
        own = cls(model.parent, model.stem)
        return own if own.config.is_file() else cls.at(model.parent)

    @property
    def algo(self) -> str:
        """As far as the names tell."""
        if self.is_repo:
            return next((file.name.partition("-")[0] for file in sorted(self.path.glob("*-*.zip"))), "")
        path = self.path.absolute()
        return path.parent.name if path.name.startswith(f"{self.env_name}_") else path.name

    @property
    def final_model(self) -> Path:
        return self.path / f"{f'{self.algo}-' if self.is_repo else ''}{self.env_name}.zip"

    @property
    def config(self) -> Path:
        return self.path / ("" if self.is_repo else self.env_name) / repo.CONFIG

    @property
    def flags(self) -> Path:
        return self.config.with_name(repo.FLAGS)

    @property
    def download_mark(self) -> Path:
        return self.config.with_name("downloaded.json")

    @property
    def is_download(self) -> bool:
        return self.is_repo or self.download_mark.exists()

    @property
    def videos(self) -> Path:
        return self.path / "videos"

    @property
    def best_model(self) -> Path:
        return self.path / "best_model.zip"

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def evaluations(self) -> Path:
        return self.path / "evaluations.npz"

    @property
    def replay_buffer(self) -> Path:
        return self.path / "replay_buffer.pkl"

    @property
    def normalizer(self) -> Path:
        return self.config.with_name(repo.NORMALIZER if self.is_repo else "vecnormalize.pkl")

    @property
    def lock(self) -> Path:
        return self.path / "resume" / "lock"

    def monitor_files(self) -> list[Path]:
        return sorted(self.path.glob("*monitor.csv"))

    def state(self, steps: int) -> Path:
        return self.lock.with_name(f"state_{steps}.zip")

    def state_steps(self) -> list[int]:
        return _steps(self.lock.parent, _STATE)

    def checkpoint(self, steps: int) -> Path:
        return self.path / f"rl_model_{steps}_steps.zip"

    def checkpoint_steps(self) -> list[int]:
        return _steps(self.path, _CHECKPOINT)

    def newest_model(self) -> Path | None:
        """The final model, or what a run that is unfinished or was killed has instead."""
        candidates = [self.final_model, *map(self.checkpoint, self.checkpoint_steps()[-1:])]
        candidates = [path for path in candidates if path.is_file()]
        with suppress(InputError):
            if RunRecord.read(self.record).status == "running":  # Its "final" model is that of an earlier stop.
                candidates.sort(key=lambda path: path.stat().st_mtime, reverse=True)
        return next((path for path in [*candidates, self.best_model] if path.is_file()), None)

    def write_settings(self, exported: Mapping[str, Any], command: str) -> None:
        with writing(self.config.parent):
            self.config.parent.mkdir(exist_ok=True)
        for path, content in zip((self.config, self.flags), zoo3_files(exported), strict=True):
            write_text(path, yaml.safe_dump(content, allow_unicode=True))
        if not (first := self.config.with_name("command.txt")).exists():
            write_text(first, command + "\n")


def zoo3_files(exported: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """`config.yml` and `args.yml`, for RL Zoo's tools. They take a key's presence to mean that it is set."""
    entry = without_unset(exported["hp"])
    flags = {key: value for key, value in exported.items() if key not in ("hp", "live")}
    # RL Zoo lets `env_kwargs` here replace the entry's, which already holds those of the flag.
    return entry, flags | {"n_timesteps": entry["n_timesteps"], "env_kwargs": None}


def checkpoint_step(model: Path) -> int | None:
    return int(match[1]) if (match := _CHECKPOINT.fullmatch(model.name)) else None


def _steps(folder: Path, pattern: re.Pattern[str]) -> list[int]:
    matches = (pattern.fullmatch(file.name) for file in folder.glob("*.zip"))
    return sorted(int(match[1]) for match in matches if match)


@dataclass(frozen=True)
class StudyFolder:
    """`runs` is where its trials' runs go."""

    path: Path
    runs: Path

    @classmethod
    def of(cls, log_folder: str, algo: str, name: str, runs: str | None = None) -> "StudyFolder":
        if not (name := folder_name(name)).strip("."):
            raise InputError(f"--study-name: {name!r} cannot name a folder")
        path = Path(log_folder).expanduser() / algo / STUDIES / name
        return cls(path, Path(runs).expanduser() / STUDIES / name if runs else path)

    @property
    def database(self) -> Path:
        return self.path / "study.db"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def best(self) -> Path:
        return self.path / "best.yml"

    @property
    def trials_table(self) -> Path:
        return self.path / "trials.csv"

    def plot(self, name: str) -> Path:
        return self.path / f"{name}.png"

    def trial(self, number: int) -> Path:
        return self.runs / "trials" / str(number)

    def confirmation(self, number: int) -> Path:
        return self.runs / "confirmations" / str(number)
