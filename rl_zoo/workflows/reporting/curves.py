"""Computes the learning curve of a run, and aligns the curves of several so that they can be averaged."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from rl_zoo.workflows.reporting.final_scores import ScoreKey, evaluation_means
from rl_zoo.workflows.reporting.run_data import RunData

XAxis = Literal["steps", "episodes", "time"]

_MAX_POINTS = 200
_MAX_DEFAULT_WINDOW = 100


class Curve(NamedTuple):
    """The learning curve of one run. Each array has shape (n_points,).

    Runs are averaged at equal `progress`. That is `x` itself, unless `x` is wall time, in which two runs need not even
    overlap; then it is the timestep.
    """

    progress: np.ndarray
    x: np.ndarray
    y: np.ndarray

    @property
    def is_empty(self) -> bool:
        return len(self.progress) == 0


def training_curve(
    run: RunData, x_axis: XAxis, y_axis: str, max_timesteps: int | None = None, window: int | None = None
) -> Curve:
    """The moving average of `y_axis` over the latest `window` training episodes, with a point for each episode.

    By default, the window is a tenth of the episodes, and at most 100.
    """
    episodes = run.episodes
    values = episodes.values_of(y_axis)
    is_shown = np.isfinite(values)
    if max_timesteps:
        is_shown &= episodes.steps <= max_timesteps
    values = values[is_shown]
    if not window:
        window = min(max(len(values) // 10, 1), _MAX_DEFAULT_WINDOW)
    averages = _moving_average(values, window)

    if x_axis == "episodes":
        episode_numbers = np.arange(1, len(values) + 1)
        return Curve(progress=episode_numbers, x=episode_numbers, y=averages)
    steps = episodes.steps[is_shown]
    if x_axis == "time":
        return Curve(progress=steps, x=episodes.time[is_shown] / 60, y=averages)
    return Curve(progress=steps, x=steps, y=averages)


def _moving_average(values: np.ndarray, window: int) -> np.ndarray:
    """At each value, the mean of the latest `window` values, or of all so far while there are fewer."""
    # With sums[k] the sum of the first k values, and w = min(k, window), the k-th mean is (sums[k] - sums[k - w]) / w.
    sums = np.append(0, values.cumsum())
    counts = np.arange(1, len(values) + 1)
    widths = np.minimum(counts, window)
    return (sums[counts] - sums[counts - widths]) / widths


def evaluation_curve(run: RunData, x_axis: XAxis, key: ScoreKey, max_timesteps: int | None) -> Curve:
    """The mean of each evaluation, over steps or over wall time."""
    means = evaluation_means(run, key, max_timesteps)
    steps = np.array(list(means), float)
    values = np.array(list(means.values()))
    if x_axis == "steps":
        return Curve(progress=steps, x=steps, y=values)

    # An evaluation has no time of its own, so it is placed between the training episodes around it.
    episodes = run.episodes
    if not len(episodes.steps):
        return Curve(progress=np.empty(0), x=np.empty(0), y=np.empty(0))
    seconds = np.interp(steps, np.append(0, episodes.steps), np.append(0, episodes.time))
    # Past the last whole episode, the run is taken to go on at its mean speed.
    steps_beyond = np.maximum(steps - episodes.steps[-1], 0)
    seconds += steps_beyond * episodes.time[-1] / episodes.steps[-1]
    return Curve(progress=steps, x=seconds / 60, y=values)


def align_curves(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate curves, of which none may be empty, at the same points of progress.

    Returns the mean x at each point, with shape (n_points,), and each curve's y, with shape (n_curves, n_points).
    """
    grid = _common_progress(curves)
    x = np.array([np.interp(grid, curve.progress, curve.x) for curve in curves])
    y = np.array([np.interp(grid, curve.progress, curve.y) for curve in curves])
    return x.mean(axis=0), y


def _common_progress(curves: Sequence[Curve]) -> np.ndarray:
    """The curves' points within the stretch that all of them cover, or evenly spaced ones if those are too many."""
    end = min(curve.progress[-1] for curve in curves)
    start = max(curve.progress[0] for curve in curves)
    start = min(start, end)  # Curves that do not overlap are left with one point.
    points = np.concatenate([curve.progress[curve.progress >= start] for curve in curves])
    grid = np.unique(points.clip(max=end))
    if len(grid) > _MAX_POINTS:
        return np.linspace(grid[0], end, _MAX_POINTS)
    return grid
