"""Saves Optuna's plots of a study in its folder."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import optuna
from optuna.trial import FrozenTrial

from rl_zoo.console import warn
from rl_zoo.errors import describe
from rl_zoo.runs.files import atomic_write
from rl_zoo.runs.study_folder import StudyFolder
from rl_zoo.workflows.tuning.ranking import complete_trials
from rl_zoo.workflows.tuning.task import Task
from rl_zoo.workflows.tuning.trial_attributes import attributes_of, is_baseline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In inches.
_WIDTH = 8.0
_HEIGHT = 5.0
_MARGINS = 4.0
_WIDTH_PER_PARAMETER = 1.4


def write_plots(study: optuna.Study, task: Task) -> None:
    """Plot the history of scores, and with several complete trials, how the parameters bear on them."""
    from optuna.visualization import matplotlib as plots  # It is slow to import, and a study may want no plots.

    folder = task.folder
    _write_plot(study, folder, "history", plots.plot_optimization_history)
    trials = complete_trials(study)
    if len(trials) > 1:
        as_trained = optuna.create_study(direction=study.direction)
        as_trained.add_trials(_as_trained(trial, task) for trial in trials)
        _write_plot(as_trained, folder, "importances", plots.plot_param_importances)
        width = _MARGINS + _WIDTH_PER_PARAMETER * len(task.space)
        _write_plot(as_trained, folder, "parallel_coordinates", plots.plot_parallel_coordinate, width=width)


def _as_trained(trial: FrozenTrial, task: Task) -> FrozenTrial:
    """Return `trial` with the parameters that it really trained with, and without any that lie outside the space."""
    if is_baseline(trial):
        # Release 0.1 stored the nearest point of the space for it.
        parameters = task.entry_parameters()
    else:
        parameters = dict(trial.params)
        for dimension in task.space:
            value = attributes_of(trial)["values"][dimension.key]
            if type(value) is not int:  # Only a count can have been lowered to fit the budget.
                continue
            del parameters[dimension.name]
            if dimension.holds(value):
                parameters[dimension.name] = dimension.encode(value)
    distributions = {name: trial.distributions[name] for name in parameters}
    return optuna.trial.create_trial(params=parameters, distributions=distributions, value=trial.value)


def _write_plot(
    study: optuna.Study, folder: StudyFolder, name: str, plot: "Callable[..., Axes]", width: float = _WIDTH
) -> None:
    """Save one plot, or warn if Optuna cannot draw it, as when all scores are equal."""
    import matplotlib.pyplot as plt

    try:
        # Optuna sets a style, which must not outlast the plot.
        with warnings.catch_warnings(action="ignore"), plt.ioff(), plt.rc_context():
            figure = plot(study, target_name="Score").figure
            assert isinstance(figure, plt.Figure)
            figure.set_size_inches(width, _HEIGHT)
            with atomic_write(folder.plot(name)) as file:
                figure.savefig(file, format="png", dpi=100, bbox_inches="tight")
            plt.close(figure)
    except (ValueError, RuntimeError) as error:
        warn(f"no plot of the {name.replace('_', ' ')}: {describe(error)}")
