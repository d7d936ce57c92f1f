"""Trains a study's finalists again, all on the same fresh seeds, so that the winner is not just the luckiest."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import optuna
from optuna.trial import FrozenTrial

from rl_zoo.console import warn
from rl_zoo.errors import CalledOffError, TrainingError, WriteError, describe
from rl_zoo.workflows.launching.pool import Trainer, WorkerDiedError
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.tuning.header import StudyHeader
from rl_zoo.workflows.tuning.ranking import (
    Confirmation,
    confirmation_errors,
    confirmation_key,
    confirmed_scores,
    finalists,
)
from rl_zoo.workflows.tuning.task import Task
from rl_zoo.workflows.tuning.trial_attributes import is_baseline
from rl_zoo.workflows.tuning.trial_queue import MAX_DEATHS


class _Pending(NamedTuple):
    trial: FrozenTrial
    seed_index: int
    deaths: int = 0


class Confirmations:
    """The confirmations that a study still lacks. Several threads may call `run_pending` at once.

    `faults` says why some had to be left for a later command, though there was time for them.
    """

    def __init__(self, task: Task, study: optuna.Study, header: StudyHeader, deadline: float) -> None:
        """`deadline` is in seconds since the epoch."""
        self._task = task
        self._study = study
        self._header = header
        self._deadline = deadline
        self._lock = threading.Lock()
        self._pending = _list_pending(study, task.options.confirm_seeds)
        self.faults: list[str] = []

    def run_pending(self, train: Trainer) -> None:
        """Run one after another with `train`. Each is stored at once, so that a later command can go on from there."""
        while (pending := self._take_next()) is not None:
            trial, seed_index, _ = pending
            confirmation = Confirmation(seed=self._header.confirmation_seed(seed_index))
            try:
                confirmation["score"] = self._score(trial, confirmation["seed"], train)
            except CalledOffError:  # The time is up.
                return
            except (WorkerDiedError, WriteError) as error:  # These say nothing of the trial, so they are not stored.
                self._retry(pending, describe(error))
                continue
            except Exception as error:
                confirmation["error"] = describe(error)
            self._study.set_user_attr(confirmation_key(trial.number, seed_index), confirmation)

    def _retry(self, pending: _Pending, reason: str) -> None:
        deaths = pending.deaths + 1
        with self._lock:
            if deaths < MAX_DEATHS:
                self._pending.appendleft(pending._replace(deaths=deaths))
            else:
                self.faults.append(f"a run of trial {pending.trial.number} failed {deaths} times: {reason}")

    def _take_next(self) -> _Pending | None:
        with self._lock:
            if self._pending and time.time() < self._deadline:
                return self._pending.popleft()
            return None

    def _score(self, trial: FrozenTrial, seed: int, train: Trainer) -> float:
        """Train with the trial's values on `seed` in each env, and return the mean of the final scores."""
        task = self._task
        drawn = None
        if not is_baseline(trial):
            drawn = {dimension.key: dimension.decode(trial.params[dimension.name]) for dimension in task.space}
        with self._lock:
            plans = task.plan_all_envs(drawn)

        log_folder = task.folder.confirmation(trial.number)
        scores = []
        for env, plan in plans.items():
            run = train(
                task.prepare_run(plan, seed, log_folder, may_be_pruned=False), RunHooks(deadline=self._deadline)
            )
            scores.append(self._header.scaled_score(env, task.final_score(run)))
        return fmean(scores)


def check_confirmed(study: optuna.Study, n_seeds: int, faults: Sequence[str]) -> None:
    """Say what the confirmation on `n_seeds` lacks. If `faults` kept it from its end, or no finalist is left, raise."""
    errors = confirmation_errors(study)
    for number, error in errors.items():
        warn(f"trial {number} failed on a fresh seed: {error}")

    if _list_pending(study, n_seeds):
        advice = "the same command with --n-trials 0 completes it"
        if faults:
            raise TrainingError(f"the confirmation is incomplete, since {faults[0]}; {advice}")
        warn(f"the confirmation is incomplete; {advice}")
    elif errors and not confirmed_scores(study):
        raise TrainingError("every finalist failed on a fresh seed, so the best trial is not confirmed")


def _list_pending(study: optuna.Study, n_seeds: int) -> deque[_Pending]:
    """Go seed by seed, so that if time runs out, the finalists can be compared on the seeds that they all have."""
    stored = study.user_attrs
    trials = finalists(study)
    pending: deque[_Pending] = deque()
    for seed_index in range(n_seeds):
        for trial in trials:
            if confirmation_key(trial.number, seed_index) not in stored:
                pending.append(_Pending(trial, seed_index))
    return pending
