"""A model file: SB3's zip, plus members of ours that make it a whole agent. SB3 ignores those."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.agents.normalization import Statistics, read_statistics
from rl_zoo.agents.registry import algorithm_class
from rl_zoo.errors import InputError, TrainingError, blame
from rl_zoo.runs.files import atomic_write

FORMAT = 1

_SETTINGS = "rl_zoo/agent.json"
_STATISTICS = "rl_zoo/normalization.npz"

# Playing needs none of these: no memory for a buffer, and no functions pickled by another Python.
_NOT_FOR_PLAYING: dict[str, Any] = {
    **dict.fromkeys(["learning_rate", "lr_schedule", "clip_range", "delta_std", "delta_std_schedule"], 0.0),
    **dict.fromkeys(["clip_range_vf", "action_noise", "replay_buffer_class", "rollout_buffer_class"]),
    "replay_buffer_kwargs": {},
    "rollout_buffer_kwargs": {},
    "buffer_size": 1,
    "optimize_memory_usage": False,
}


def check_weights(model: BaseAlgorithm) -> None:
    if not all(weight.isfinite().all() for weight in model.policy.parameters()):
        raise TrainingError(f"the weights are NaN or infinite at step {model.num_timesteps}")


def save_agent(path: Path, model: BaseAlgorithm, settings: Mapping[str, Any], score: float | None = None) -> None:
    """`settings` is the exported spec of the run, and `score` the mean reward that made this its best model."""
    check_weights(model)
    assert model.env is not None
    statistics: dict[str, Any] = dict(read_statistics(model.env))
    header = {"format": FORMAT, "timesteps": int(model.num_timesteps), "mean_reward": score, "settings": settings}
    with atomic_write(path) as file:
        model.save(file)
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr(_SETTINGS, json.dumps(header, indent=2))
            if statistics:
                with archive.open(_STATISTICS, "w") as member:
                    np.savez(member, **statistics)


def best_score(path: Path) -> float | None:
    return SavedAgent.read(path).mean_reward if path.is_file() else None


@dataclass(frozen=True)
class SavedAgent:
    path: Path
    timesteps: int
    settings: Mapping[str, Any]
    statistics: Statistics
    mean_reward: float | None

    @classmethod
    def read(cls, path: Path) -> "SavedAgent":
        with blame(str(path)), zipfile.ZipFile(path) as archive:
            if _SETTINGS not in archive.namelist():
                raise InputError("holds no rl_zoo settings, so its wrappers and normalisation are unknown")
            header = json.loads(archive.read(_SETTINGS))
            if header["format"] > FORMAT:
                raise InputError(f"has format {header['format']}, but this rl_zoo reads up to {FORMAT}; upgrade it")
            has_statistics = _STATISTICS in archive.namelist()
            statistics = dict(np.load(io.BytesIO(archive.read(_STATISTICS)))) if has_statistics else {}
            return cls(path, header["timesteps"], header["settings"], statistics, header["mean_reward"])

    def load_model(self, device: str) -> BaseAlgorithm:
        """For playing. It has no seed, so that loading leaves the caller's random generators unseeded."""
        with blame(str(self.path)):
            algorithm = algorithm_class(self.settings["algo"])
            return algorithm.load(self.path, device=device, custom_objects=_NOT_FOR_PLAYING | {"seed": None})
