"""Hands tasks to one of Hydra's launchers: `hydra/launcher=submitit_slurm hydra.launcher.partition=gpu`."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.types import HydraContext

from rl_zoo.config.data import data_folder
from rl_zoo.errors import InputError, TrainingError, blame, describe

_QUIET = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra.job.name=rl_zoo", "hydra.job.chdir=false"]
_REQUEUES = 100


def launcher(words: Sequence[str]) -> Callable[[Sequence[Callable[[], Any]], Path], list[Any]]:
    """`words` are the overrides of Hydra's own settings."""
    if not any(word.startswith("hydra/launcher=") for word in words):
        raise InputError(f"{words[0]}: of Hydra's own settings, only hydra/launcher=NAME and that launcher's apply")
    if "hydra/launcher=submitit_slurm" in words:  # By default, submitit gives up at the first timeout.
        words = [f"hydra.launcher.max_num_timeout={_REQUEUES}", *words]
    with initialize_config_dir(str(data_folder("configs")), version_base="1.3"):
        known = GlobalHydra.instance().config_loader().get_group_options("hydra/launcher")
        if "submitit_slurm" not in known and any("=submitit" in word for word in words):
            raise InputError("Hydra's submitit launcher is not installed; run: pip install hydra-submitit-launcher")
        with blame(" ".join(words)):
            compose("train", list(words), return_hydra_config=True)
    return partial(_launch, words)


def _launch(words: Sequence[str], tasks: Sequence[Callable[[], Any]], log_folder: Path) -> list[Any]:
    folder = log_folder.absolute() / "launches" / time.strftime("%Y%m%d-%H%M%S")
    with initialize_config_dir(str(data_folder("configs")), version_base="1.3"):
        place = str(folder).replace("'", r"\'").replace("${", r"\${")
        config = compose("train", [*_QUIET, f"hydra.sweep.dir='{place}'", *words], return_hydra_config=True)
        context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
        plugin = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=partial(_run_task, tasks), config=config
        )
        print(f"Launching {len(tasks)} job{'s' * (len(tasks) > 1)}; the launcher's logs go to {folder}", flush=True)
        try:
            returns = plugin.launch([[f"+task={index}"] for index in range(len(tasks))], initial_job_idx=0)
        except Exception as error:
            raise TrainingError(f"the launcher failed, though jobs may still be running: {describe(error)}") from error
    return [describe(value) if isinstance(value := job._return_value, Exception) else value for job in returns]


def _run_task(tasks: Sequence[Callable[[], Any]], config: Any) -> Any:
    return tasks[config.task]()
