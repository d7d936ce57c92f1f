"""Learning curves with bands across seeds, and the plots across envs."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rl_zoo.config.spec import ReportSpec
from rl_zoo.console import has_display, warn
from rl_zoo.errors import InputError, blame, describe
from rl_zoo.runs.files import atomic_write
from rl_zoo.workflows.reporting.aggregating import Aggregate
from rl_zoo.workflows.reporting.grouping import Group, collect, evaluation_curve
from rl_zoo.workflows.reporting.reading import RunData
from rl_zoo.workflows.reporting.statistics import mean_and_margin

Curve = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Progress, x and y. Runs are averaged at equal progress: in wall time, theirs may not even overlap."""
Styles = Mapping[str, dict[str, Any]]

_POINTS = 200
_AXES = {"steps": "Steps", "episodes": "Episodes", "time": "Wall time, minutes"}
_AXES |= {"reward": "Training episodes' score", "length": "Training episodes' length", "success": "Success rate"}


def plain_style(fontsize: float = 10) -> AbstractContextManager:
    """A `$` in a label is text, not the start of a formula."""
    settings = {"text.parse_math": False, "font.size": fontsize, "axes.grid": True, "grid.alpha": 0.3}
    return mpl.rc_context(settings | {"axes.spines.top": False, "axes.spines.right": False})  # type: ignore[arg-type]


