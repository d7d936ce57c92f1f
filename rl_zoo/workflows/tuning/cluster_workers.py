"""Runs a study's search on a cluster, as `--n-jobs` jobs that share one storage."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import TuneSpec
from rl_zoo.console import warn
from rl_zoo.errors import InputError
from rl_zoo.workflows.launching.cluster import Launch, saving_before_requeue
from rl_zoo.workflows.launching.registrations import with_registrations
from rl_zoo.workflows.tuning.opening import open_study
from rl_zoo.workflows.tuning.outcome import Study
from rl_zoo.workflows.tuning.task import Task
from rl_zoo.workflows.tuning.trial_queue import TrialQueue

Tune = Callable[[Sequence[Setting], TuneSpec], Study]

# A job is saved to a file, and the storage's URL may hold a password. So the URL travels in this variable.
_STORAGE_VARIABLE = "RL_ZOO_STUDY_STORAGE"


def run_workers(tune: Tune, settings: Sequence[Setting], options: TuneSpec, launch: Launch) -> list[str]:
    """Launch jobs that each call `tune`, and return why any failed. Together they run `options.n_trials` trials."""
    if not options.storage:
        raise InputError("workers on a cluster share a --storage: a database URL, or a *.log on a shared file system")
    task = Task(settings, options, trains_here=False)
    study, _ = open_study(task)

    # The workers stop at a total for the study, since a job that is requeued would start its own count again.
    total = TrialQueue(study, task.folder).count() + options.n_trials
    if options.max_total_trials:
        total = min(total, options.max_total_trials)
    worker_options = replace(options, n_jobs=1, max_total_trials=total, no_optim_plots=True, storage=None)
    work = with_registrations(task.entries.values(), partial(_work, tune, settings, worker_options))
    job = partial(saving_before_requeue, work)

    os.environ[_STORAGE_VARIABLE] = options.storage
    try:
        outcomes = launch([job] * options.n_jobs, Path(task.spec.log_folder).expanduser())
    finally:
        del os.environ[_STORAGE_VARIABLE]
    failures = sorted({f"a worker failed: {outcome}" for outcome in outcomes if isinstance(outcome, str)})
    for failure in failures:
        warn(failure)
    return failures


def _work(tune: Tune, settings: Sequence[Setting], options: TuneSpec) -> Study:
    return tune(settings, replace(options, storage=os.environ[_STORAGE_VARIABLE]))
