"""Writes a model file: SB3's zip, plus members of ours that make it a whole agent. SB3 ignores those."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.envs.normalization import read_statistics
from rl_zoo.errors import TrainingError
from rl_zoo.runs.files import atomic_write

FORMAT = 1

SETTINGS = "rl_zoo/agent.json"
STATISTICS = "rl_zoo/normalization.npz"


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
            archive.writestr(SETTINGS, json.dumps(header, indent=2))
            if statistics:
                with archive.open(STATISTICS, "w") as member:
                    np.savez(member, **statistics)
