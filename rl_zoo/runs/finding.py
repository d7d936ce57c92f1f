"""Finds the runs under a folder, the run to resume, and the model that a command's flags choose."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.errors import InputError, nearest
from rl_zoo.runs.files import numbered_folders
from rl_zoo.runs.folder import RunFolder, folder_name
from rl_zoo.runs.run_names import parse_run_name
from rl_zoo.runs.study_folder import STUDIES, ZOO3_TRIAL_STEM

PUBLISHED_FOLDER = "rl-trained-agents"
REPLACED_MARK = ".replaced-"  # `load_from_hub --force` adds this, and the time, to the name of a run that it replaces.

_DEFAULT_FOLDERS = (RunSpec.log_folder, PUBLISHED_FOLDER)

# The two values of `--exp-id` that are not a run's number, as in RL Zoo.
_LATEST_RUN = 0
_UNNUMBERED_RUN = -1  # The agent lies in the algorithm's folder itself.

_NUMBERS_SHOWN_AT_EACH_END = 10


class NoAgentError(InputError):
    """There is no saved agent at all for an algorithm and an env, though the Hub may have one."""


def find_runs(root: Path) -> list[RunFolder]:
    """Find our runs and RL Zoo's at any depth under `root`, but not the trials of a study."""
    runs = []
    for path, subfolders, files in os.walk(root):
        run = _as_run(Path(path), subfolders, files)
        # `os.walk` goes on into whatever is left in `subfolders`.
        if run is None:
            subfolders[:] = filter(_may_hold_runs, subfolders)
        else:
            runs.append(run)
            subfolders.clear()
    return sorted(runs, key=_natural_order)


def _as_run(path: Path, subfolders: Sequence[str], files: Sequence[str]) -> RunFolder | None:
    """Return the run at `path`, if what it holds makes it one. RL Zoo's runs have no `run.json`."""
    name = parse_run_name(path.name)
    if name is not None and name.env_name in subfolders:  # The settings are in a subfolder named after the env.
        return RunFolder(path, name.env_name)
    if "run.json" in files:
        return RunFolder.at(path)
    if name is not None and name.env_name != ZOO3_TRIAL_STEM and any(map(_is_model_or_scores, files)):
        return RunFolder.at(path)
    return None


def _is_model_or_scores(file_name: str) -> bool:
    return file_name.endswith((".zip", "monitor.csv")) or file_name == "evaluations.npz"


def _may_hold_runs(name: str) -> bool:
    """Rule out studies, hidden folders, and runs that a download has set aside."""
    return name != STUDIES and not name.startswith(".") and REPLACED_MARK not in name


def _natural_order(run: RunFolder) -> list[str]:
    """Return a sort key by which `Env_9` comes before `Env_10`."""
    return [piece.zfill(9) for piece in re.split(r"(\d+)", str(run.path))]


def find_run_to_resume(path: str | None, log_folder: str, algo: str, env_id: str) -> RunFolder:
    """Return our run at `path`, or without a path, our latest run of `algo` on `env_id`."""
    if path:
        run = RunFolder.at(Path(path).expanduser())
        if not run.record.is_file():
            raise InputError(f"{path} is not a run folder of rl_zoo; -i starts a new run from a model")
        return run

    algo_folder = Path(log_folder).expanduser() / algo
    for _, run_path in reversed(numbered_folders(algo_folder, folder_name(env_id))):
        run = RunFolder.at(run_path)
        if run.record.is_file():
            return run
    if RunFolder.at(algo_folder.parent).record.is_file():
        raise InputError(f"-f names a run, and not the folder above the runs; use --resume {log_folder}")
    raise InputError(f"no run of {env_id} in {algo_folder}; give its folder, or its --algo, --env and -f")


def find_model(spec: PlaySpec) -> Path:
    """Return the model file that `spec` names: by its path, by its run's folder, or by algorithm and env."""
    path = Path(spec.path).expanduser() if spec.path else _agent_named_by_folder_flag(spec)
    if path is None:
        return _choose_model(_find_run(spec), spec)
    if path.is_dir():
        return _choose_model(RunFolder.at(path), spec)
    with_suffix = Path(f"{path}.zip")
    if not path.exists() and with_suffix.is_file():  # SB3's `save` and `load` add the suffix too.
        path = with_suffix
    if not path.is_file():
        raise InputError(f"{path}: no such run folder or model file")
    if spec.load_best or _wants_checkpoint(spec):
        raise InputError(f"{path} is one model; give its run folder to choose the best model or a checkpoint")
    return path


def _find_run(spec: PlaySpec) -> RunFolder:
    """Return the run that `--exp-id` chooses among those that hold a model."""
    env_name = folder_name(spec.env)
    algo_folders = _algo_folders(spec)

    other_numbers = []
    for algo_folder in algo_folders:
        if spec.exp_id == _UNNUMBERED_RUN:
            candidates = [(_UNNUMBERED_RUN, algo_folder)]
        else:
            candidates = numbered_folders(algo_folder, env_name)
        for number, path in reversed(candidates):
            run = RunFolder(path, env_name)
            if run.newest_model() is None:
                continue
            if spec.exp_id in (_LATEST_RUN, number):
                return run
            other_numbers.append(number)

    where = " or ".join(map(str, algo_folders))
    if other_numbers:
        runs = _list_numbers(other_numbers)
        raise InputError(f"no model in run {spec.exp_id} of {spec.env} in {where}; there are runs {runs}")
    raise NoAgentError(f"no saved agent for {spec.env} in {where}; {_advice_for_no_agent(spec, algo_folders)}")


