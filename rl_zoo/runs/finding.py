"""Finds the runs and the studies under a folder, and the run to resume.

The folders are laid out as in RL Baselines3 Zoo ("RL Zoo"), and our code calls them by these names:

    logs/                        the log folder, which `-f` names
      ppo/                       an algorithm's folder, which `--algo` names
        CartPole-v1_3/           a run: `--env`, and then its number, which is `--exp-id`
          CartPole-v1.zip        the final model, beside best_model.zip and the checkpoints
          CartPole-v1/           the run's settings, in RL Zoo's form
          run.json               our record of the run, which RL Zoo's runs lack
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rl_zoo.errors import InputError
from rl_zoo.runs.files import numbered_folders
from rl_zoo.runs.folder import RunFolder, folder_name
from rl_zoo.runs.run_names import parse_run_name
from rl_zoo.runs.study_folder import STUDIES, ZOO3_TRIAL_STEM, StudyFolder

REPLACED_MARK = ".replaced-"  # `load_from_hub --force` adds this, and the time, to the name of a run that it replaces.


def find_runs(root: Path) -> list[RunFolder]:
    """Find our runs and RL Zoo's at any depth under `root`, but not the trials of a study."""
    runs = []
    for path, subfolders, files in os.walk(root):
        run = _as_run(Path(path), subfolders, files)
        # `os.walk` enters only the folders that are left in this list, so it has to be changed in place.
        if run is None:
            subfolders[:] = filter(_may_hold_runs, subfolders)
        else:
            runs.append(run)
            subfolders.clear()
    return sorted(runs, key=_natural_order)


def is_run(path: Path) -> bool:
    """Whether `path` is the folder of a run, ours or RL Zoo's."""
    for _, subfolders, files in os.walk(path):
        return _as_run(path.absolute(), subfolders, files) is not None or RunFolder.at(path).config.is_file()
    return False


def find_studies(root: Path) -> list[StudyFolder]:
    """Find the folders of studies at any depth under `root`, which may be one itself."""
    studies = []
    for path, subfolders, files in os.walk(root):
        if Path(path).absolute().parent.name == STUDIES and {"trials.csv", "trials", "lock"} & {*files, *subfolders}:
            studies.append(StudyFolder(Path(path), runs=Path(path)))
            subfolders.clear()
        elif "run.json" in files:
            subfolders.clear()
        else:
            subfolders[:] = [name for name in subfolders if name == STUDIES or _may_hold_runs(name)]
    return sorted(studies, key=lambda study: study.path)


def matching_names(query: str, names: set[str]) -> set[str]:
    """Find the names that `query` stands for, ignoring case, by the strictest rule that finds any.

    So `MountainCar` finds MountainCar-v0, and finds MountainCarContinuous-v0 only if that is not there.
    """
    query = folder_name(query).lower()
    exactly = re.escape(query)
    patterns = [exactly, rf"{exactly}-v\d+"]
    if "-v" not in query:
        patterns.append(rf".*{exactly}.*-v\d+")  # RL Baselines3 Zoo takes any part of an id.
        patterns.append(rf".*-{exactly}")  # The class of `module:Class`.
        patterns.append(rf"(?=.*-).*{exactly}.*")  # Any part of that. No algorithm's name has a hyphen.
    for pattern in patterns:
        matches = {name for name in names if re.fullmatch(pattern, folder_name(name).lower())}
        if matches:
            return matches
    return set()


def _as_run(path: Path, subfolders: Sequence[str], files: Sequence[str]) -> RunFolder | None:
    """Return the folder at `path` as a run, or None if it is not one."""
    name = parse_run_name(path.name)
    if name is not None and name.env_name in subfolders:  # As in CartPole-v1_3/CartPole-v1/.
        return RunFolder(path, name.env_name)
    if "run.json" in files:
        return RunFolder.at(path)
    # Without either, it takes a run's name and a run's files. The `trial_N` folders of a study have both, though.
    if name is not None and name.env_name != ZOO3_TRIAL_STEM and any(map(_is_model_or_scores, files)):
        return RunFolder.at(path)
    return None


def _is_model_or_scores(file_name: str) -> bool:
    return file_name.endswith((".zip", "monitor.csv")) or file_name == "evaluations.npz"


def _may_hold_runs(name: str) -> bool:
    """Whether to search a folder of this name. Studies, hidden folders and replaced runs are skipped."""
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
