"""An agent's statistics are all that its env has learned and that play needs, as plain arrays.

They are the moments of `VecNormalize`, and the state of other wrappers as `carried_state.py` packs it.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rl_zoo.compute.arrays import to_numpy
from rl_zoo.envs.carried_state import read_carried_state, write_carried_state
from rl_zoo.errors import InputError

Tracker = TypeVar("Tracker")

# A tracker is one of `VecNormalize`'s `RunningMeanStd`s. Each has a key for each of its moments: "returns.mean",
# "observations.var", or "observations.KEY.count" for a Dict space. Model files store these keys.
Statistics: TypeAlias = Mapping[str, np.ndarray]

MOMENTS = ("mean", "var", "count")


def read_statistics(env: VecEnv) -> Statistics:
    """Return a copy of a training env's statistics, which is empty if none of its wrappers has any."""
    return {**read_normalizer(env), **read_carried_state(env)}


def write_statistics(env: VecEnv, statistics: Statistics) -> None:
    """Give the env's wrappers a copy of `statistics`. In an env that is not for training, they stay frozen."""
    write_normalizer(env, statistics)
    write_carried_state(env, statistics)


def inherit_statistics(env: VecEnv, statistics: Statistics) -> None:
    """Do as `write_statistics`, for a new run that may normalise although the agent that it starts from did not."""
    if "returns.mean" in statistics:
        write_normalizer(env, statistics)
    write_carried_state(env, statistics)


def read_normalizer(env: VecEnv) -> Statistics:
    """Return only the statistics of the env's `VecNormalize`, which are empty if it has none."""
    return _to_statistics(_trackers_of(env))


def write_normalizer(env: VecEnv, statistics: Statistics) -> None:
    """Give the env's `VecNormalize` a copy of its part of `statistics`. This does nothing if there is none."""
    for name, tracker in _trackers_of(env).items():
        if any(f"{name}.{moment}" not in statistics for moment in MOMENTS):
            raise InputError(f"the agent is normalised, but its statistics for {name} are missing")
        saved = _to_tracker(statistics, name)
        if saved.mean.shape != tracker.mean.shape:
            raise InputError(
                f"the agent's statistics have shape {saved.mean.shape}, but the env's {name} have {tracker.mean.shape}"
            )
        tracker.mean = saved.mean
        tracker.var = saved.var
        tracker.count = saved.count


def combine_statistics(before: Statistics, afterwards: Sequence[Statistics]) -> Statistics:
    """Return the statistics of all samples that several ranks have seen, counting each sample once.

    Every rank started from `before`, and `afterwards` has what each has made of it with samples of its own.
    """
    # SB3 merges the moments of two sets of samples, a and b, by the parallel algorithm of Chan et al.:
    #   n    = n_a + n_b
    #   mean = mean_a + (mean_b - mean_a) n_b / n
    #   var  = (n_a var_a + n_b var_b + (mean_b - mean_a)^2 n_a n_b / n) / n
    # This only adds up n, sum(x) and sum(x^2) of the two sets, so a negative n_b takes the set b out again.
    # Each further rank brings a second copy of the samples in `before`, which is taken out in that way.
    trackers = {}
    for name in {key.rpartition(".")[0] for key in before}:
        shared = _to_tracker(before, name)
        merged = _to_tracker(afterwards[0], name)
        for rank_statistics in afterwards[1:]:
            merged.combine(_to_tracker(rank_statistics, name))
            merged.update_from_moments(shared.mean, shared.var, -shared.count)
        trackers[name] = merged
    return _to_statistics(trackers)


def name_trackers(returns: Tracker, observations: Tracker | dict[str, Tracker] | None) -> dict[str, Tracker]:
    """Give `VecNormalize`'s `ret_rms` and `obs_rms` the names that they have in `Statistics`."""
    trackers = {"returns": returns}
    if isinstance(observations, dict):
        for key, tracker in observations.items():
            trackers[f"observations.{key}"] = tracker
    elif observations is not None:
        trackers["observations"] = observations
    return trackers


def _trackers_of(env: VecEnv) -> dict[str, RunningMeanStd]:
    normalizer = unwrap_vec_normalize(env)
    if normalizer is None:
        return {}
    observations = normalizer.obs_rms if normalizer.norm_obs else None
    return name_trackers(normalizer.ret_rms, observations)


def _to_statistics(trackers: Mapping[str, RunningMeanStd]) -> Statistics:
    statistics = {}
    for name, tracker in trackers.items():
        for moment in MOMENTS:
            statistics[f"{name}.{moment}"] = to_numpy(getattr(tracker, moment)).copy()
    return statistics


def _to_tracker(statistics: Statistics, name: str) -> RunningMeanStd:
    tracker = RunningMeanStd()
    tracker.mean = statistics[f"{name}.mean"].copy()
    tracker.var = statistics[f"{name}.var"].copy()
    tracker.count = float(statistics[f"{name}.count"])
    return tracker
