"""This importer reads RL Zoo's `vecnormalize.pkl`, a pickled `VecNormalize`, as data."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from rl_zoo.envs.normalization import MOMENTS, Statistics, name_trackers
from rl_zoo.errors import InputError, blame
from rl_zoo.saving.pickles import read_stand_ins, state_of, to_data

_ARGUMENT_NAMES = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "epsilon", "norm_obs_keys")


class SavedNormalizer(NamedTuple):
    """The arguments that build a `VecNormalize`, and the statistics that it had gathered."""

    kwargs: dict[str, object]
    statistics: Statistics


def read_normalizer(path: Path) -> SavedNormalizer:
    """Read the normaliser of an agent whose settings say that it has one."""
    if not path.is_file():
        raise InputError(f"the agent is normalised, but its statistics are missing: there is no {path}")
    with blame(path.name), path.open("rb") as file:
        state = state_of(read_stand_ins(file), "VecNormalize")
        kwargs = {name: to_data(state[name]) for name in _ARGUMENT_NAMES if state.get(name) is not None}
        statistics = {}
        for name, tracker in name_trackers(state["ret_rms"], state.get("obs_rms")).items():
            tracker_state = state_of(tracker, "RunningMeanStd")
            for moment in MOMENTS:
                statistics[f"{name}.{moment}"] = np.array(to_data(tracker_state[moment]))
        return SavedNormalizer(kwargs, statistics)
