"""Statistics across seeds, and across envs after Agarwal et al., 2021. All intervals are of 95%.

Across envs, the scores of a method are one array of runs per env.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.stats

PerEnv = Sequence[np.ndarray]

_RESAMPLES = 5000


def mean_and_margin(values: Sequence[float] | np.ndarray) -> tuple[Any, Any]:
    """Along the first axis: the mean, and half the width of its Student's t interval, or None for one value."""
    if len(values) < 2:
        return np.mean(values, 0), None
    standard_error = np.std(values, 0, ddof=1) / len(values) ** 0.5
    return np.mean(values, 0), scipy.stats.t.ppf(0.975, len(values) - 1) * standard_error


def describe_mean(values: Sequence[float]) -> str:
    mean, margin = mean_and_margin(values)
    return f"{mean:,.2f}" + ("" if margin is None else f" +/- {margin:,.2f}")


def interquartile_mean(scores: PerEnv) -> np.ndarray:
    """The mean of the middle half of all runs, where each env weighs the same, however many runs it has."""
    pooled = np.concatenate(scores, -1)
    weights = np.concatenate([np.full(own.shape[-1], 1 / own.shape[-1] / len(scores)) for own in scores])
    order = pooled.argsort(-1)
    ends = weights[order].cumsum(-1)
    inside = ends.clip(0.25, 0.75) - (ends - weights[order]).clip(0.25, 0.75)
    return 2 * (np.take_along_axis(pooled, order, -1) * inside).sum(-1)


def performance_profile(scores: PerEnv, thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the share of runs above it."""
    return np.mean([(own[..., None] > thresholds).mean(-2) for own in scores], 0)


def probability_of_improvement(scores: PerEnv, others: PerEnv) -> np.ndarray:
    """That a run beats one of `others` on a random env. A tie counts half."""
    signs = (np.sign(own[..., :, None] - other[..., None, :]) for own, other in zip(scores, others, strict=True))
    return (1 + np.mean([sign.mean((-2, -1)) for sign in signs], 0)) / 2


def with_interval(statistic: Callable[..., np.ndarray], *methods: PerEnv) -> tuple[Any, Any, Any]:
    """The estimate and the ends of its bootstrap interval, resampling the runs within each env.

    There is none if an env has a single run, which would seem to have no spread at all.
    """
    if any(len(own) < 2 for scores in methods for own in scores):
        return statistic(*methods).tolist(), None, None
    random = np.random.default_rng(0)
    resampled = [[random.choice(own, (_RESAMPLES, len(own))) for own in scores] for scores in methods]
    low, high = np.percentile(statistic(*resampled), [2.5, 97.5], axis=0).tolist()
    return statistic(*methods).tolist(), low, high
