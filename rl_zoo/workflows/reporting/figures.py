"""Draws charts with matplotlib, for files and for a window."""

import io
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rl_zoo.workflows.reporting.charts import X_LABELS, Chart, Line

DPI = 100

_N_COLUMNS = 2
_MAX_MARKED_POINTS = 7  # A curve of few points gets markers, without which a single point would not show.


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


def figure_of(title: str, charts: Sequence[Chart]) -> Figure:
    """The charts in a grid, above one legend."""
    n_rows = math.ceil(len(charts) / _N_COLUMNS)
    n_labels = max(len(chart.lines) for chart in charts)
    height = 0.8 + 3 * n_rows + 0.1 * n_labels  # In inches: the title, the rows and the legend.
    figure = Figure(figsize=(10, height), layout="constrained")
    lines = []
    for position, chart in enumerate(charts, start=1):
        lines += draw_chart(figure.add_subplot(n_rows, min(len(charts), _N_COLUMNS), position), chart)
    figure.suptitle(title)
    add_legend(figure, lines)
    return figure


def draw_chart(axes: Axes, chart: Chart) -> list[Line2D]:
    """Draw `chart`, and return its lines for a legend."""
    lines = [_draw_line(axes, line, chart) for line in chart.lines]
    if not lines:
        axes.text(0.5, 0.5, "no data", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
    if chart.x_label == X_LABELS["steps"]:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if chart.kind == "intervals":
        axes.set(yticks=[], ylim=(0.5 - len(lines), 0.5))
    axes.set(xlabel=chart.x_label, ylabel=chart.title)
    return lines


def _draw_line(axes: Axes, line: Line, chart: Chart) -> Line2D:
    color = line.style.color
    is_stairs = chart.kind == "stairs"
    (drawn,) = axes.plot(
        line.x,
        line.y,
        label=line.label,
        color=color,
        linestyle=line.style.dashes,
        drawstyle="steps-post" if is_stairs else "default",
        marker="o" if len(line.x) <= _MAX_MARKED_POINTS else "",
        markersize=6 if chart.kind == "intervals" else 3,
    )
    if line.low is None or line.high is None:
        return drawn
    if chart.kind == "intervals":
        axes.hlines(line.y, line.low, line.high, color, linewidth=6, alpha=0.4)
    else:
        step: Literal["post"] | None = "post" if is_stairs else None
        axes.fill_between(line.x, line.low, line.high, step=step, color=color, alpha=0.2, linewidth=0)
    return drawn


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
