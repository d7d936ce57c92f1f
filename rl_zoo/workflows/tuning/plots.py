"""Saves Optuna's plots of a study in its folder."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import optuna

from rl_zoo.console import warn
from rl_zoo.errors import describe
from rl_zoo.runs.files import atomic_write
from rl_zoo.runs.study_folder import StudyFolder
from rl_zoo.workflows.tuning.ranking import complete_trials

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In inches.
_WIDTH = 8.0
_HEIGHT = 5.0
_MARGINS = 4.0
_WIDTH_PER_PARAMETER = 1.4


def write_plots(study: optuna.Study, folder: StudyFolder) -> None:
    """Plot the history of scores, and with several complete trials, how the parameters bear on them."""
    from optuna.visualization import matplotlib as plots  # It is slow to import, and a study may want no plots.

    _write_plot(study, folder, "history", plots.plot_optimization_history)
    if len(complete_trials(study)) > 1:
        _write_plot(study, folder, "importances", plots.plot_param_importances)
        width = _MARGINS + _WIDTH_PER_PARAMETER * len(study.best_params)
        _write_plot(study, folder, "parallel_coordinates", plots.plot_parallel_coordinate, width=width)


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
