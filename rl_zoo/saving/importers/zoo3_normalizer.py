"""Reads RL Zoo's `vecnormalize.pkl` as data."""

from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.envs.normalization import MOMENTS, Statistics
from rl_zoo.errors import InputError, blame
from rl_zoo.saving.pickles import read_inert, state_of, to_data

_ARGUMENTS = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "epsilon", "norm_obs_keys")


def unpickle_normalizer(path: Path) -> tuple[dict[str, Any], Statistics]:
    """The arguments and the statistics in RL Zoo's `vecnormalize.pkl`."""
    if not path.is_file():
        raise InputError(f"the agent is normalised, but its statistics are missing: there is no {path}")
    with blame(path.name), path.open("rb") as file:
        state = state_of(read_inert(file), "VecNormalize")
        arguments = {name: to_data(state[name]) for name in _ARGUMENTS if state.get(name) is not None}
        trackers, observed = {"returns": state["ret_rms"]}, state.get("obs_rms")
        if isinstance(observed, dict):
            trackers |= {f"observations.{key}": tracker for key, tracker in observed.items()}
        elif observed is not None:
            trackers["observations"] = observed
        moments = {name: state_of(tracker, "RunningMeanStd") for name, tracker in trackers.items()}
        return arguments, {
            f"{name}.{key}": np.array(to_data(moments[name][key])) for name in moments for key in MOMENTS
        }
