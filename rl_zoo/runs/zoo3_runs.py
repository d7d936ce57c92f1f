"""Reads the run folders of RL Baselines3 Zoo, which have `config.yml` and `args.yml` but no `run.json`."""

from functools import cached_property
from pathlib import Path
from typing import Any

from rl_zoo.config.export import plain
from rl_zoo.config.yaml_files import read_dumped_yaml
from rl_zoo.errors import InputError
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import status_of
from rl_zoo.runs.run_data import RunData
from rl_zoo.runs.training_episodes import TrainingEpisodes

# A run whose last evaluation lies beyond this share of its budget is taken to have reached the end.
_NEARLY_DONE = 0.9


class Zoo3RunData(RunData):
    """A run of RL Baselines3 Zoo, whose progress has to be inferred from its scores."""

    @cached_property
    def timesteps(self) -> int:
        """How far the run has come. A final model proves nothing, since an interrupted run saves one too."""
        if self.status == "finished" and self.budget:
            last_evaluation = max(self.evaluations, default=self.budget)
            if last_evaluation > _NEARLY_DONE * self.budget:
                return self.budget
        last_evaluation = max(self.evaluations, default=0)
        return last_evaluation or int(self.read_episodes().steps.max(initial=0))

    def read_episodes(self) -> TrainingEpisodes:
        """The training episodes. Where frames are skipped, the files count frames, which are turned into timesteps."""
        episodes = super().read_episodes()
        if not self.budget or not len(episodes.steps):
            return episodes
        last_timestep = max(self.evaluations, default=self.budget)
        frame_skip = max(round(episodes.steps[-1] / last_timestep), 1)
        return episodes._replace(steps=episodes.steps / frame_skip)


def read_zoo3_run(folder: RunFolder) -> Zoo3RunData:
    """Read a run from its hyperparameters in `config.yml` and its flags in `args.yml`, which may be missing."""
    if not folder.config.is_file():
        raise InputError(f"there is no {folder.config}, so its settings are unknown")
    config = _read_as_plain_data(folder.config)
    flags = _read_as_plain_data(folder.flags) if folder.flags.is_file() else {}

    budget = _budget(config, flags)
    settings = config | {
        "n_timesteps": budget,
        "trained_with": "RL Zoo",
        "warm_start": bool(flags.get("trained_agent")),
    }
    for key in ("env_kwargs", "eval_env_kwargs"):
        if flags.get(key):
            settings[key] = flags[key]
    return Zoo3RunData(
        folder=folder,
        algo=str(flags.get("algo") or folder.algo),
        env=str(flags.get("env") or folder.env_name),
        seed=flags.get("seed"),
        status=status_of(folder, None),
        budget=budget or None,
        settings=settings,
        overridden=_overridden_keys(flags),
        hyperparams=config,
        conf_file=flags.get("conf_file") or flags.get("yaml_file"),
    )


def _read_as_plain_data(path: Path) -> dict[str, Any]:
    return plain(read_dumped_yaml(path, trust_code=False))


def _budget(config: dict[str, Any], flags: dict[str, Any]) -> int:
    """The timesteps of `-n`, or else those of the table's entry, which may be written like "1e6". 0 if unknown."""
    if flags.get("n_timesteps", -1) > 0:
        return int(float(flags["n_timesteps"]))
    return int(float(config.get("n_timesteps", 0)))


def _overridden_keys(flags: dict[str, Any]) -> set[str]:
    """The settings that flags gave, and `trained_with`, so that a label tells these runs from ours."""
    keys = {"trained_with"}
    keys.update(flags.get("hyperparams") or ())
    for key in ("env_kwargs", "n_timesteps"):
        if flags.get(key) not in (None, -1):
            keys.add(key)
    return keys
