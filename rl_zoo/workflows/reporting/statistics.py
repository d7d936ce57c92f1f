"""Computes statistics across seeds and across envs, with 95% confidence intervals.

Those across envs follow Agarwal et al., "Deep Reinforcement Learning at the Edge of the Statistical Precipice", 2021.
In their formulas, there are M envs, and x[m, i] is the score of run i of the N[m] runs on env m.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import scipy.stats

ScoresPerEnv = Sequence[np.ndarray]
"""The scores of one method: for each env, an array of shape (..., n_runs). A leading axis holds bootstrap resamples."""

Value = TypeVar("Value")

_N_RESAMPLES = 5000


class Estimate(NamedTuple, Generic[Value]):
    """A statistic and the ends of its interval, which are None where there are too few runs for one."""

    value: Value
    low: Value | None
    high: Value | None


def mean_and_margin(values: Sequence[float] | np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean along the first axis, and half the width of its interval, which is None for a single value."""
    n = len(values)
    mean = np.mean(values, axis=0)
    if n < 2:
        return mean, None
    # margin = t(0.975, n - 1) s / sqrt(n), where t is Student's quantile and s the sample standard deviation.
    standard_error = np.std(values, axis=0, ddof=1) / n**0.5
    return mean, scipy.stats.t.ppf(0.975, n - 1) * standard_error


def describe_mean(values: Sequence[float]) -> str:
    """The mean and its margin as text, such as "3.00 +/- 6.57"."""
    mean, margin = mean_and_margin(values)
    if margin is None:
        return f"{mean:,.2f}"
    return f"{mean:,.2f} +/- {margin:,.2f}"


def interquartile_mean(scores: ScoresPerEnv) -> np.ndarray:
    """The mean of the middle half of all runs, with shape (...). Each env weighs the same, however many runs it has.

    With as many runs on each env, which is all that rliable takes, this is its `trim_mean(scores, 0.25)`.
    """
    # Of n runs, rliable drops floor(n / 4) whole ones at each end, which is the share p = floor(n / 4) / n.
    # Run i of env m has the weight 1 / (M N[m]). Sorted by score, the runs lie end to end on [0, 1], and
    #   IQM = sum of x[m, i] * (the length of its stretch that lies within [p, 1 - p]) / (1 - 2 p).
    n_envs = len(scores)
    run_counts = [env_scores.shape[-1] for env_scores in scores]
    total_runs = sum(run_counts)
    trimmed = (total_runs // 4) / total_runs
    weights = np.concatenate([np.full(n_runs, 1 / n_runs / n_envs) for n_runs in run_counts])  # (all_runs,)
    pooled = np.concatenate(scores, axis=-1)  # (..., all_runs), like all that follow
    order = pooled.argsort(axis=-1)
    sorted_scores = np.take_along_axis(pooled, order, axis=-1)
    sorted_weights = weights[order]
    ends = sorted_weights.cumsum(axis=-1)
    starts = ends - sorted_weights
    weights_within = ends.clip(trimmed, 1 - trimmed) - starts.clip(trimmed, 1 - trimmed)
    return (sorted_scores * weights_within).sum(axis=-1) / (1 - 2 * trimmed)


def performance_profile(scores: ScoresPerEnv, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that score above each threshold, with shape (..., n_thresholds)."""
    # F(tau) = 1/M sum_m 1/N[m] sum_i [x[m, i] > tau]
    shares_per_env = []
    for env_scores in scores:
        is_above = env_scores[..., None] > thresholds  # (..., n_runs, n_thresholds)
        shares_per_env.append(is_above.mean(axis=-2))
    return np.mean(shares_per_env, axis=0)


def probability_of_improvement(scores: ScoresPerEnv, other_scores: ScoresPerEnv) -> np.ndarray:
    """The probability that a run beats one of the other method on a random env, with shape (...)."""
    # P(X > Y) = 1/M sum_m mean_ij S(x[m, i], y[m, j]), where S is 1 for a win, 1/2 for a tie and 0 for a loss,
    # so S(x, y) = (1 + sign(x - y)) / 2.
    mean_signs = []
    for x, y in zip(scores, other_scores, strict=True):
        signs = np.sign(x[..., :, None] - y[..., None, :])  # (..., n_runs, n_other_runs)
        mean_signs.append(signs.mean(axis=(-2, -1)))
    return (1 + np.mean(mean_signs, axis=0)) / 2


def bootstrap(statistic: Callable[..., np.ndarray], *methods: ScoresPerEnv) -> Estimate[Any]:
    """Estimate `statistic(*methods)` with a stratified bootstrap, as floats or, for a profile, as lists of floats.

    There is no interval if an env has a single run, which would seem to have no spread at all.
    """
    value = statistic(*methods).tolist()
    fewest_runs = min(len(env_scores) for scores in methods for env_scores in scores)
    if fewest_runs < 2:
        return Estimate(value, low=None, high=None)

    # Each resample draws N[m] runs with replacement from each env m.
    # The interval runs from the 2.5th to the 97.5th percentile of the statistic over the resamples.
    rng = np.random.default_rng(0)
    resampled_methods = []
    for scores in methods:
        resampled_methods.append([rng.choice(env_scores, (_N_RESAMPLES, len(env_scores))) for env_scores in scores])
    low, high = np.percentile(statistic(*resampled_methods), [2.5, 97.5], axis=0).tolist()
    return Estimate(value, low, high)
