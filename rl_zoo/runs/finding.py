"""Finds runs, and the chosen model of one."""

import os
import re
import shlex
from pathlib import Path

from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.errors import InputError, nearest
from rl_zoo.runs.files import numbered_folders
from rl_zoo.runs.folder import STUDIES, RunFolder, folder_name

PUBLISHED_FOLDER = "rl-trained-agents"

_DEFAULT_FOLDERS = (RunSpec.log_folder, PUBLISHED_FOLDER)
_RUN_NAME = re.compile(r"(.+?)_(\d+)(_[0-9a-f-]{36})?")


class NoAgentError(InputError):
    pass


def find_runs(root: Path) -> list[RunFolder]:
    """Ours and RL Zoo's, at any depth, but not a study's trials."""
    runs = []
    for folder, inner, files in os.walk(root):
        path = Path(folder)
        match = _RUN_NAME.fullmatch(path.name)
        if "run.json" in files or (match and (match[1] in inner or any(map(_is_of_a_run, files)))):
            runs.append(RunFolder(path, match[1]) if match and match[1] in inner else RunFolder.at(path))
            inner.clear()
        inner[:] = [name for name in inner if name != STUDIES and name[0] != "." and ".replaced-" not in name]
    return sorted(runs, key=lambda run: [part.zfill(9) for part in re.split(r"(\d+)", str(run.path))])


def _is_of_a_run(name: str) -> bool:
    return name.endswith((".zip", "monitor.csv")) or name == "evaluations.npz"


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
    fetch = shlex.join(["--algo", choice.algo, "--env", choice.env, "-f", str(parents[0].parent)])
    advice = (
        f"there are runs of {match}" if match else f"to fetch one: python -m rl_zoo.load_from_hub {fetch} -orga sb3"
    )
    raise NoAgentError(f"no saved agent for {choice.env} in {where}; {advice}")


def _env_names(parent: Path) -> set[str]:
    matches = (_RUN_NAME.fullmatch(path.name) for path in parent.glob("*_*"))
    return {match[1] for match in matches if match}


def _choose_model(run: RunFolder, choice: PlaySpec) -> Path:
    steps = run.checkpoint_steps()
    if choice.load_best:
        if not run.best_model.is_file():
            raise InputError(f"{run.path} has no {run.best_model.name}; only a run that was evaluated has one")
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
