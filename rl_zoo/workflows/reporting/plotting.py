"""Carries out `plot_train`: one plot of training curves for each env, in a window or in a file."""

import math
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure

from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.config.spec import ReportSpec
from rl_zoo.console import has_display, warn
from rl_zoo.errors import InputError, blame_settings, describe, hint
from rl_zoo.runs.files import atomic_write
from rl_zoo.workflows.reporting import charts, figures
from rl_zoo.workflows.reporting.curves import Curve, smoothed_episodes, training_curve
from rl_zoo.workflows.reporting.grouping import Comparison, Group
from rl_zoo.workflows.reporting.selecting import select_runs

_MAX_COLUMNS = 3


def plot_training(spec: ReportSpec) -> None:
    """Show the training curves of the chosen runs, or save them if there is an `--output` or no display."""
    comparison = select_runs(spec)
    _check_y_axis(spec.y_axis, comparison)
    curves_by_env: dict[str, dict[str, list[Curve]]] = {}
    for group in comparison.groups:
        curves = _training_curves(group, comparison, spec)
        if curves:
            curves_by_env.setdefault(group.env, {})[group.label] = curves
    for note in comparison.notes:
        warn(f"{note.what}: {note.why}")
    if not curves_by_env:
        raise InputError(f"no data: none of these runs has a training episode with a {spec.y_axis}")

    import matplotlib.pyplot as plt  # It is slow to import, so bad input is refused first.

    has_window = not spec.output and has_display() and plt.get_backend().lower() != "agg"
    with figures.plain_style(spec.fontsize):
        n_columns = min(len(curves_by_env), _MAX_COLUMNS)
        n_rows = math.ceil(len(curves_by_env) / n_columns)
        width, height = spec.figsize
        make_figure = plt.figure if has_window else Figure
        figure = make_figure(figsize=(width * n_columns, height * n_rows), layout="constrained")

        styles = charts.styles_for(group.label for group in comparison.groups)
        for position, (env, curves_by_label) in enumerate(curves_by_env.items(), start=1):
            axes = figure.add_subplot(n_rows, n_columns, position, title=env)
            lines = [charts.mean_line(label, styles[label], each) for label, each in curves_by_label.items()]
            chart = charts.Chart(charts.training_label(spec.y_axis), charts.X_LABELS[spec.x_axis], lines)
            figures.add_legend(axes, figures.draw_chart(axes, chart))

        if has_window:
            plt.show()
        else:
            _save(figure, spec)


def _check_y_axis(y_axis: str, comparison: Comparison) -> None:
    choices = list(charts.Y_LABELS)
    if y_axis in (*choices, SUCCESS_KEY):
        return
    for group in comparison.groups:
        for run in group.runs:
            with suppress(Exception):  # A run that cannot be read gets its note later.
                choices += [key for key in smoothed_episodes(run).averages if key not in (*choices, SUCCESS_KEY)]
    if y_axis not in choices:
        raise InputError(f"--y-axis: none of these runs has recorded {y_axis}{hint(y_axis, choices)}")


def _training_curves(group: Group, comparison: Comparison, spec: ReportSpec) -> list[Curve]:
    """The curves of a group's runs. A run that has none, or is unfinished, gets a note in `comparison`."""
    curves: dict[object, Curve] = {}
    for run in group.runs:
        try:
            curve = training_curve(run, spec.x_axis, spec.y_axis, spec.max_timesteps, spec.episode_window)
        except Exception as error:
            comparison.add_note(run.path, f"cannot be read: {describe(error)}")
            continue
        if curve.is_empty:
            comparison.add_note(run.path, "no data")
            continue
        seed = run.path if run.seed is None else run.seed
        if seed in curves:  # Two runs with one seed are not independent.
            comparison.add_note(run.path, "has the seed of an earlier run, and takes its place")
        curves[seed] = curve
        if run.status != "finished":
            comparison.add_note(run.path, f"{run.status}, so its group's curve ends where it does")
    return list(curves.values())


def _save(figure: Figure, spec: ReportSpec) -> None:
    path = Path(spec.output or Path(spec.folders[0], "training_curves.png")).expanduser()
    file_format = path.suffix.removeprefix(".") or "png"
    with blame_settings("--output"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            figure.savefig(file, format=file_format, dpi=figures.DPI)
    if spec.output:
        print(f"Saved {path}")
    else:
        print(f"Saved {path}, since no window can be opened")
