"""Our model file is SB3's zip, with two more members that make it a whole agent. SB3 ignores them when it loads one."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.envs.carried_state import holds_carried_state
from rl_zoo.envs.normalization import Statistics, read_statistics
from rl_zoo.errors import TrainingError
from rl_zoo.runs.files import atomic_write, check_format
from rl_zoo.runs.folder import AGENT_MEMBER
from rl_zoo.runs.safe_zip import open_archive
from rl_zoo.saving.agent_description import AgentDescription, TrainedAs

# Format 2 adds the state of other wrappers than `VecNormalize` to the statistics. An agent that has none is written as
# format 1, so that earlier releases can still play it.
FORMAT = 2

_STATISTICS_MEMBER = "rl_zoo/normalization.npz"  # Only an agent with statistics has it.


def check_weights(model: BaseAlgorithm) -> None:
    """Raise if training has diverged, so that such weights never replace good ones."""
    # A finite sum has only finite terms, and is far quicker to find. Only an overflow needs the second look.
    if not all(weight.detach().sum().isfinite() or weight.isfinite().all() for weight in model.policy.parameters()):
        raise TrainingError(f"the weights are NaN or infinite at step {model.num_timesteps}")


def save_agent(path: Path, model: BaseAlgorithm, settings: Mapping[str, Any], score: float | None = None) -> None:
    """Write a model file atomically.

    `settings` is the exported spec of the run, and `score` is the mean reward that made this its best model.
    """
    check_weights(model)
    assert model.env is not None
    with atomic_write(path) as file:
        write_agent(file, model, settings, read_statistics(model.env), score)


def write_agent(
    file: io.BufferedRandom,
    model: BaseAlgorithm,
    settings: Mapping[str, Any],
    statistics: Statistics,
    score: float | None = None,
) -> None:
    version = FORMAT if holds_carried_state(statistics) else 1
    header = {"format": version, "timesteps": int(model.num_timesteps), "mean_reward": score, "settings": settings}
    model.save(file)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(AGENT_MEMBER, json.dumps(header, indent=2))
        if statistics:
            with archive.open(_STATISTICS_MEMBER, "w") as member:
                np.savez(member, **statistics)  # type: ignore[arg-type]  # No key is called allow_pickle.


def read_description(path: Path) -> AgentDescription | None:
    """Read back what `save_agent` added to SB3's zip. Return None for a zip that another tool wrote."""
    with open_archive(path) as archive:
        if AGENT_MEMBER not in archive.namelist():
            return None
        header = json.loads(archive.read(AGENT_MEMBER))
        check_format("it", header["format"], FORMAT)
        statistics = _read_statistics_member(archive)
    settings = header["settings"]
    return AgentDescription(
        settings=settings,
        statistics=statistics,
        trained_as=TrainedAs(algo=str(settings["algo"]), env_id=str(settings["env"])),
        timesteps=int(header["timesteps"]),
        mean_reward=header["mean_reward"],
    )


def _read_statistics_member(archive: zipfile.ZipFile) -> Statistics:
    if _STATISTICS_MEMBER not in archive.namelist():
        return {}
    content = archive.read(_STATISTICS_MEMBER)
    open_archive(io.BytesIO(content)).close()  # An .npz is a zip too, so it has to pass the same checks.
    return dict(np.load(io.BytesIO(content), allow_pickle=False))
