"""The layout of a run folder, which is RL Zoo's with a few more files.

    LOG_FOLDER/ALGO/ENV_N/
        ENV.zip  best_model.zip  rl_model_STEPS_steps.zip     the final model, the best one, and checkpoints
        evaluations.npz  K.monitor.csv                        the scores of evaluations, and of training episodes
        ENV/config.yml  ENV/args.yml  ENV/vecnormalize.pkl    the settings, and the normaliser's statistics
        progress.csv  log.txt  source/                        ours alone: scalars, messages, and the user's code
        run.json  resume/lock  resume/state_STEPS.zip         ours alone: the record, and what resuming needs

A clone of a Hub repo is read as a run folder too. Its names are in `repo.py`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rl_zoo.config.env_ids import id_without_file
from rl_zoo.config.export import without_unset
from rl_zoo.config.spec import RunSpec
from rl_zoo.errors import InputError
from rl_zoo.runs import repo
from rl_zoo.runs.files import claim_folder, write_text, writing
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.run_names import parse_run_name

CLEANRL_SUFFIX = ".cleanrl_model"

AGENT_MEMBER = "rl_zoo/agent.json"
"""The member of a model's zip that only our own files have."""

_CHECKPOINT_NAME = re.compile(r"rl_model_(?P<steps>\d+)_steps\.zip")
_STATE_NAME = re.compile(r"state_(?P<steps>\d+)\.zip")
_ENV_VERSION = re.compile(r"-v\d+$")


def folder_name(env_id: str) -> str:
    """Return `env_id` in a form that can name a file: `ALE/Pong-v5` becomes `ALE-Pong-v5`."""
    return re.sub(r"[/:]", "-", id_without_file(env_id))


def has_env_version(name: str) -> bool:
    """Whether `name` ends as most env ids do, such as in `-v1`."""
    return _ENV_VERSION.search(name) is not None


