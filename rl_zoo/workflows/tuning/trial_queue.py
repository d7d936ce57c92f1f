"""Hands out a study's trials, records how they end, and gives those of dead workers another try.

Optuna's own heartbeats work only with a database and inside `Study.optimize`. These work with any storage.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from rl_zoo.runs.heartbeat import Heartbeat
from rl_zoo.runs.study_folder import StudyFolder
from rl_zoo.workflows.tuning.storage import study_lock
from rl_zoo.workflows.tuning.trial_attributes import attributes_of, attributes_of_retry, set_attributes

HEARTBEAT_SECONDS = 30.0
SILENT_SECONDS = 180.0  # A trial without a heartbeat for this long is taken for dead.

MAX_DEATHS = 3  # The values themselves may be what kills the process, for instance by running out of memory.

_COUNTED_STATES = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING)


class TrialQueue:
    """This process's view of the trials of `study`, which other workers may be adding to."""

    def __init__(self, study: optuna.Study, folder: StudyFolder, max_total: int | None = None) -> None:
        """No trial is handed out once the study has `max_total` that have not failed."""
        self.study = study
        self._folder = folder
        self._max_total = max_total
        self._running_here: dict[int, optuna.Trial] = {}

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        """List the study's trials that are in one of `states`, or with no states, all of them."""
        return self.study.get_trials(deepcopy=False, states=states or None)

    def count(self) -> int:
        """Count the trials that `max_total` limits."""
        return len(self.trials(*_COUNTED_STATES))

    def start(self) -> optuna.Trial | None:
        """Start a trial that is waiting, or else a new one. Return None once the study is full."""
        with study_lock(self._folder):
            self.retry_dead_trials()
            if self._max_total and self.count() >= self._max_total:
                return None
            trial = self.study.ask()
            _send_heartbeat(trial)
            self._running_here[trial.number] = trial
            if self._is_one_too_many(trial):
                self.fail(trial, "not run: the study was full")
                return None
            return trial

    def complete(self, trial: optuna.Trial, score: float) -> None:
        self._running_here.pop(trial.number, None)
        self.study.tell(trial, score, TrialState.COMPLETE, skip_if_finished=True)

    def prune(self, trial: optuna.Trial) -> None:
        self._running_here.pop(trial.number, None)
        self.study.tell(trial, state=TrialState.PRUNED, skip_if_finished=True)

    def fail(self, trial: optuna.Trial, reason: str, retry: bool = False, died: bool = False) -> bool:
        """Record why `trial` failed, and return whether this has enqueued its values again.

        With `retry` it does so, unless they have `died` too often.
        """
        self._running_here.pop(trial.number, None)
        return self._fail(self.trials()[trial.number], reason, retry=retry, died=died)

    def retry_dead_trials(self) -> None:
        """Fail the running trials whose workers have died, and enqueue their values again."""
        for trial in self.trials(TrialState.RUNNING):
            if trial.number not in self._running_here and _last_heartbeat(trial).is_dead(SILENT_SECONDS):
                self._fail(trial, "its process died", retry=True, died=True)

    @contextmanager
    def sending_heartbeats(self) -> Iterator[None]:
        """Keep telling other workers, from a thread, that the trials which run here are alive."""
        done = threading.Event()

        def send_until_done() -> None:
            while not done.wait(HEARTBEAT_SECONDS):
                for trial in list(self._running_here.values()):
                    with suppress(Exception):  # It has just ended, or the database is away for a moment.
                        _send_heartbeat(trial)

        threading.Thread(target=send_until_done, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _is_one_too_many(self, trial: optuna.Trial) -> bool:
        """Tell whether another machine took the last place at the same moment. The lower number keeps it."""
        if not self._max_total:
            return False
        admitted = self.trials(*_COUNTED_STATES)[: self._max_total]
        return all(other.number != trial.number for other in admitted)

    def _fail(self, trial: FrozenTrial, reason: str, retry: bool, died: bool) -> bool:
        deaths = attributes_of(trial).get("deaths", 0)
        if died:
            deaths += 1
        # Optuna has no public way to set an attribute of a trial that another process started.
        storage = self.study._storage
        try:
            storage.set_trial_user_attr(trial._trial_id, "error", reason)
            storage.set_trial_state_values(trial._trial_id, TrialState.FAIL)
        except UpdateFinishedTrialError:  # Another worker was first, and has seen to the retry.
            return False
        if not retry or deaths >= MAX_DEATHS:
            return False
        # Optuna keeps the values of an enqueued trial in `fixed_params`, and copies each to `params` only when the
        # trial asks for it. This one may have died before it had asked for all.
        parameters = trial.system_attrs.get("fixed_params", {}) | trial.params
        self.study.enqueue_trial(parameters, user_attrs=dict(attributes_of_retry(trial, deaths)))
        return True


def _send_heartbeat(trial: optuna.Trial) -> None:
    set_attributes(trial, heartbeat=asdict(Heartbeat.now()))


def _last_heartbeat(trial: FrozenTrial) -> Heartbeat:
    """Return the trial's heartbeat. Before the first, its start counts as one from an unknown machine."""
    attributes = attributes_of(trial)
    if "heartbeat" in attributes:
        return Heartbeat(**attributes["heartbeat"])
    start_time = trial.datetime_start.timestamp() if trial.datetime_start else time.time()
    return Heartbeat(host=None, pid=0, time=start_time)
