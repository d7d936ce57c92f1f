"""The statistics of an env's `VecNormalize`, as plain arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rl_zoo.errors import InputError

Statistics = Mapping[str, np.ndarray]

MOMENTS = ("mean", "var", "count")


def read_statistics(env: VecEnv) -> Statistics:
    """A copy of them; empty if the env is not normalised."""
    trackers = _trackers(env)
    return {f"{name}.{moment}": np.array(getattr(trackers[name], moment)) for name in trackers for moment in MOMENTS}


def write_statistics(env: VecEnv, statistics: Statistics) -> None:
    for name, tracker in _trackers(env).items():
        if any(f"{name}.{moment}" not in statistics for moment in MOMENTS):
            raise InputError(f"the agent is normalised, but its statistics for {name} are missing")
        mean, var, count = (statistics[f"{name}.{moment}"] for moment in MOMENTS)
        if mean.shape != tracker.mean.shape:
            raise InputError(
                f"the agent's statistics have shape {mean.shape}, but the env's {name} have {tracker.mean.shape}"
            )
        tracker.mean, tracker.var, tracker.count = mean.copy(), var.copy(), float(count)


def combine_statistics(before: Statistics, afterwards: Sequence[Statistics]) -> Statistics:
    """Those of all that several trackers have seen, given that each went on from `before`."""
    combined: dict[str, np.ndarray] = {}
    for name in {key.rpartition(".")[0] for key in before}:
        origin = before[f"{name}.mean"]

        def sums(statistics: Statistics, name: str = name, origin: np.ndarray = origin) -> list[np.ndarray]:
            mean, var, count = (statistics[f"{name}.{moment}"] for moment in MOMENTS)
            return [count, count * (mean - origin), count * (var + (mean - origin) ** 2)]

        columns = zip(sums(before), *map(sums, afterwards), strict=True)
        count, first, second = (sum(own) - (len(own) - 1) * base for base, *own in columns)
        moments = origin + first / count, second / count - (first / count) ** 2, count
        combined |= {f"{name}.{key}": np.array(value) for key, value in zip(MOMENTS, moments, strict=True)}
    return combined


def _trackers(env: VecEnv) -> dict[str, RunningMeanStd]:
    normalizer = unwrap_vec_normalize(env)
    if normalizer is None:
        return {}
    trackers = {"returns": normalizer.ret_rms}
    if normalizer.norm_obs and isinstance(normalizer.obs_rms, dict):
        trackers |= {f"observations.{key}": tracker for key, tracker in normalizer.obs_rms.items()}
    elif normalizer.norm_obs and isinstance(normalizer.obs_rms, RunningMeanStd):
        trackers["observations"] = normalizer.obs_rms
    return trackers