def _agent_named_by_folder_flag(spec: PlaySpec) -> Path | None:
    """Return `-f` if it is itself a model file or a run folder. It then means the same as RUN."""
    if not spec.folder:
        return None
    path = Path(spec.folder).expanduser()
    if path.is_file():
        return path
    if (path / spec.algo).is_dir() or not _is_run_with_a_model(path):
        return None
    env_name = RunFolder.at(path).env_name
    if spec.env != PlaySpec.env and folder_name(spec.env) != env_name:
        raise InputError(f"-f: {path} is a run of {env_name}, not of {spec.env}")
    name = parse_run_name(path.resolve().name)
    if name is not None and spec.exp_id not in (_LATEST_RUN, _UNNUMBERED_RUN, name.number):
        raise InputError(f"-f: {path} is run {name.number}, not run {spec.exp_id}")
    return path


def _is_run_with_a_model(path: Path) -> bool:
    """A model alone does not make a run: a log folder may have a stray one, as may an algorithm's folder."""
    run = RunFolder.at(path)
    is_run = run.is_repo or run.record.is_file() or parse_run_name(path.resolve().name) is not None
    return is_run and run.newest_model() is not None


def _algo_folders(spec: PlaySpec) -> list[Path]:
    """Return the folders whose runs to choose from. `-f` is normally their parent, but may be such a folder itself."""
    if not spec.folder:
        return [Path(root, spec.algo) for root in _DEFAULT_FOLDERS]
    folder = Path(spec.folder).expanduser()
    if (folder / spec.algo).is_dir() or not folder.is_dir():
        return [folder / spec.algo]
    # The default algorithm may stand for no choice at all, as in `enjoy -f logs/sac --env Pendulum-v1`.
    may_be_meant = spec.algo in (folder.resolve().name, PlaySpec.algo)
    if may_be_meant and any(_is_run_with_a_model(path) for path in folder.glob("*_*/")):
        return [folder]
    return [folder / spec.algo]


def _advice_for_no_agent(spec: PlaySpec, algo_folders: Sequence[Path]) -> str:
    """Say what the user may have meant: another algorithm, another env, or else an agent from the Hub."""
    env_name = folder_name(spec.env)
    other_algos = set()
    for algo_folder in algo_folders:
        for sibling in algo_folder.parent.glob("*/"):
            runs = [RunFolder(path, env_name) for _, path in numbered_folders(sibling, env_name)]
            if sibling != algo_folder and any(run.newest_model() for run in runs):
                other_algos.add(sibling.name)
    if other_algos:
        return f"choose with --algo among {', '.join(sorted(other_algos))}"

    trained_envs = set()
    for algo_folder in algo_folders:
        names = (parse_run_name(path.name) for path in algo_folder.glob("*_*"))
        trained_envs |= {name.env_name for name in names if name is not None}
    similar_env = nearest(env_name, trained_envs - {env_name})
    if similar_env:
        return f"there are runs of {similar_env}"
    if trained_envs and spec.folder and algo_folders == [Path(spec.folder).expanduser()]:
        return f"choose with --env among {', '.join(sorted(trained_envs))}"

    flags = shlex.join(["--algo", spec.algo, "--env", spec.env, "-f", str(algo_folders[0].parent)])
    return f"to fetch one: python -m rl_zoo.load_from_hub {flags} -orga sb3"


def _wants_checkpoint(spec: PlaySpec) -> bool:
    return spec.load_last_checkpoint or spec.load_checkpoint is not None


def _choose_model(run: RunFolder, spec: PlaySpec) -> Path:
    """Return the best model of `run`, a checkpoint, or by default its newest model."""
    if spec.load_best:
        if not run.best_model.is_file():
            raise InputError(f"{run.path} has no {run.best_model.name}; only a run that was evaluated has one")
        return run.best_model
    if _wants_checkpoint(spec):
        return _choose_checkpoint(run, spec.load_checkpoint)
    newest = run.newest_model()
    if newest is None:
        raise InputError(f"{run.path} holds no model; give a run's folder or a .zip, or search a folder with -f")
    return newest


def _choose_checkpoint(run: RunFolder, steps: int | None) -> Path:
    """Return the checkpoint at `steps`, or with None the last one."""
    saved_steps = run.checkpoint_steps()
    if not saved_steps:
        raise InputError(f"{run.path} has no checkpoints; train with --save-freq to get them")
    if steps is None:
        return run.checkpoint(saved_steps[-1])
    if steps not in saved_steps:
        raise InputError(f"{run.path} has no checkpoint at {steps} steps; it has {_list_numbers(saved_steps)}")
    return run.checkpoint(steps)


def _list_numbers(numbers: Sequence[int]) -> str:
    """Join the numbers in order, without the middle of a long list."""
    words = [str(number) for number in sorted(numbers)]
    if len(words) > 2 * _NUMBERS_SHOWN_AT_EACH_END:
        words[_NUMBERS_SHOWN_AT_EACH_END:-_NUMBERS_SHOWN_AT_EACH_END] = ["..."]
    return ", ".join(words)
