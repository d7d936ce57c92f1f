"""Trains a study's finalists again, all on the same fresh seeds, so that the winner is not just the luckiest."""

import threading
import time
from collections import deque
from statistics import fmean
from typing import NamedTuple

import optuna
from optuna.trial import FrozenTrial

from rl_zoo.errors import CalledOffError, describe
from rl_zoo.workflows.launching.pool import Trainer, WorkerDiedError
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.tuning.header import StudyHeader
from rl_zoo.workflows.tuning.ranking import Confirmation, confirmation_key, finalists
from rl_zoo.workflows.tuning.task import Task, final_reward
from rl_zoo.workflows.tuning.trial_attributes import is_entry


class _Pending(NamedTuple):
    trial: FrozenTrial
    seed_index: int


class Confirmations:
    """The confirmations that a study still lacks. Several threads may call `run_pending` at once."""

    def __init__(self, task: Task, study: optuna.Study, header: StudyHeader, deadline: float) -> None:
        """`deadline` is in seconds since the epoch."""
        self._task = task
        self._study = study
        self._header = header
        self._deadline = deadline
        self._lock = threading.Lock()
        self._pending = _list_pending(study, task.options.confirm_seeds)

    def run_pending(self, train: Trainer) -> None:
        """Run one after another with `train`. Each is stored at once, so that a later command can go on from there."""
        while (pending := self._take_next()) is not None:
            trial, seed_index = pending
            confirmation = Confirmation(seed=self._header.confirmation_seed(seed_index))
            try:
                confirmation["score"] = self._score(trial, confirmation["seed"], train)
            except CalledOffError:  # The time is up.
                return
            except WorkerDiedError:  # That says nothing of the trial, so it is left for a later command.
                continue
            except Exception as error:
                confirmation["error"] = describe(error)
            self._study.set_user_attr(confirmation_key(trial.number, seed_index), confirmation)

    def _take_next(self) -> _Pending | None:
        with self._lock:
            if self._pending and time.time() < self._deadline:
                return self._pending.popleft()
            return None

    def _score(self, trial: FrozenTrial, seed: int, train: Trainer) -> float:
        """Train with the trial's values on `seed` in each env, and return the mean of the final scores."""
        task = self._task
        drawn = None
        if not is_entry(trial):
            drawn = {dimension.key: dimension.decode(trial.params[dimension.name]) for dimension in task.space}
        with self._lock:
            plans = task.plan_all_envs(drawn)

        log_folder = task.folder.confirmation(trial.number)
        scores = []
        for env, plan in plans.items():
            run = train(
                task.prepare_run(plan, seed, log_folder, may_be_pruned=False), RunHooks(deadline=self._deadline)
            )
            scores.append(self._header.scaled_score(env, final_reward(run)))
        return fmean(scores)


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
