"""The `tune` command: opens a study, searches, confirms the best trials on fresh seeds, and reports."""

import math
import shlex
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from optuna.trial import TrialState

from rl_zoo.config.env_ids import is_given
from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import TuneSpec
from rl_zoo.console import make_printer
from rl_zoo.errors import TrainingError
from rl_zoo.runs.study_folder import StudyFolder
from rl_zoo.workflows.launching.cluster import Launch
from rl_zoo.workflows.launching.pool import run_side_by_side
from rl_zoo.workflows.training.signals import raising_signals
from rl_zoo.workflows.tuning.cluster_workers import run_workers
from rl_zoo.workflows.tuning.confirming import Confirmations, check_confirmed
from rl_zoo.workflows.tuning.header import StudyHeader
from rl_zoo.workflows.tuning.opening import open_study
from rl_zoo.workflows.tuning.outcome import Study
from rl_zoo.workflows.tuning.plots import write_plots
from rl_zoo.workflows.tuning.result_files import keeping_table_current, write_results
from rl_zoo.workflows.tuning.searching import Search
from rl_zoo.workflows.tuning.task import Task
from rl_zoo.workflows.tuning.trial_attributes import attributes_of
from rl_zoo.workflows.tuning.trial_queue import TrialQueue
from rl_zoo.workflows.tuning.views import describe_result, show_progress


def tune(settings: Sequence[Setting], options: TuneSpec, launch: Launch | None = None) -> Study:
    """Start or continue the study of the runs that `settings` describe. With `launch`, a cluster runs its trials."""
    try:
        # At any stage, a signal unwinds the stack, which removes a file that is half written.
        with raising_signals(), ExitStack() as stack:
            return _tune(settings, options, launch, stack)
    except KeyboardInterrupt as stop:
        stop.add_note("The same command continues the study")
        raise


def _tune(settings: Sequence[Setting], options: TuneSpec, launch: Launch | None, stack: ExitStack) -> Study:
    n_fresh_seeds = options.confirm_seeds
    faults: list[str] = []
    if launch:
        faults += run_workers(tune, settings, options, launch)
        options = replace(options, n_trials=0, n_jobs=1, confirm_seeds=0)  # All that is left here is to report.

    deadline = time.time() + (options.timeout or math.inf)
    task = Task(settings, options, trains_here=launch is None)
    study, header = open_study(task)
    stack.enter_context(task.folder.searching())
    queue = TrialQueue(study, task.folder, max_total=options.max_total_trials)

    print_line = make_printer(task.spec.verbose)
    print_line(f"Tuning {task.spec.algo} on {', '.join(task.entries)}, {task.spec.hp.n_timesteps:,} steps a run")
    if (options.objective, options.direction) != (TuneSpec.objective, TuneSpec.direction):
        print_line(f"Objective: the {options.direction}imum of the mean {options.objective}")
    print_line(f"Study folder: {task.folder.path}")
    print_line(f"Searching {', '.join(dimension.key for dimension in task.space)}")

    try:
        _search(task, queue, header, deadline)
        others_are_running = bool(queue.trials(TrialState.RUNNING))
        if others_are_running:
            print_line("Other workers are still running trials; the last to end confirms the best")
        elif options.confirm_seeds and queue.trials(TrialState.COMPLETE):
            print_line(f"Training the best trials and the present entry again, on {options.confirm_seeds} fresh seeds")
            confirmations = Confirmations(task, study, header, deadline)
            run_side_by_side(confirmations.run_pending, options.n_jobs)
            faults += confirmations.faults
    finally:
        result = write_results(study, task)

    if result is None:
        if others_are_running:
            return Study(task.folder.path, best_trial=None, best_values={}, confirmed={}, entry_trial=None)
        raise TrainingError(_explain_no_result(queue, task.folder))
    if not options.no_optim_plots:
        write_plots(study, task)
    print_line(describe_result(result, study))
    print_line(f"To train it: {_command_to_train_the_best(task)}")
    if n_fresh_seeds and not others_are_running:
        check_confirmed(study, n_fresh_seeds, faults)
    return result


def _search(task: Task, queue: TrialQueue, header: StudyHeader, deadline: float) -> None:
    """Run this command's trials. Any trial that is still running afterwards belongs to another, living worker."""
    with (
        queue.sending_heartbeats(),
        keeping_table_current(queue.study, task),
        show_progress(queue.study, task.spec.verbose) as on_trial_end,
    ):
        search = Search(task, queue, header, deadline, on_trial_end)
        run_side_by_side(search.run_trials, task.options.n_jobs)
    queue.retry_dead_trials()


def _explain_no_result(queue: TrialQueue, folder: StudyFolder) -> str:
    """Say that no trial is complete, with the most common reason for failing."""
    reasons = Counter(attributes_of(trial).get("error", "unknown") for trial in queue.trials(TrialState.FAIL))
    if not reasons:
        return "no trial has run to its end"
    reason, count = reasons.most_common(1)[0]
    return (
        f"no trial has run to its end; {count} of {reasons.total()} failures were: {reason}. See {folder.trials_table}"
    )


def _command_to_train_the_best(task: Task) -> str:
    spec = task.spec
    if is_given(spec.env):  # No command could name it.
        return f"api.train({spec.algo!r}, your_env, conf_file={str(task.folder.best_hyperparams)!r})"
    flags = ["--algo", spec.algo, "--env", spec.env, "-conf", str(task.folder.best_hyperparams)]
    if spec.metrics:
        flags += ["--metrics", *spec.metrics]
    if spec.gym_packages:
        flags += ["--gym-packages", *spec.gym_packages]
    return shlex.join(["python", "-m", "rl_zoo.train", *flags])
