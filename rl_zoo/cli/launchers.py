"""Hands tasks to one of Hydra's launchers, as in `hydra/launcher=submitit_slurm hydra.launcher.partition=gpu`."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hydra import compose, initialize_config_dir
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.types import HydraContext
from omegaconf import DictConfig

from rl_zoo.config.data import data_folder
from rl_zoo.errors import InputError, TrainingError, blame, describe

if TYPE_CHECKING:
    from rl_zoo.workflows.launching.cluster import Launch

Result = TypeVar("Result")

# A run has its own folder and logs, so Hydra is told to write none and to leave the working directory alone.
_HYDRA_OVERRIDES = [
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
    "hydra.job.name=rl_zoo",
    "hydra.job.chdir=false",
]
_MAX_REQUEUES = 100


def make_launcher(overrides: Sequence[str]) -> "Launch":
    """Check the `overrides` of Hydra's own settings, and return a function that runs tasks on the launcher they name.

    That function waits for the tasks, and returns each one's result or the text of its failure.
    """
    if not any(override.startswith("hydra/launcher=") for override in overrides):
        raise InputError(f"{overrides[0]}: of Hydra's own settings, only hydra/launcher=NAME and that launcher's apply")
    if "hydra/launcher=submitit_slurm" in overrides:
        # By default, submitit gives up at the first timeout. The user's own value comes later, and so wins.
        overrides = [f"hydra.launcher.max_num_timeout={_MAX_REQUEUES}", *overrides]

    with initialize_config_dir(str(data_folder("configs")), version_base="1.3"):
        installed_launchers = GlobalHydra.instance().config_loader().get_group_options("hydra/launcher")
        wants_submitit = any("=submitit" in override for override in overrides)
        if wants_submitit and "submitit_slurm" not in installed_launchers:
            raise InputError("Hydra's submitit launcher is not installed; run: pip install hydra-submitit-launcher")
        # The result is not needed yet. Composing now finds a bad override before any work starts.
        with blame(" ".join(overrides)):
            compose("train", list(overrides), return_hydra_config=True)

    def launch(tasks: Sequence[Callable[[], Result]], log_folder: Path) -> list[Result | str]:
        return _launch(overrides, tasks, log_folder)

    return launch


def _launch(overrides: Sequence[str], tasks: Sequence[Callable[[], Result]], log_folder: Path) -> list[Result | str]:
    folder = log_folder.absolute() / "launches" / time.strftime("%Y%m%d-%H%M%S")
    all_overrides = [*_HYDRA_OVERRIDES, f"hydra.sweep.dir={_quoted(folder)}", *overrides]
    with initialize_config_dir(str(data_folder("configs")), version_base="1.3"):
        config = compose("train", all_overrides, return_hydra_config=True)
        context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=partial(_run_task, tasks), config=config
        )
        noun = "jobs" if len(tasks) > 1 else "job"
        print(f"Launching {len(tasks)} {noun}; the launcher's logs go to {folder}", flush=True)
        # To Hydra, a job is a list of overrides. Each of ours has just one, the index of its task.
        hydra_jobs = [[f"+task={index}"] for index in range(len(tasks))]
        try:
            job_returns = launcher.launch(hydra_jobs, initial_job_idx=0)
        except Exception as error:
            raise TrainingError(f"the launcher failed, though jobs may still be running: {describe(error)}") from error
    return [_result_or_failure(job_return) for job_return in job_returns]


def _quoted(path: Path) -> str:
    """Quote `path` for Hydra, so that nothing in it ends the string or starts an interpolation."""
    escaped = str(path).replace("'", r"\'").replace("${", r"\${")
    return f"'{escaped}'"


def _run_task(tasks: Sequence[Callable[[], Result]], config: DictConfig) -> Result:
    task = tasks[config.task]
    return task()


def _result_or_failure(job_return: JobReturn) -> Any:
    # The public `return_value` would raise a job's exception, and one failure must not hide the other results.
    result = job_return._return_value
    if isinstance(result, Exception):
        return describe(result)
    return result
