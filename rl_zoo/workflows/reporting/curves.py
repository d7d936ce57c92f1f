"""Computes the learning curve of a run, and aligns the curves of several so that they can be averaged."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.runs.progress import STEP_COLUMN
from rl_zoo.runs.run_data import RunData
from rl_zoo.workflows.reporting.caching import until_changed
from rl_zoo.workflows.reporting.final_scores import ScoreKey, evaluation_means

XAxis = Literal["steps", "episodes", "time"]

_MAX_POINTS = 300  # Of a line in a plot.
_MAX_KEPT_POINTS = 1000  # Of one run's curve.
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


NO_CURVE = Curve(progress=np.empty(0), x=np.empty(0), y=np.empty(0))


class SmoothedEpisodes(NamedTuple):
    """All that curves need of a run's training episodes. Its size does not grow with their number."""

    steps: np.ndarray  # The timestep at the end of some episodes,
    seconds: np.ndarray  # and the time.
    # For each column of the Monitor files that has values: the episode's number, its timestep, its time, and the mean.
    averages: Mapping[str, np.ndarray]  # (4, n_points)


def smoothed_episodes(run: RunData, max_timesteps: int | None = None, window: int | None = None) -> SmoothedEpisodes:
    """Average each column over the latest `window` episodes: by default a tenth of them, and at most 100."""

    def compute() -> SmoothedEpisodes:
        episodes = run.read_episodes()
        is_in_range = episodes.steps <= (max_timesteps or np.inf)
        averages = {}
        for name in dict.fromkeys(["reward", "length", "success", SUCCESS_KEY, *episodes.metrics]):
            values = episodes.values_of(name)
            (shown,) = np.nonzero(np.isfinite(values) & is_in_range)
            if len(shown):
                means = _moving_average(values[shown], window or min(max(len(shown) // 10, 1), _MAX_DEFAULT_WINDOW))
                kept = _evenly_spaced(len(shown))
                averages[name] = np.array(
                    [kept + 1, episodes.steps[shown[kept]], episodes.time[shown[kept]], means[kept]]
                )
        kept = _evenly_spaced(len(episodes.steps))
        return SmoothedEpisodes(episodes.steps[kept], episodes.time[kept], averages)

    files = [*run.folder.monitor_files(), run.folder.evaluations]  # RL Zoo's steps are scaled by its evaluations.
    return until_changed(files, ("episodes", max_timesteps, window), compute)


def training_curve(
    run: RunData, x_axis: XAxis, y_axis: str, max_timesteps: int | None = None, window: int | None = None
) -> Curve:
    """The moving average of `y_axis` over the training episodes, as `smoothed_episodes` gives it."""
    numbers, steps, seconds, means = smoothed_episodes(run, max_timesteps, window).averages.get(
        y_axis, np.empty((4, 0))
    )
    if x_axis == "episodes":
        return Curve(progress=numbers, x=numbers, y=means)
    return Curve(progress=steps, x=seconds / 60 if x_axis == "time" else steps, y=means)


def logged_scalars(run: RunData) -> Mapping[str, Curve]:
    """A curve over steps for each scalar that the run has logged."""

    def compute() -> dict[str, Curve]:
        table = run.read_progress().select_dtypes("number")
        if STEP_COLUMN not in table:
            return {}
        table = table.dropna(subset=STEP_COLUMN).sort_values(STEP_COLUMN, kind="stable")
        steps = table.pop(STEP_COLUMN).to_numpy(float)
        curves = {}
        for name in sorted(table.columns):
            values = table[name].to_numpy(float)
            (shown,) = np.nonzero(np.isfinite(values))
            kept = shown[_evenly_spaced(len(shown))]
            if len(kept):
                curves[name] = Curve(progress=steps[kept], x=steps[kept], y=values[kept])
        return curves

    return until_changed([run.folder.progress, run.folder.evaluations], "scalars", compute)


def _evenly_spaced(count: int) -> np.ndarray:
    """Indices into `count` items: all of them, or `_MAX_KEPT_POINTS` that include the first and the last."""
    return np.linspace(0, count - 1, min(count, _MAX_KEPT_POINTS)).round().astype(int)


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
    episodes = smoothed_episodes(run, max_timesteps)
    if not len(episodes.steps):
        return NO_CURVE
    seconds = np.interp(steps, np.append(0, episodes.steps), np.append(0, episodes.seconds))
    # Past the last whole episode, the run is taken to go on at its mean speed.
    steps_beyond = np.maximum(steps - episodes.steps[-1], 0)
    seconds += steps_beyond * episodes.seconds[-1] / episodes.steps[-1]
    return Curve(progress=steps, x=seconds / 60, y=values)


def align_curves(curves: Sequence[Curve], to_the_longest: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate curves, of which none may be empty, at the same points of progress.

    Returns the mean x at each point, with shape (n_points,), and each curve's y, with shape (n_curves, n_points). The
    points end with the shortest curve. If they go on `to_the_longest`, a curve is NaN past its end.
    """
    ends = np.array([curve.progress[-1] for curve in curves])
    grid = _common_progress(curves, end=ends.max() if to_the_longest else ends.min())
    has_ended = grid > ends[:, None]
    x = np.where(has_ended, np.nan, [np.interp(grid, curve.progress, curve.x) for curve in curves])
    y = np.where(has_ended, np.nan, [np.interp(grid, curve.progress, curve.y) for curve in curves])
    return np.maximum.accumulate(np.nanmean(x, axis=0)), y  # Time must not run backwards where a slow run ends.


def _common_progress(curves: Sequence[Curve], end: float) -> np.ndarray:
    """The curves' points from where all of them have begun to `end`, or evenly spaced ones if those are too many."""
    start = max(curve.progress[0] for curve in curves)
    start = min(start, end)  # Curves that do not overlap are left with one point.
    points = np.concatenate([curve.progress[curve.progress >= start] for curve in curves])
    grid = np.unique(points.clip(max=end))
    if len(grid) > _MAX_POINTS:
        return np.linspace(grid[0], end, _MAX_POINTS)
    return grid
