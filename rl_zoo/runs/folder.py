"""The layout of a run folder, and finding a model in one."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.errors import InputError, nearest
from rl_zoo.runs.files import claim_folder, numbered_folders, write_text, writing
from rl_zoo.runs.record import RunRecord

_DEFAULT_FOLDERS = (RunSpec.log_folder, "rl-trained-agents")
_BEST = "best_model.zip"
_CHECKPOINT = re.compile(r"rl_model_(\d+)_steps\.zip")
_STATE = re.compile(r"state_(\d+)\.zip")


def folder_name(env_id: str) -> str:
    return re.sub(r"[/:]", "-", env_id)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    env_name: str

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
        names = [config.parent.name for config in sorted(path.glob("*/config.yml"))]
        names += [file.stem for file in sorted(path.glob("*.zip")) if re.search(r"-v\d+$", file.stem)]
        return cls(path, names[0] if names else path.name.rpartition("_")[0])

    @property
    def final_model(self) -> Path:
        return self.path / f"{self.env_name}.zip"

    @property
    def best_model(self) -> Path:
        return self.path / _BEST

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
        return self.path / self.env_name / "vecnormalize.pkl"

    @property
    def lock(self) -> Path:
        return self.path / "resume" / "lock"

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
        """What RL Zoo's tools read. They take a key's presence to mean that it is set."""
        folder = self.path / self.env_name
        with writing(folder):
            folder.mkdir(exist_ok=True)
        entry = {key: value for key, value in exported["hp"].items() if value not in (None, [], {})}
        flags = {key: value for key, value in exported.items() if key not in ("hp", "live")}
        # RL Zoo lets `env_kwargs` here replace the entry's, which already holds those of the flag.
        flags |= {"n_timesteps": entry["n_timesteps"], "env_kwargs": None}
        write_text(folder / "config.yml", yaml.safe_dump(entry, allow_unicode=True))
        write_text(folder / "args.yml", yaml.safe_dump(flags, allow_unicode=True))
        if not (folder / "command.txt").exists():
            write_text(folder / "command.txt", command + "\n")


def _steps(folder: Path, pattern: re.Pattern[str]) -> list[int]:
    matches = (pattern.fullmatch(file.name) for file in folder.glob("*.zip"))
    return sorted(int(match[1]) for match in matches if match)


def find_run_to_resume(path: str | None, log_folder: str, algo: str, env_id: str) -> RunFolder:
    """`path`, or else the latest run."""
    parent = Path(log_folder).expanduser() / algo
    paths = [Path(path).expanduser()] if path else [run for _, run in numbered_folders(parent, folder_name(env_id))]
    for folder in map(RunFolder.at, reversed(paths)):
        if folder.record.is_file():
            return folder
    if path:
        raise InputError(f"{path} is not a run folder of rl_zoo; -i starts a new run from a model")
    raise InputError(f"no run of {env_id} in {parent}; give its folder, or its --algo, --env and -f")


def find_model(choice: PlaySpec) -> Path:
    path = Path(choice.path).expanduser() if choice.path else None
    if path is None:
        return _choose_model(_find_run(choice), choice)
    if path.is_dir():
        return _choose_model(RunFolder.at(path), choice)
    if not path.is_file():
        raise InputError(f"{path}: no such run folder or model file")
    if choice.load_best or choice.load_last_checkpoint or choice.load_checkpoint is not None:
        raise InputError(f"{path} is one model; give its run folder to choose the best model or a checkpoint")
    return path


def _find_run(choice: PlaySpec) -> RunFolder:
    name = folder_name(choice.env)
    parents = [
        Path(root).expanduser() / choice.algo for root in ([choice.folder] if choice.folder else _DEFAULT_FOLDERS)
    ]
    numbers: list[int] = []
    for parent in parents:
        for number, path in reversed([(-1, parent)] if choice.exp_id == -1 else numbered_folders(parent, name)):
            run = RunFolder(path, name)
            if run.newest_model():
                if choice.exp_id in (0, number):
                    return run
                numbers.append(number)
    where = " or ".join(map(str, parents))
    if numbers:
        raise InputError(
            f"no model in run {choice.exp_id} of {choice.env} in {where}; there are runs {_listed(numbers)}"
        )
    match = nearest(name, {stem for parent in parents for stem in _env_names(parent)} - {name})
    raise InputError(f"no saved agent for {choice.env} in {where}" + (f"; there are runs of {match}" if match else ""))


def _env_names(parent: Path) -> set[str]:
    matches = (re.fullmatch(r"(.+?)_\d+(_[0-9a-f-]{36})?", path.name) for path in parent.glob("*_*"))
    return {match[1] for match in matches if match}


def _choose_model(run: RunFolder, choice: PlaySpec) -> Path:
    steps = run.checkpoint_steps()
    if choice.load_best:
        if not run.best_model.is_file():
            raise InputError(f"{run.path} has no {_BEST}; only a run that was evaluated has one")
        return run.best_model
    if choice.load_last_checkpoint or choice.load_checkpoint is not None:
        if not steps:
            raise InputError(f"{run.path} has no checkpoints; train with --save-freq to get them")
        wanted = steps[-1] if choice.load_checkpoint is None else choice.load_checkpoint
        if wanted not in steps:
            raise InputError(f"{run.path} has no checkpoint at {wanted} steps; it has {_listed(steps)}")
        return run.checkpoint(wanted)
    if newest := run.newest_model():
        return newest
    raise InputError(f"{run.path} holds no model")


def _listed(numbers: list[int]) -> str:
    words = [str(number) for number in sorted(numbers)]
    return ", ".join(words if len(words) <= 20 else [*words[:10], "...", *words[-10:]])