@dataclass(frozen=True)
class RunFolder:
    """The paths of a run's files, whether or not they exist. `env_name` is the `folder_name` of its env."""

    path: Path
    env_name: str
    is_repo: bool = False  # A clone of a Hub repo, which keeps its settings beside the model.

    @classmethod
    def claim(cls, spec: RunSpec) -> "RunFolder":
        """Make the folder of a new run, with the next free number."""
        env_name = folder_name(spec.env)
        algo_folder = Path(spec.log_folder).expanduser() / spec.algo
        return cls(claim_folder(algo_folder, env_name, with_uuid=spec.uuid), env_name)

    @classmethod
    def of(cls, path: Path, env_id: str) -> "RunFolder":
        """Return the run folder at `path`, whose env is known."""
        return cls(path, folder_name(env_id))

    @classmethod
    def at(cls, path: Path) -> "RunFolder":
        """Return the run folder at `path`, whose env has to be told from the names in it."""
        if (path / repo.CONFIG).is_file():
            _, env_name = _algo_and_env_of_repo(path)
            return cls(path, env_name, is_repo=True)
        return cls(path, _guess_env_name(path))

    @classmethod
    def holding(cls, model: Path) -> "RunFolder":
        """Return the run folder that the file `model` lies in."""
        # With `--exp-id -1`, one folder holds the agents of several envs, so the model's own name goes first.
        named_by_model = cls(model.parent, model.stem)
        if named_by_model.config.is_file():
            return named_by_model
        return cls.at(model.parent)

    @property
    def algo(self) -> str:
        """The algorithm, as far as the names of files and folders tell."""
        if self.is_repo:
            algo, _ = _algo_and_env_of_repo(self.path)
            return algo
        path = self.path.absolute()
        is_numbered = path.name.startswith(f"{self.env_name}_")
        return path.parent.name if is_numbered else path.name

    @property
    def final_model(self) -> Path:
        if self.is_repo:
            return self.path / f"{self.algo}-{self.env_name}.zip"
        return self.path / f"{self.env_name}.zip"

    @property
    def best_model(self) -> Path:
        return self.path / "best_model.zip"

    @property
    def config(self) -> Path:
        """The file of hyperparameters, in RL Zoo's form."""
        return self._settings_folder / repo.CONFIG

    @property
    def flags(self) -> Path:
        """The file of the command's other options, in RL Zoo's form."""
        return self._settings_folder / repo.FLAGS

    @property
    def normalizer(self) -> Path:
        """The file of `VecNormalize`'s statistics."""
        name = repo.NORMALIZER if self.is_repo else "vecnormalize.pkl"
        return self._settings_folder / name

    @property
    def download_mark(self) -> Path:
        """The file that marks a run as fetched from the Hub."""
        return self._settings_folder / "downloaded.json"

    @property
    def is_download(self) -> bool:
        return self.is_repo or self.download_mark.exists()

    @property
    def videos(self) -> Path:
        return self.path / "videos"

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def evaluations(self) -> Path:
        return self.path / "evaluations.npz"

    @property
    def progress(self) -> Path:
        return self.path / "progress.csv"

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    @property
    def source(self) -> Path:
        """The folder with copies of the user's own modules."""
        return self.path / "source"

    @property
    def command(self) -> Path:
        """The file with the command line that started the run."""
        return self._settings_folder / "command.txt"

    @property
    def replay_buffer(self) -> Path:
        return self.path / "replay_buffer.pkl"

    @property
    def lock(self) -> Path:
        return self._resume_folder / "lock"

    @property
    def record_lock(self) -> Path:
        return self._resume_folder / "record_lock"

    @property
    def _settings_folder(self) -> Path:
        return self.path if self.is_repo else self.path / self.env_name

    @property
    def _resume_folder(self) -> Path:
        return self.path / "resume"

    def monitor_files(self) -> list[Path]:
        return sorted(self.path.glob("*monitor.csv"))

    def state(self, steps: int) -> Path:
        """Return the path of the resume state after `steps` steps."""
        return self._resume_folder / f"state_{steps}.zip"

    def state_steps(self) -> list[int]:
        """List the steps at which there is a resume state, in order."""
        return _steps_in_names(self._resume_folder, _STATE_NAME)

    def checkpoint(self, steps: int) -> Path:
        return self.path / f"rl_model_{steps}_steps.zip"

    def checkpoint_steps(self) -> list[int]:
        """List the steps at which there is a checkpoint, in order."""
        return _steps_in_names(self.path, _CHECKPOINT_NAME)

    def newest_model(self) -> Path | None:
        """Return the final model, or else the last checkpoint, or else the best model, or None if there is none."""
        last_checkpoint = [self.checkpoint(steps) for steps in self.checkpoint_steps()[-1:]]
        models = [path for path in [self.final_model, *last_checkpoint] if path.is_file()]
        if not models:
            return self.best_model if self.best_model.is_file() else None
        if self._says_it_is_running():
            # Its "final" model is that of an earlier stop, so a checkpoint may be newer.
            return max(models, key=lambda path: path.stat().st_mtime)
        return models[0]

    def write_settings(self, exported: Mapping[str, Any], command: str) -> None:
        """Write the files from which RL Zoo's tools read a run's settings, given its exported spec."""
        with writing(self._settings_folder):
            self._settings_folder.mkdir(exist_ok=True)
        hyperparams, flags = zoo3_files(exported)
        write_text(self.config, yaml.safe_dump(hyperparams, allow_unicode=True))
        write_text(self.flags, yaml.safe_dump(flags, allow_unicode=True))
        if not self.command.exists():  # A resumed run keeps the command that started it.
            write_text(self.command, command + "\n")

    def _says_it_is_running(self) -> bool:
        try:
            return RunRecord.read(self.record).status == "running"
        except InputError:
            return False


def zoo3_files(exported: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the content of `config.yml` and of `args.yml`, for RL Zoo's tools, from an exported spec."""
    # Those tools take a key's presence to mean that it is set.
    hyperparams = without_unset(exported["hp"])
    flags = {key: value for key, value in exported.items() if key not in ("hp", "live")}
    flags["n_timesteps"] = hyperparams["n_timesteps"]
    # RL Zoo lets `env_kwargs` here replace the entry's, which already holds those of the flag.
    flags["env_kwargs"] = None
    return hyperparams, flags


def checkpoint_step(model: Path) -> int | None:
    """Return the step at which `model` was saved, or None if its name is not that of a checkpoint."""
    match = _CHECKPOINT_NAME.fullmatch(model.name)
    return int(match["steps"]) if match else None


def _steps_in_names(folder: Path, pattern: re.Pattern[str]) -> list[int]:
    matches = (pattern.fullmatch(file.name) for file in folder.glob("*.zip"))
    return sorted(int(match["steps"]) for match in matches if match)


def _algo_and_env_of_repo(path: Path) -> tuple[str, str]:
    """Split the name of a Hub repo's model, `ALGO-ENV.zip`. Both are empty if it has no model."""
    first_model = min((file.stem for file in path.glob("*-*.zip")), default="")
    algo, _, env_name = first_model.partition("-")
    return algo, env_name


def _guess_env_name(path: Path) -> str:
    """Go by the settings' folder, or else by the final model. The run's own name comes last: it may have changed."""
    configs = sorted(path.glob(f"*/{repo.CONFIG}"))
    if configs:
        return configs[0].parent.name
    for model in sorted(path.glob("*.zip")):
        if has_env_version(model.stem):
            return model.stem
    run_name = parse_run_name(path.name)
    if run_name is not None:
        return run_name.env_name
    return path.name.rpartition("_")[0]
