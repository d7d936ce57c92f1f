"""Starts a study, or checks that a command may continue the one that is stored."""

from typing import cast

import optuna
from optuna.study import StudyDirection
from optuna.trial import TrialState

from rl_zoo.config.search import export_space, parse_space
from rl_zoo.console import warn_once
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.source import changed_files
from rl_zoo.workflows.tuning.header import StudyHeader
from rl_zoo.workflows.tuning.sampling import make_pruner
from rl_zoo.workflows.tuning.scaling import measure_scales
from rl_zoo.workflows.tuning.storage import open_storage, study_lock
from rl_zoo.workflows.tuning.task import Task
from rl_zoo.workflows.tuning.trial_attributes import TrialAttributes

_DIRECTIONS = {"max": StudyDirection.MAXIMIZE, "min": StudyDirection.MINIMIZE}


def open_study(task: Task) -> tuple[optuna.Study, StudyHeader]:
    """Start the study of `task`, or continue it. `task` takes on the study's cores, backends and search space."""
    options = task.options
    folder = task.folder

    # A storage that the user named is tried before the folder is made, so that a refusal leaves no folder behind.
    storage = None
    if options.storage:
        storage = open_storage(options.storage, folder, create=True)
        if task.name in optuna.get_all_study_names(storage):
            _continue_study(optuna.load_study(study_name=task.name, storage=storage), task)

    if folder.runs_root:
        with blame("--optimization-log-path"):
            folder.runs.mkdir(parents=True, exist_ok=True)
    with blame("--log-folder"):
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.lock.touch()
    pruner = make_pruner(options, task.n_evaluations, n_runs=options.seeds_per_trial * len(task.entries))
    with study_lock(folder):
        if storage is None:
            storage = open_storage(None, folder, create=True)
        study = optuna.create_study(
            storage=storage,
            study_name=task.name,
            pruner=pruner,
            direction=_DIRECTIONS[options.direction],
            load_if_exists=True,
        )
        header = _continue_study(study, task) or _start_study(study, task)
        task.backends = dict(header.backends)
        if not study.get_trials(deepcopy=False):  # It is new, or its first command was stopped just here.
            attributes = TrialAttributes(is_entry=True)
            study.enqueue_trial(task.entry_parameters(), user_attrs=dict(attributes), skip_if_exists=True)
    return study, header


def _start_study(study: optuna.Study, task: Task) -> StudyHeader:
    """Give an empty study its header."""
    header = StudyHeader(
        identity=task.identity(),
        cores=task.cores,
        backends=task.choose_backends(),
        space=export_space(task.space),
        seed=task.spec.seed,
        scales=measure_scales(task),
        source=task.source,
    )
    header.write(study)
    return header


def _continue_study(study: optuna.Study, task: Task) -> StudyHeader | None:
    """Check that `task` fits `study`, fill in what it left open, and return the header. An empty study has none."""
    # Asked first: a worker on another machine writes the header before it adds a trial.
    has_trials = bool(study.get_trials(deepcopy=False))
    header = StudyHeader.read(study)
    if header is None:
        if has_trials or study.directions != [_DIRECTIONS[task.options.direction]]:
            raise _refusal(study, "was made by RL Zoo or another tool, and takes no trials of ours")
        return None

    if _never_got_its_objective(study, header, task):
        return None

    # The number of envs decides which episodes are played, and release 0.1 took one by default.
    task.max_eval_envs = min(task.max_eval_envs, cast(int, header.identity["n_eval_envs"]))
    task.keep_entries_of(header.identity)
    for key, value in task.identity().items():
        # A key that the header lacks came with a later release, or did not matter to the first command.
        if key in header.identity and header.identity[key] != value:
            raise _refusal(study, f"has {key} {header.identity[key]}, not {value}")

    for env, core in header.cores.items():
        if task.is_core_automatic:
            task.cores[env] = core
        elif task.cores[env] != core:
            raise _refusal(study, f"has core {core}, not {task.cores[env]}")

    if not task.options.search_space:
        task.use_space(parse_space(header.space, f"study {study.study_name}"))
    if export_space(task.space) != header.space:
        raise _refusal(study, "has another search space, or fixes other keys")
    changed = changed_files(header.source, task.source)
    if changed:
        warn_once(
            f"{', '.join(changed)} has changed since study {study.study_name} began, so its trials may not be "
            "comparable; another --study-name starts afresh"
        )
    return header


def _never_got_its_objective(study: optuna.Study, header: StudyHeader, task: Task) -> bool:
    """A study whose objective was misspelt has no score, so it may begin again with the right one."""
    has_other_objective = header.identity["objective"] != task.options.objective
    has_same_direction = header.identity["direction"] == task.options.direction
    states = {trial.state for trial in study.get_trials(deepcopy=False)}
    return has_other_objective and has_same_direction and states <= {TrialState.FAIL, TrialState.WAITING}


def _refusal(study: optuna.Study, reason: str) -> InputError:
    return InputError(f"study {study.study_name} {reason}; choose another --study-name")
