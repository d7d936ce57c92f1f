"""Draws learning curves with bands across seeds, and the plots that compare methods across envs."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rl_zoo.workflows.reporting.aggregating import Aggregate
from rl_zoo.workflows.reporting.curves import Curve, XAxis, align_curves, evaluation_curve, training_curve
from rl_zoo.workflows.reporting.final_scores import ScoreKey, is_metric
from rl_zoo.workflows.reporting.grouping import Group
from rl_zoo.workflows.reporting.run_data import RunData
from rl_zoo.workflows.reporting.statistics import mean_and_margin

DPI = 100
Y_LABELS = {"reward": "Training episodes' score", "length": "Training episodes' length", "success": "Success rate"}

_EVALUATION_LABELS = {"results": "score", "successes": "success rate"}
_X_LABELS = {"steps": "Steps", "episodes": "Episodes", "time": "Wall time, minutes"}
_REPORT_X_AXES: tuple[XAxis, ...] = ("steps", "time")
_N_COLORS = 10  # Matplotlib's colours C0 to C9.
_DASH_PATTERNS = ("-", "--", ":")
_MAX_MARKED_POINTS = 7  # A curve of few points gets markers, without which a single point would not show.


class LineStyle(NamedTuple):
    """The look of one method's lines, in matplotlib's terms."""

    color: str
    linestyle: str = "-"


Styles = Mapping[str, LineStyle]
"""The style of each method, by its label."""


def plain_style(fontsize: float = 10) -> AbstractContextManager[None]:
    """Matplotlib's settings for all our plots. Both make and save a figure inside this context."""
    return mpl.rc_context(
        {
            "text.parse_math": False,  # A "$" in a user's label does not start a formula.
            "font.size": fontsize,
            "axes.grid": True,
            "grid.alpha": 0.3,
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )


def styles_for(groups: Iterable[Group]) -> Styles:
    """Give each label one look for all plots. When the colours run out, they repeat with other dashes."""
    styles = {}
    for index, label in enumerate(dict.fromkeys(group.label for group in groups)):
        cycle, color_index = divmod(index, _N_COLORS)
        styles[label] = LineStyle(f"C{color_index}", _DASH_PATTERNS[cycle % len(_DASH_PATTERNS)])
    return styles


def draw_curves(
    axes: Axes, curves_by_label: Mapping[str, Sequence[Curve]], styles: Styles, x_axis: XAxis, y_label: str
) -> list[Line2D]:
    """Draw the mean of each label's curves with a band around it, and return the lines for a legend."""
    lines = []
    for label, curves in curves_by_label.items():
        curves_with_points = [curve for curve in curves if not curve.is_empty]
        if curves_with_points:
            lines.append(_draw_mean_and_band(axes, curves_with_points, label, styles[label]))
    if not lines:
        axes.text(0.5, 0.5, "no data", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
    if x_axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel=_X_LABELS[x_axis], ylabel=y_label)
    return lines


def _draw_mean_and_band(axes: Axes, curves: Sequence[Curve], label: str, style: LineStyle) -> Line2D:
    x, y = align_curves(curves)  # (n_points,) and (n_curves, n_points)
    mean, margin = mean_and_margin(y)
    noun = "run" if len(curves) == 1 else "runs"
    marker = "o" if len(x) <= _MAX_MARKED_POINTS else ""
    (line,) = axes.plot(x, mean, label=f"{label}, {len(curves)} {noun}", marker=marker, markersize=3, **style._asdict())
    if margin is not None:
        # The band is cut to the range of the runs, since the interval of two seeds would fill the plot.
        low, high = np.clip([mean - margin, mean + margin], y.min(axis=0), y.max(axis=0))
        axes.fill_between(x, low, high, color=style.color, alpha=0.2, linewidth=0)
    return line


def training_label(y_axis: str) -> str:
    return Y_LABELS.get(y_axis, f"Training episodes' {y_axis}")


def env_figure(env: str, groups: Sequence[Group], styles: Styles, key: ScoreKey, max_timesteps: int | None) -> Figure:
    """The curves on one env: a row of evaluations and a row of training episodes, each over steps and over time."""
    runs = [run for group in groups for run in group.scored_runs]
    rows = _rows_with_data(runs, key, max_timesteps)
    height = 0.8 + 3 * len(rows) + 0.1 * len(groups)  # In inches: the title, the rows and the legend.
    figure = Figure(figsize=(10, height), layout="constrained")
    axes_grid = figure.subplots(len(rows), len(_REPORT_X_AXES), squeeze=False)

    lines = []
    for row, (y_label, curve_of) in enumerate(rows.items()):
        for column, x_axis in enumerate(_REPORT_X_AXES):
            curves = {group.label: [curve_of(run, x_axis) for run in group.scored_runs] for group in groups}
            lines += draw_curves(axes_grid[row, column], curves, styles, x_axis, y_label)
    figure.suptitle(env)
    add_legend(figure, lines)
    return figure


def _rows_with_data(
    runs: Sequence[RunData], key: ScoreKey, max_timesteps: int | None
) -> dict[str, Callable[[RunData, XAxis], Curve]]:
    """For each row of an env's figure, its y label and what computes a run's curve. There is always at least one."""
    rows: dict[str, Callable[[RunData, XAxis], Curve]] = {}
    if key != "training" and any(len(run.evaluations) > 1 for run in runs):
        rows[f"Evaluations' {_EVALUATION_LABELS.get(key, key)}"] = partial(
            evaluation_curve, key=key, max_timesteps=max_timesteps
        )
    if not rows or any(len(run.episodes.steps) for run in runs):
        y_axis = key if is_metric(key) else "reward"
        rows[training_label(y_axis)] = partial(training_curve, y_axis=y_axis, max_timesteps=max_timesteps)
    return rows


def aggregate_figure(aggregate: Aggregate, styles: Styles) -> Figure:
    """The methods across envs: their interquartile means on the left, and their performance profiles on the right."""
    height = 3.6 + 0.1 * len(aggregate.profiles)  # In inches: the plots and the legend.
    figure = Figure(figsize=(10, height), layout="constrained")
    left_axes, right_axes = figure.subplots(1, 2)
    _draw_interquartile_means(left_axes, aggregate, styles)
    lines = _draw_profiles(right_axes, aggregate, styles)
    add_legend(figure, lines)
    return figure


def _draw_interquartile_means(axes: Axes, aggregate: Aggregate, styles: Styles) -> None:
    for row, (label, mean) in enumerate(aggregate.interquartile_means.items()):
        color = styles[label].color
        axes.plot(mean.value, row, "o", color=color)
        if mean.low is not None and mean.high is not None:
            axes.hlines(row, mean.low, mean.high, color, linewidth=6, alpha=0.4)
    first_row_on_top = (len(aggregate.interquartile_means) - 0.5, -0.5)
    axes.set(title="Interquartile mean", xlabel="Normalised score", yticks=[], ylim=first_row_on_top)


def _draw_profiles(axes: Axes, aggregate: Aggregate, styles: Styles) -> list[Line2D]:
    lines = []
    thresholds = aggregate.thresholds
    for label, shares in aggregate.profiles.items():
        style = styles[label]
        lines += axes.plot(thresholds, shares.value, label=label, drawstyle="steps-post", **style._asdict())
        if shares.low is not None and shares.high is not None:
            axes.fill_between(
                thresholds, shares.low, shares.high, step="post", color=style.color, alpha=0.15, linewidth=0
            )
    axes.set(title="Performance profile", xlabel="Normalised score", ylabel="Share of runs above it")
    return lines


def add_legend(owner: Figure | Axes, lines: Sequence[Line2D]) -> None:
    """Add a legend that has each label once: below a whole figure, or inside one plot."""
    lines_by_label = {line.get_label(): line for line in lines}
    if not lines_by_label:
        return
    handles = list(lines_by_label.values())
    # Without the space, matplotlib would skip a label that starts with an underscore.
    texts = [f" {label}" for label in lines_by_label]
    if isinstance(owner, Figure):
        owner.legend(handles, texts, frameon=False, loc="outside lower center", ncols=2)
    else:
        owner.legend(handles, texts, frameon=False)


def to_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=DPI)
    return content.getvalue()