def styles_for(groups: Iterable[Group]) -> Styles:
    """A label has one look in all plots."""
    labels = enumerate(dict.fromkeys(group.label for group in groups))
    return {
        label: {"color": f"C{index % 10}", "linestyle": ["-", "--", ":"][index // 10 % 3]} for index, label in labels
    }


def training_curve(run: RunData, x: str, y: str, max_timesteps: int | None, window: int | None = None) -> Curve:
    """A moving average over the latest episodes, or over all while there are fewer."""
    episodes = run.episodes
    kept = (episodes.steps <= (max_timesteps or np.inf)) & np.isfinite(getattr(episodes, y))
    values = getattr(episodes, y)[kept]
    counts = np.arange(1, len(values) + 1)
    sizes = np.minimum(counts, window or min(max(len(values) // 10, 1), 100))
    sums = np.append(0, values.cumsum())
    positions = {"steps": episodes.steps[kept], "time": episodes.time[kept] / 60, "episodes": counts}
    return positions["steps" if x == "time" else x], positions[x], (sums[counts] - sums[counts - sizes]) / sizes


def _evaluations(run: RunData, x: str, key: str, max_timesteps: int | None) -> Curve:
    curve, episodes = evaluation_curve(run, key, max_timesteps), run.episodes
    steps, values = np.array(list(curve), float), np.array(list(curve.values()))
    if x == "steps":
        return steps, steps, values
    if not len(episodes.steps):
        return steps[:0], steps[:0], values[:0]
    # Past the last whole episode, at the run's mean speed.
    beyond = np.maximum(steps - episodes.steps[-1], 0) * episodes.time[-1] / episodes.steps[-1]
    seconds = np.interp(steps, np.append(0, episodes.steps), np.append(0, episodes.time)) + beyond
    return steps, seconds / 60, values


def mean_curve(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """Over the stretch of progress that all curves cover: the mean x, and a row of y for each curve."""
    first, last = max(own[0][0] for own in curves), min(own[0][-1] for own in curves)
    grid = np.unique(
        np.concatenate([progress[progress >= min(first, last)] for progress, _, _ in curves]).clip(max=last)
    )
    grid = np.linspace(grid[0], last, _POINTS) if len(grid) > _POINTS else grid
    x, y = np.array([[np.interp(grid, own[0], values) for values in own[1:]] for own in curves]).swapaxes(0, 1)
    return x.mean(0), y


def draw_curves(axes: Any, curves: Mapping[str, Sequence[Curve]], styles: Styles, x: str, y: str) -> list[Any]:
    """Returns the lines. A band is cut to the range of its runs: the interval of two seeds would fill the plot."""
    lines = []
    for label, own in curves.items():
        if own := [curve for curve in own if len(curve[0])]:
            grid, values = mean_curve(own)
            mean, margin = mean_and_margin(values)
            name = f"{label}, {len(own)} run{'s' * (len(own) > 1)}"
            lines += axes.plot(grid, mean, label=name, marker="o" * (len(grid) < 8), markersize=3, **styles[label])
            if margin is not None:
                band = np.clip([mean - margin, mean + margin], values.min(0), values.max(0))
                axes.fill_between(grid, *band, color=styles[label]["color"], alpha=0.2, lw=0)
    if not lines:
        axes.text(0.5, 0.5, "no data", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
    if x == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(xlabel=_AXES[x], ylabel=_AXES.get(y, y))
    return lines


def env_figure(env: str, groups: Sequence[Group], styles: Styles, key: str, max_timesteps: int | None) -> Figure:
    runs = [run for group in groups for run in group.runs]
    rows: dict[str, Callable[[RunData, str], Curve]] = {}
    if key != "training" and any(len(run.evaluations) > 1 for run in runs):
        name = "Evaluations' success rate" if key == "successes" else "Evaluations' score"
        rows[name] = lambda run, x: _evaluations(run, x, key, max_timesteps)
    if not rows or any(len(run.episodes.steps) for run in runs):
        rows["reward"] = lambda run, x: training_curve(run, x, "reward", max_timesteps)
    figure = Figure((10, 0.8 + 3 * len(rows) + 0.1 * len(groups)), layout="constrained")
    lines = []
    for pair, (y, curve_of) in zip(figure.subplots(len(rows), 2, squeeze=False), rows.items(), strict=True):
        for axes, x in zip(pair, ("steps", "time"), strict=True):
            curves = {group.label: [curve_of(run, x) for run in group.runs] for group in groups}
            lines += draw_curves(axes, curves, styles, x, y)
    figure.suptitle(env)
    _legend(figure, lines, loc="outside lower center", ncols=2)
    return figure


def aggregate_figure(result: Aggregate, styles: Styles) -> Figure:
    figure = Figure((10, 3.6 + 0.1 * len(result.profiles)), layout="constrained")
    means, profiles = figure.subplots(1, 2)
    lines = []
    for row, (label, (estimate, low, high)) in enumerate(result.interquartile_means.items()):
        color = styles[label]["color"]
        shares, *band = result.profiles[label]
        lines += profiles.plot(result.thresholds, shares, label=label, drawstyle="steps-post", **styles[label])
        means.plot(estimate, row, "o", color=color)
        if low is not None:
            means.hlines(row, low, high, color, lw=6, alpha=0.4)
            profiles.fill_between(result.thresholds, *band, step="post", color=color, alpha=0.15, lw=0)
    means.set(title="Interquartile mean", xlabel="Normalised score", yticks=[], ylim=(len(lines) - 0.5, -0.5))
    profiles.set(title="Performance profile", xlabel="Normalised score", ylabel="Share of runs above it")
    _legend(figure, lines, loc="outside lower center", ncols=2)
    return figure


def _legend(owner: Any, lines: Sequence[Any], **place: Any) -> None:
    """Given by hand, since matplotlib would skip a label that starts with an underscore."""
    if by_label := {line.get_label(): line for line in lines}:
        owner.legend(by_label.values(), [f" {label}" for label in by_label], frameon=False, **place)


def png(figure: Figure) -> bytes:
    figure.savefig(content := io.BytesIO(), format="png", dpi=100)
    return content.getvalue()


def plot_training(choice: ReportSpec) -> None:
    comparison = collect(choice)
    styles, by_env = styles_for(comparison.groups), comparison.by_env()
    curves = {
        env: {group.label: _training_curves(group, choice, comparison.notes) for group in groups}
        for env, groups in by_env.items()
    }
    for what, why in comparison.notes:
        warn(f"{what}: {why}")
    if not any(own for by_label in curves.values() for own in by_label.values()):
        raise InputError(f"no data: none of these runs has a training episode with a {choice.y_axis}")

    import matplotlib.pyplot as plt

    has_window = not choice.output and has_display() and plt.get_backend().lower() != "agg"
    columns = min(len(by_env), 3)
    rows, (width, height) = -(-len(by_env) // columns), choice.figsize
    with plain_style(choice.fontsize):
        figure = (plt.figure if has_window else Figure)(figsize=(width * columns, height * rows), layout="constrained")
        for place, env in enumerate(by_env, start=1):
            axes = figure.add_subplot(rows, columns, place, title=env)
            _legend(axes, draw_curves(axes, curves[env], styles, choice.x_axis, choice.y_axis))
        if has_window:
            plt.show()
            return
        path = Path(choice.output or Path(choice.folders[0], "training_curves.png")).expanduser()
        with blame("--output"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                figure.savefig(file, format=path.suffix[1:] or "png", dpi=100)
    print(f"Saved {path}" + ("" if choice.output else ", since no window can be opened"))


def _training_curves(group: Group, choice: ReportSpec, notes: list[tuple[str, str]]) -> list[Curve]:
    curves = []
    for run in group.members:
        try:
            curve = training_curve(run, choice.x_axis, choice.y_axis, choice.max_timesteps, choice.episode_window)
        except Exception as error:
            notes.append((str(run.path), f"cannot be read: {describe(error)}"))
            continue
        if not len(curve[0]):
            notes.append((str(run.path), "no data"))
            continue
        curves.append(curve)
        if run.status != "finished":
            notes.append((str(run.path), f"{run.status}, so its group's curve ends where it does"))
    return curves
