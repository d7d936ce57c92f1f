"""`tune`: opens or starts a study, searches, confirms, and reports."""

import math
import os
import shlex
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import optuna
from optuna.trial import TrialState

from rl_zoo.config.search import entry_value, export_space, parse_space
from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import TuneSpec
from rl_zoo.console import make_printer, warn
from rl_zoo.envs.catalog import find_env
from rl_zoo.errors import InputError, TrainingError, blame
from rl_zoo.runs.folder import StudyFolder
from rl_zoo.workflows.launching.cluster import Launch, saving_before_requeue
from rl_zoo.workflows.launching.pool import run_side_by_side
from rl_zoo.workflows.training.run import train
from rl_zoo.workflows.tuning import storage, views
from rl_zoo.workflows.tuning.header import Scale, StudyHeader
from rl_zoo.workflows.tuning.outcome import Study
from rl_zoo.workflows.tuning.results import write_results
from rl_zoo.workflows.tuning.sampling import make_pruner
from rl_zoo.workflows.tuning.searching import Search
from rl_zoo.workflows.tuning.task import Task, scale_between
from rl_zoo.workflows.tuning.trial_queue import TrialQueue

_STORAGE = "RL_ZOO_STUDY_STORAGE"


def tune(settings: Sequence[Setting], options: TuneSpec, launch: Launch | None = None) -> Study:
    if launch:
        options = _search_on_cluster(settings, options, launch)
    deadline = time.time() + (options.timeout or math.inf)
    task = Task(settings, options)
    folder, say = task.folder, make_printer(task.spec.verbose)
    study, header = _open(task, options)
    ledger = TrialQueue(study, folder, options.max_total_trials)
    say(f"Tuning {task.spec.algo} on {', '.join(task.entries)}, {task.spec.hp.n_timesteps:,} steps a run")
    say(f"Study folder: {folder.path}")
    say(f"Searching {', '.join(item.key for item in task.space)}")
    try:
        with ledger.beating(), views.progress(study, task.spec.verbose) as on_trial:
            search = Search(task, ledger, folder, options, header, deadline, on_trial)
            run_side_by_side(search.search, options.n_jobs)
        ledger.retry_the_dead()
        others = ledger.trials(TrialState.RUNNING)
        if others:
            say("Other workers are still running trials; the last to end confirms the best")
        elif options.confirm_seeds and ledger.trials(TrialState.COMPLETE):
            say(f"Training the best trials and the present entry again, on {options.confirm_seeds} fresh seeds")
            run_side_by_side(search.confirm, options.n_jobs)
    except KeyboardInterrupt as stop:
        stop.add_note("The same command continues the study")
        raise
    finally:
        result = write_results(study, folder)
    if result is None:
        if others:
            return Study(folder.path, None, {}, {}, None)
        raise TrainingError(_why_nothing(ledger, folder))
    if not options.no_optim_plots:
        views.write_plots(study, folder)
    say(views.summary(result, study))
    flags = ["--algo", task.spec.algo, "--env", task.spec.env, "-conf", str(folder.best)]
    packages = ["--gym-packages", *task.spec.gym_packages] if task.spec.gym_packages else []
    say(f"To train it: {shlex.join(['python', '-m', 'rl_zoo.train', *flags, *packages])}")
    return result


def _search_on_cluster(settings: Sequence[Setting], options: TuneSpec, launch: Launch) -> TuneSpec:
    """Each of `n_jobs` is a job of its own. Returns the options with which to report."""
    if not options.storage:
        raise InputError("workers on a cluster share a --storage: a database URL, or a *.log on a shared file system")
    task = Task(settings, options)
    # A total, since a job that is requeued would start its own count again.
    total = TrialQueue(_open(task, options)[0], task.folder, None).count() + options.n_trials
    own = replace(
        options, n_jobs=1, max_total_trials=min(total, options.max_total_trials or total), no_optim_plots=True
    )
    os.environ[_STORAGE] = options.storage  # The job is saved to a file, and the URL may hold a password.
    try:
        work = partial(saving_before_requeue, partial(_work, settings, replace(own, storage=None)))
        outcomes = launch([work] * options.n_jobs, Path(task.spec.log_folder).expanduser())
    finally:
        del os.environ[_STORAGE]
    for failure in {outcome for outcome in outcomes if isinstance(outcome, str)}:
        warn(f"a worker failed: {failure}")
    return replace(options, n_trials=0, n_jobs=1, confirm_seeds=0)


