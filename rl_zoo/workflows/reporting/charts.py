"""What a plot shows, as plain numbers. `figures.py` draws that with matplotlib, and `page.js` with Plotly."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from rl_zoo.errors import describe
from rl_zoo.runs.run_data import RunData
from rl_zoo.workflows.reporting import curves
from rl_zoo.workflows.reporting.aggregating import Aggregate
from rl_zoo.workflows.reporting.curves import Curve, XAxis
from rl_zoo.workflows.reporting.final_scores import ScoreKey, is_metric
from rl_zoo.workflows.reporting.grouping import Comparison, Group
from rl_zoo.workflows.reporting.statistics import mean_and_margin

Y_LABELS = {"reward": "Training episodes' score", "length": "Training episodes' length", "success": "Success rate"}
X_LABELS = {"steps": "Steps", "episodes": "Episodes", "time": "Wall time, minutes"}

_EVALUATION_LABELS = {"results": "score", "successes": "success rate"}
_REPORT_X_AXES: tuple[XAxis, ...] = ("steps", "time")
# Tableau's ten, as matplotlib has them. They show on a light page and on a dark one.
_COLORS = ("1f77b4", "ff7f0e", "2ca02c", "d62728", "9467bd", "8c564b", "e377c2", "7f7f7f", "bcbd22", "17becf")
_DASH_PATTERNS = ("solid", "dashed", "dotted")

CurveOf: TypeAlias = Callable[[RunData], Curve]
Numbers: TypeAlias = Sequence[float] | np.ndarray


class LineStyle(NamedTuple):
    color: str
    dashes: str = "solid"


Styles: TypeAlias = Mapping[str, LineStyle]
"""The style of each method, by its label."""


@dataclass(frozen=True)
class Line:
    """`low` and `high` bound a band around `y`, and `counts` says how many runs each point is the mean of."""

    label: str
    style: LineStyle
    x: Numbers
    y: Numbers
    low: Numbers | None = None
    high: Numbers | None = None
    counts: Numbers | None = None


@dataclass(frozen=True)
class Chart:
    """In a chart of `intervals`, each line is one point on its own row, and `low` and `high` are along x."""

    title: str
    x_label: str
    lines: list[Line] = field(default_factory=list)
    kind: Literal["curves", "stairs", "points", "intervals"] = "curves"


def styles_for(labels: Iterable[str]) -> Styles:
    """Give each label one look for all plots. When the colours run out, they repeat with other dashes."""
    styles = {}
    for index, label in enumerate(dict.fromkeys(labels)):
        cycle, color_index = divmod(index, len(_COLORS))
        styles[label] = LineStyle(f"#{_COLORS[color_index]}", _DASH_PATTERNS[cycle % len(_DASH_PATTERNS)])
    return styles


def mean_line(label: str, style: LineStyle, runs_curves: Sequence[Curve], to_the_longest: bool = False) -> Line:
    """The mean of several runs' curves, none of them empty, with its 95% interval wherever there are two or more."""
    x, y = curves.align_curves(runs_curves, to_the_longest)  # (n_points,) and (n_curves, n_points)
    counts = np.isfinite(y).sum(axis=0)
    mean, low, high = np.empty((3, len(x)))
    for count in np.unique(counts):  # Each count is a stretch in which the same runs have values.
        stretch = y[:, counts == count]
        stretch = stretch[np.isfinite(stretch[:, 0])]
        middle, margin = mean_and_margin(stretch)
        margin = np.zeros_like(middle) if margin is None else margin
        mean[counts == count] = middle
        # The band is cut to the range of the runs, since the interval of two seeds would fill the plot.
        low[counts == count] = np.maximum(middle - margin, stretch.min(axis=0))
        high[counts == count] = np.minimum(middle + margin, stretch.max(axis=0))
    if len(runs_curves) == 1:
        return Line(f"{label}, 1 run", style, x, mean)
    return Line(f"{label}, {len(runs_curves)} runs", style, x, mean, low, high, counts)


def training_label(y_axis: str) -> str:
    return Y_LABELS.get(y_axis, f"Training episodes' {y_axis}")


@dataclass(frozen=True)
class CurveCharts:
    """Makes the charts of a comparison. With `shows_unfinished`, runs are drawn even if they have no final score."""

    comparison: Comparison
    styles: Styles
    shows_unfinished: bool = False

    def learning_curves(self, groups: Sequence[Group], key: ScoreKey, max_timesteps: int | None) -> list[Chart]:
        """For one env: a pair of charts of the evaluations and a pair of the training, over steps and over time."""
        rows: dict[str, Callable[..., Curve]] = {}
        if key != "training":
            rows[f"Evaluations' {_EVALUATION_LABELS.get(key, key)}"] = partial(curves.evaluation_curve, key=key)
        y_axis = key if is_metric(key) else "reward"
        rows[training_label(y_axis)] = partial(curves.training_curve, y_axis=y_axis)
        charts = [
            self.chart(title, x_axis, groups, partial(curve_of, x_axis=x_axis, max_timesteps=max_timesteps))
            for title, curve_of in rows.items()
            for x_axis in _REPORT_X_AXES
        ]
        # A single evaluation makes no curve, and the table has its score.
        with_curves = [chart for chart in charts if any(len(line.x) > 1 for line in chart.lines)]
        return with_curves or [chart for chart in charts if chart.lines] or charts[:1]

    def chart(self, title: str, x_axis: XAxis, groups: Sequence[Group], curve_of: CurveOf) -> Chart:
        lines = []
        for group in groups:
            runs_curves = [curve for run in self._drawn_runs(group) for curve in self._readable(curve_of, run)]
            # Otherwise a seed that has just started would cut the others' curve back to its own length.
            to_the_longest = any(run not in group.scored_runs for run in self._drawn_runs(group))
            if runs_curves:
                lines.append(mean_line(group.label, self.styles[group.label], runs_curves, to_the_longest))
        return Chart(title, X_LABELS[x_axis], lines)

    def _drawn_runs(self, group: Group) -> list[RunData]:
        if not self.shows_unfinished:
            return group.scored_runs
        # Two runs with one seed are not independent. One with a score goes first, and else the later.
        by_seed = {run.path if run.seed is None else run.seed: run for run in [*group.runs, *group.scored_runs]}
        return list(by_seed.values())

    def _readable(self, curve_of: CurveOf, run: RunData) -> list[Curve]:
        """The run's curve if it has one. If its files are damaged, it gets a note."""
        try:
            curve = curve_of(run)
        except Exception as error:
            self.comparison.add_note(run.path, f"has no curve: {describe(error)}")
            return []
        return [] if curve.is_empty else [curve]


def aggregate_charts(aggregate: Aggregate, styles: Styles) -> list[Chart]:
    """The methods across envs: their interquartile means, and their performance profiles."""
    means = []
    for row, (label, mean) in enumerate(aggregate.interquartile_means.items()):
        low, high = ([mean.low], [mean.high]) if mean.low is not None and mean.high is not None else (None, None)
        means.append(Line(label, styles[label], [mean.value], [-row], low, high))
    profiles = [
        Line(label, styles[label], aggregate.thresholds, shares.value, shares.low, shares.high)
        for label, shares in aggregate.profiles.items()
    ]
    return [
        Chart("Interquartile mean", "Normalised score", means, kind="intervals"),
        Chart("Share of runs above a score", "Normalised score", profiles, kind="stairs"),
    ]
