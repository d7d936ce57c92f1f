"""Finds the model that a command's flags choose. `finding.py` has the layout of the folders."""

import glob
import shlex
from collections.abc import Sequence
from pathlib import Path

from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.errors import InputError, nearest
from rl_zoo.runs.files import numbered_folders
from rl_zoo.runs.folder import CLEANRL_SUFFIX, RunFolder, folder_name
from rl_zoo.runs.run_names import parse_run_name

PUBLISHED_FOLDER = "rl-trained-agents"  # The log folder of the agents that RL Zoo has published.
_DEFAULT_LOG_FOLDERS = (RunSpec.log_folder, PUBLISHED_FOLDER)

# The two values of `--exp-id` that are not a run's number, as in RL Zoo.
_LATEST_RUN = 0
_UNNUMBERED_RUN = -1  # The model is in the algorithm's folder itself, as in logs/ppo/CartPole-v1.zip.

_NUMBERS_SHOWN_AT_EACH_END = 10  # When an error lists the runs or the checkpoints that there are.


class NoAgentError(InputError):
    """There is no saved agent at all for an algorithm and an env, though the Hub may have one."""


def find_model(spec: PlaySpec) -> Path:
    """Return the model file that `spec` names: by its path, by its run's folder, or by algorithm and env."""
    if spec.path:
        return _model_at(Path(spec.path).expanduser(), spec)
    path = _run_or_model_given_as_folder(spec)
    if path is not None:
        return _model_at(path, spec)
    return _choose_model(_find_run(spec), spec)


def _model_at(path: Path, spec: PlaySpec) -> Path:
    """Return `path` if it is a model file, or the model that `spec` chooses if it is a run."""
    cleanrl_models = _cleanrl_models_in(path)
    if len(cleanrl_models) > 1:
        raise InputError(f"{path} holds several models; name one of {', '.join(file.name for file in cleanrl_models)}")
    if cleanrl_models:
        path = cleanrl_models[0]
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


def _cleanrl_models_in(path: Path) -> list[Path]:
    """The models in one of CleanRL's runs or repos. A folder with a model in SB3's form is neither."""
    if not path.is_dir() or RunFolder.at(path).newest_model() is not None:
        return []
    return sorted(path.glob(f"*{CLEANRL_SUFFIX}"))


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


def _run_or_model_given_as_folder(spec: PlaySpec) -> Path | None:
    """Return the path after `-f` if it is a run or a model file, and None if it is a folder of runs."""
    if not spec.folder:
        return None
    path = Path(spec.folder).expanduser()
    if path.is_file():
        return path
    is_log_folder = (path / spec.algo).is_dir()
    if not is_log_folder and _cleanrl_models_in(path):
        return path
    if is_log_folder or not _is_run_with_a_model(path):
        return None

    # The other flags must not ask for a different run. The default env does not count as asking.
    env_name = RunFolder.at(path).env_name
    if spec.env != PlaySpec.env and folder_name(spec.env) != env_name:
        raise InputError(f"-f: {path} is a run of {env_name}, not of {spec.env}")
    name = parse_run_name(path.resolve().name)
    if name is not None and spec.exp_id not in (_LATEST_RUN, _UNNUMBERED_RUN, name.number):
        raise InputError(f"-f: {path} is run {name.number}, not run {spec.exp_id}")
    return path


def _is_run_with_a_model(path: Path) -> bool:
    """Whether `path` is a run that can be played. A model alone does not show that, since any folder may hold one."""
    run = RunFolder.at(path)
    is_run = run.is_repo or run.record.is_file() or parse_run_name(path.resolve().name) is not None
    return is_run and run.newest_model() is not None


def _algo_folders(spec: PlaySpec) -> list[Path]:
    """Return where to look for runs. That is logs/ppo for both `-f logs --algo ppo` and `-f logs/ppo`."""
    if not spec.folder:
        return [Path(root, spec.algo) for root in _DEFAULT_LOG_FOLDERS]
    folder = Path(spec.folder).expanduser()
    if (folder / spec.algo).is_dir() or not folder.is_dir():
        return [folder / spec.algo]
    # `enjoy -f logs/sac` leaves `--algo` at its default, so the default agrees with a folder of any name.
    agrees_with_algo = spec.algo in (folder.resolve().name, PlaySpec.algo)
    if agrees_with_algo and any(_is_run_with_a_model(path) for path in folder.glob("*_*/")):
        return [folder]
    return [folder / spec.algo]


def _advice_for_no_agent(spec: PlaySpec, algo_folders: Sequence[Path]) -> str:
    """Say what the user may have meant: another algorithm, another env, or else an agent from the Hub."""
    env_name = folder_name(spec.env)
    other_algos = _other_algos_with_a_model(algo_folders, env_name)
    if other_algos:
        return f"choose with --algo among {', '.join(sorted(other_algos))}"

    trained_envs = _envs_with_runs(algo_folders)
    similar_env = nearest(env_name, trained_envs - {env_name})
    if similar_env:
        return f"there are runs of {similar_env}"
    user_gave_algo_folder = spec.folder is not None and algo_folders == [Path(spec.folder).expanduser()]
    if trained_envs and user_gave_algo_folder:
        return f"choose with --env among {', '.join(sorted(trained_envs))}"

    flags = shlex.join(["--algo", spec.algo, "--env", spec.env, "-f", str(algo_folders[0].parent)])
    return f"to fetch one: python -m rl_zoo.load_from_hub {flags} -orga sb3"


def _other_algos_with_a_model(algo_folders: Sequence[Path], env_name: str) -> set[str]:
    """Return the names of the folders beside `algo_folders` in which a run of the env has a model."""
    algos = set()
    for algo_folder in algo_folders:
        for path in algo_folder.parent.glob(f"*/{glob.escape(env_name)}_*/"):
            if path.parent != algo_folder and RunFolder(path, env_name).newest_model() is not None:
                algos.add(path.parent.name)
    return algos


def _envs_with_runs(algo_folders: Sequence[Path]) -> set[str]:
    """Return the ENV of every run `ENV_N` in `algo_folders`."""
    env_names = set()
    for algo_folder in algo_folders:
        for path in algo_folder.glob("*_*"):
            run_name = parse_run_name(path.name)
            if run_name is not None:
                env_names.add(run_name.env_name)
    return env_names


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
    """Return the checkpoint at `steps`, or the last one if `steps` is None."""
    saved_steps = run.checkpoint_steps()
    if not saved_steps:
        raise InputError(f"{run.path} has no checkpoints; train with --save-freq to get them")
    if steps is None:
        return run.checkpoint(saved_steps[-1])
    if steps not in saved_steps:
        raise InputError(f"{run.path} has no checkpoint at {steps} steps; it has {_list_numbers(saved_steps)}")
    return run.checkpoint(steps)


def _list_numbers(numbers: Sequence[int]) -> str:
    """Write the numbers in order, as in "1, 2, 3". The middle of a long list becomes "..."."""
    words = [str(number) for number in sorted(numbers)]
    if len(words) > 2 * _NUMBERS_SHOWN_AT_EACH_END:
        words[_NUMBERS_SHOWN_AT_EACH_END:-_NUMBERS_SHOWN_AT_EACH_END] = ["..."]
    return ", ".join(words)
