"""A study on the screen and in plots."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState
from rich.live import Live
from rich.table import Table
from rich.text import Text

from rl_zoo.console import make_printer, on_terminal, warn
from rl_zoo.errors import describe
from rl_zoo.runs.files import atomic_write
from rl_zoo.runs.folder import StudyFolder
from rl_zoo.workflows.reporting.statistics import describe_mean
from rl_zoo.workflows.tuning.outcome import Study

_BEST_SHOWN, _RUNNING_SHOWN = 5, 8


@contextmanager
def progress(study: optuna.Study, verbose: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call when a trial has ended. A terminal gets a live table, and a log a line a trial."""
    if verbose and on_terminal():
        with Live(get_renderable=lambda: _table(study), refresh_per_second=0.5):
            yield lambda number: None
    else:
        yield lambda number: make_printer(verbose)(
            "Trial {} {}: {}  {}".format(*_cells(study.get_trials(False)[number]))
        )


def _table(study: optuna.Study) -> Table:
    trials = study.get_trials(deepcopy=False)
    counts = Counter(_state(trial) for trial in trials)
    table = Table("Trial", "State", "Score", caption=", ".join(f"{count} {state}" for state, count in counts.items()))
    table.add_column("Values", overflow="ellipsis")
    complete = sorted(
        (trial for trial in trials if trial.state is TrialState.COMPLETE), key=lambda own: -(own.value or 0)
    )
    entry = [trial for trial in complete[_BEST_SHOWN:] if trial.user_attrs.get("is_entry")]
    running = [trial for trial in trials if trial.state is TrialState.RUNNING]
    for trial in [*complete[:_BEST_SHOWN], *entry, *running[:_RUNNING_SHOWN]]:
        table.add_row(*map(Text, _cells(trial)))
    return table


def _state(trial: FrozenTrial) -> str:
    return "failed" if trial.state is TrialState.FAIL else trial.state.name.lower()


def _cells(trial: FrozenTrial) -> list[str]:
    score = trial.value if trial.value is not None else trial.intermediate_values.get(trial.last_step or -1)
    attributes = trial.user_attrs
    values = "the present entry" if attributes.get("is_entry") else _values(attributes.get("values", {}))
    return [
        str(trial.number),
        _state(trial),
        "-" if score is None else f"{score:,.2f}",
        attributes.get("error") or values,
    ]


def _values(values: dict[str, Any]) -> str:
    def short(value: Any) -> str:
        shape, _, start = str(value).partition("_")
        if shape in ("lin", "cos"):
            return f"{shape}_{float(start):.3g}"
        return f"{value:.4g}" if isinstance(value, float) else str(value).removeprefix("torch.nn.").replace(" ", "")

    return " ".join(f"{key.rpartition('.')[2]}={short(value)}" for key, value in values.items())


def summary(result: Study, study: optuna.Study) -> str:
    trials, lines = study.get_trials(deepcopy=False), []
    if result.confirmed:
        count = max(map(len, result.confirmed.values()))
        lines.append(f"On {count} fresh seed{'s' * (count > 1)}, with the 95% interval of the mean:")
    for number, scores in result.confirmed.items():
        name = f"trial {number}{' (the present entry)' * (number == result.entry_trial)}"
        lines.append(f"  {name:<30}{describe_mean(scores):<24}{trials[number].value:,.2f} in the search")
    values = "the present entry" if result.best_trial == result.entry_trial else _values(dict(result.best_values))
    caveat = "" if result.confirmed else " (not confirmed on fresh seeds, so its score is too high)"
    return "\n".join([*lines, f"Best: trial {result.best_trial}{caveat}: {values}"])


def write_plots(study: optuna.Study, folder: StudyFolder) -> None:
    import matplotlib.pyplot as plt
    from optuna.visualization import matplotlib as plots

    drawers: dict[str, Any] = {
        "history": plots.plot_optimization_history,
        "importances": plots.plot_param_importances,
        "parallel_coordinates": plots.plot_parallel_coordinate,
    }
    has_several = len(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])) > 1
    for name in list(drawers)[: None if has_several else 1]:
        try:
            with warnings.catch_warnings(action="ignore"), plt.ioff(), plt.rc_context():  # Optuna sets a style.
                figure = drawers[name](study, target_name="Score").figure
                figure.set_size_inches(4 + 1.4 * len(study.best_params) if name == "parallel_coordinates" else 8, 5)
                with atomic_write(folder.plot(name)) as file:
                    figure.savefig(file, format="png", dpi=100, bbox_inches="tight")
                plt.close(figure)
        except (ValueError, RuntimeError) as error:
            warn(f"no plot of the {name.replace('_', ' ')}: {describe(error)}")
