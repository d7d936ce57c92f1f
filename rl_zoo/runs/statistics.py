"""Statistics across seeds."""

from collections.abc import Sequence

import numpy as np
import scipy.stats


def mean_and_margin(values: Sequence[float] | np.ndarray) -> tuple[float, float | None]:
    """The mean, and half the width of its 95% Student's t interval. One value has no interval."""
    if len(values) < 2:
        return float(values[0]), None
    return float(np.mean(values)), float(scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values))


def describe_mean(values: Sequence[float]) -> str:
    mean, margin = mean_and_margin(values)
    return f"{mean:,.2f}" + ("" if margin is None else f" +/- {margin:,.2f}")