def _work(settings: Sequence[Setting], options: TuneSpec) -> Study:
    return tune(settings, replace(options, storage=os.environ[_STORAGE]))


def _open(task: Task, options: TuneSpec) -> tuple[optuna.Study, StudyHeader]:
    name, folder = task.name, task.folder
    # The default storage is made in the folder. Any other is tried first, so that a bad one leaves no folder.
    given = storage.open_storage(options.storage, folder, create=True) if options.storage else None
    if given and name in optuna.get_all_study_names(given):
        _check_can_continue(optuna.load_study(study_name=name, storage=given), task, options)
    with blame("--log-folder"):
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.lock.touch()
    pruner = make_pruner(options, task.n_evaluations(), options.seeds_per_trial * len(task.entries))
    with storage.turn(folder):
        where = given or storage.open_storage(None, folder, create=True)
        study = optuna.create_study(
            storage=where, study_name=name, pruner=pruner, direction="maximize", load_if_exists=True
        )
        if header := _check_can_continue(study, task, options):
            return study, header
        header = StudyHeader(
            identity=task.identity(),
            cores=task.cores,
            space=export_space(task.space),
            seed=task.spec.seed,
            scales=_scales(task, folder),
        )
        header.write(study)
        # The sampler takes the entry for the nearest point of the space, but it runs as it is.
        nearest = {item.name: item.nearest(entry_value(task.spec.hp, item.key)) for item in task.space}
        study.enqueue_trial(nearest, {"is_entry": True}, skip_if_exists=True)
        return study, header


def _check_can_continue(study: optuna.Study, task: Task, options: TuneSpec) -> StudyHeader | None:
    """Returns the header of a study that has been started, and makes `task` use its cores and its search space."""
    name, advice = study.study_name, "choose another --study-name"
    has_trials = bool(study.get_trials(deepcopy=False))
    if (header := StudyHeader.read(study)) is None:
        if has_trials or study.directions != [optuna.study.StudyDirection.MAXIMIZE]:
            raise InputError(f"study {name} was made by RL Zoo or another tool, and takes no trials of ours; {advice}")
        return None
    for key, value in task.identity().items():
        if (before := header.identity.get(key, value)) != value:
            raise InputError(f"study {name} has {key} {before}, not {value}; {advice}")
    for env, core in header.cores.items():
        if task.is_core_automatic:
            task.cores[env] = core
        elif task.cores[env] != core:
            raise InputError(f"study {name} has core {core}, not {task.cores[env]}; {advice}")
    if not options.search_space:
        task.use_space(parse_space(header.space, f"study {name}"))
    if export_space(task.space) != header.space:
        raise InputError(f"study {name} has another search space, or fixes other keys; {advice}")
    return header


def _scales(task: Task, folder: StudyFolder) -> dict[str, Scale]:
    """With several envs. A good score is the one at which Gymnasium calls the env solved, or else the entry's."""
    scales = {}
    for env, spec in task.entries.items() if len(task.entries) > 1 else ():
        if (good := find_env(env, spec.gym_packages).reward_threshold) is None:
            make_printer(spec.verbose)(f"Training the entry for {env} once, to get a scale for its scores")
            run = train(task.run_of(task.plan(env, None), 0, folder.path / "scales", may_be_pruned=False))
            good = run.evaluations[run.timesteps].mean_reward
        scales[env] = scale_between(task.random_scores(env), good)
    return scales


def _why_nothing(ledger: TrialQueue, folder: StudyFolder) -> str:
    reasons = Counter(trial.user_attrs.get("error", "unknown") for trial in ledger.trials(TrialState.FAIL))
    if not reasons:
        return "no trial has run to its end"
    reason, count = reasons.most_common(1)[0]
    return (
        f"no trial has run to its end; {count} of {reasons.total()} failures were: {reason}. See {folder.trials_table}"
    )
