"""Trains several jobs, on this machine or on a cluster, and sums them up. One that fails does not stop the rest."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from rl_zoo.console import make_printer, warn
from rl_zoo.errors import TrainingError, describe
from rl_zoo.runs.run import Run
from rl_zoo.workflows.experiments.job_table import JobTable
from rl_zoo.workflows.experiments.jobs import Job
from rl_zoo.workflows.launching.cluster import Launch, saving_before_requeue
from rl_zoo.workflows.launching.pool import Trainer, run_side_by_side
from rl_zoo.workflows.launching.registrations import with_registrations
from rl_zoo.workflows.training.assembly import check_buildable
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.run import train

# A job's run, or why it failed.
_Outcome = Run | str
# Checking a job builds its envs and its model, so many of them take a while.
_MAX_SILENT_CHECKS = 20


def run_jobs(jobs: Sequence[Job], n_jobs: int, launch: Launch | None) -> list[Run]:
    """Train `jobs` with `launch`, or else here and `n_jobs` at a time. If any failed, raise an error at the end."""
    distinct_specs = dict.fromkeys(replace(job.resolved.spec, seed=0) for job in jobs)
    if len(distinct_specs) > _MAX_SILENT_CHECKS:
        make_printer(jobs[0].resolved.spec.verbose)(f"Checking {len(distinct_specs):,} combinations of settings")
    for spec in distinct_specs:
        check_buildable(spec, trains_here=launch is None)

    outcomes = _run_on_cluster(jobs, launch) if launch else _run_here(jobs, min(n_jobs, len(jobs)))

    runs = [outcome for outcome in outcomes if isinstance(outcome, Run)]
    if runs:
        from rl_zoo.workflows.reporting.summary import summary  # Its statistics would cost each run 30 MB.

        make_printer(jobs[0].resolved.spec.verbose)(summary([run.path for run in runs]))
    _raise_failures(jobs, outcomes)
    return runs


def _run_on_cluster(jobs: Sequence[Job], launch: Launch) -> list[_Outcome]:
    spec = jobs[0].resolved.spec
    if not spec.name:  # A job that is requeued finds its folder again by its name.
        name = time.strftime("sweep-%Y%m%d-%H%M%S")
        jobs = [job.with_name(name) for job in jobs]
        make_printer(spec.verbose)(
            f"This experiment is named {name}; with --name {name}, the same command continues it"
        )
    tasks = []
    for job in jobs:
        attempt = with_registrations([job.resolved.spec], partial(_attempt, job, train))
        tasks.append(partial(saving_before_requeue, attempt))
    return launch(tasks, Path(spec.log_folder).expanduser())


def _run_here(jobs: Sequence[Job], n_jobs: int) -> list[_Outcome]:
    spec = jobs[0].resolved.spec
    print_line = make_printer(spec.verbose)
    is_parallel = n_jobs > 1
    outcomes: dict[int, _Outcome] = {}
    queue = enumerate(jobs)  # All threads take from this one iterator.
    table = JobTable([job.title for job in jobs])

    def work(trainer: Trainer) -> None:
        for index, job in queue:
            counter = f"[{index + 1}/{len(jobs)}]"
            print_line(f"{counter} {job.title}")
            outcome = _attempt(job, trainer, quiet=is_parallel, on_start=partial(table.note_start, index))
            outcomes[index] = outcome
            if not isinstance(outcome, Run):
                table.note_failure(index)
                warn(f"{counter} failed: {outcome}")
            elif is_parallel:
                table.note_start(index, outcome.path)  # One that had finished already has not started.
                print_line(f"{counter} finished: {outcome.path}")

    try:
        with table.showing() if is_parallel and spec.verbose else nullcontext():
            run_side_by_side(work, n_jobs)
    except KeyboardInterrupt as stop:
        if spec.name:
            stop.add_note("The same command continues the experiment")
        else:
            stop.add_note(
                "`rl_zoo runs` lists the runs to --resume. With a --name, the same command would continue them all"
            )
        raise
    return [outcomes[index] for index in range(len(jobs))]


def _attempt(
    job: Job, trainer: Trainer, quiet: bool = False, on_start: Callable[[Path], None] = RunHooks.on_start
) -> _Outcome:
    """Train `job`. Runs side by side are `quiet`, or their lines would mix."""
    try:
        resolved = job.continuing_earlier_run()
        if quiet:
            resolved = replace(resolved, spec=replace(resolved.spec, verbose=0, progress=False))
        return trainer(resolved, RunHooks(on_start=on_start))
    except Exception as error:
        return describe(error)


def _raise_failures(jobs: Sequence[Job], outcomes: Sequence[_Outcome]) -> None:
    failures = []
    for job, outcome in zip(jobs, outcomes, strict=True):
        if not isinstance(outcome, Run):
            failures.append(f"  {job.title}: {outcome}")
    if failures:
        error = TrainingError(f"{len(failures)} of {len(jobs)} runs failed")
        error.add_note("\n".join(failures))
        raise error
