"""The layout of a study's folder, `LOG_FOLDER/ALGO/studies/NAME`."""

from dataclasses import dataclass
from pathlib import Path

from rl_zoo.errors import InputError
from rl_zoo.runs.folder import folder_name

STUDIES = "studies"


@dataclass(frozen=True)
class StudyFolder:
    """The paths of a study's files. Its runs go under `runs`, which is `path` unless the user chose another place."""

    path: Path
    runs: Path

    @classmethod
    def of(cls, log_folder: str, algo: str, study_name: str, runs_root: str | None = None) -> "StudyFolder":
        """Return the folder of the study `study_name`. `runs_root` is the value of `--optimization-log-path`."""
        name = folder_name(study_name)
        if not name.strip("."):
            raise InputError(f"--study-name: {name!r} cannot name a folder")
        path = Path(log_folder).expanduser() / algo / STUDIES / name
        if runs_root:
            return cls(path, runs=Path(runs_root).expanduser() / STUDIES / name)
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

    def plot(self, name: str) -> Path:
        return self.path / f"{name}.png"

    def trial(self, number: int) -> Path:
        """Return the log folder of a trial's runs in the search."""
        return self.runs / "trials" / str(number)

    def confirmation(self, number: int) -> Path:
        """Return the log folder of a trial's runs on fresh seeds."""
        return self.runs / "confirmations" / str(number)
