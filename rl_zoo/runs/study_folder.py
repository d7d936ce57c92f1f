"""The layout of a study's folder, `LOG_FOLDER/ALGO/studies/NAME`."""

import re
import shutil
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from rl_zoo.errors import InputError
from rl_zoo.runs.file_locks import LockResult, locking_folder
from rl_zoo.runs.files import atomic_write, numbered_folders, writing
from rl_zoo.runs.folder import RunFolder, folder_name

STUDIES = "studies"
ZOO3_TRIAL_STEM = "trial"  # RL Zoo logs each trial in a folder `trial_N`.


@dataclass(frozen=True)
class StudyFolder:
    """The paths of a study's files. Its runs go under `runs`, which is `path` unless the user chose another place.

    `runs_root` is that place, the value of `--optimization-log-path`.
    """

    path: Path
    runs: Path
    runs_root: Path | None = None

    @classmethod
    def of(cls, log_folder: str, algo: str, study_name: str, runs_root: str | None = None) -> "StudyFolder":
        """Return the folder of the study `study_name`. `runs_root` is the value of `--optimization-log-path`."""
        name = folder_name(study_name)
        if not name.strip("."):
            raise InputError(f"--study-name: {name!r} cannot name a folder")
        path = Path(log_folder).expanduser() / algo / STUDIES / name
        if runs_root:
            root = Path(runs_root).expanduser()
            return cls(path, runs=root / STUDIES / name, runs_root=root)
        return cls(path, runs=path)

    @property
    def database(self) -> Path:
        return self.path / "study.db"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def best_hyperparams(self) -> Path:
        return self.path / "best.yml"

    @property
    def trials_table(self) -> Path:
        return self.path / "trials.csv"

    @property
    def scale_runs(self) -> Path:
        """The log folder of the runs that give each of several envs a scale for its scores."""
        return self.path / "scales"

    def searching(self) -> AbstractContextManager[object]:
        """Mark the study as live while the block lasts. Several commands may do so at once."""
        return locking_folder(self.path, shared=True, wait=True)

    def is_being_searched(self) -> bool:
        with locking_folder(self.path) as result:
            return result is LockResult.BUSY

    def plot(self, name: str) -> Path:
        return self.path / f"{name}.png"

    def trial(self, number: int) -> Path:
        """Return the log folder of a trial's runs in the search."""
        return self.runs / "trials" / str(number)

    def confirmation(self, number: int) -> Path:
        """Return the log folder of a trial's runs on fresh seeds."""
        return self.runs / "confirmations" / str(number)

    def all_runs(self) -> list[RunFolder]:
        """Find the runs of all trials, in the search and on fresh seeds."""
        records = [*self.runs.glob("trials/*/*/*/run.json"), *self.runs.glob("confirmations/*/*/*/run.json")]
        return [RunFolder.at(record.parent) for record in sorted(records)]

    def runs_of_trial(self, number: int) -> list[RunFolder]:
        return [RunFolder.at(record.parent) for record in sorted(self.trial(number).glob("*/*/run.json"))]

    def best_trial(self) -> int | None:
        """The number of the trial that `best.yml` has, if there is such a file."""
        with suppress(OSError):
            match = re.search(rb"# Trial (\d+)\. Train it", self.best_hyperparams.read_bytes())
            return int(match[1]) if match else None
        return None

    def copy_trial_for_zoo3(self, number: int, algo: str, env_id: str) -> None:
        """Copy the scores and the best model of a trial's last run in `env_id` to where RL Zoo would write them.

        That is `trial_N` under `runs_root`. Without a `runs_root`, RL Zoo writes nothing.
        """
        if self.runs_root is None:
            return
        numbered_runs = numbered_folders(self.trial(number) / algo, folder_name(env_id))
        if not numbered_runs:  # The trial failed before its first run began.
            return
        _, last_path = numbered_runs[-1]
        run = RunFolder.of(last_path, env_id)

        destination = self.runs_root / f"{ZOO3_TRIAL_STEM}_{number}"
        with writing(destination):
            destination.mkdir(exist_ok=True)
        for source in (run.evaluations, run.best_model):
            if source.is_file():
                with source.open("rb") as original, atomic_write(destination / source.name) as copy:
                    shutil.copyfileobj(original, copy)
