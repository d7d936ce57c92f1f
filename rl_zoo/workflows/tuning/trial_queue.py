"""Hands out trials, and gives those of dead workers another try.

Optuna's own heartbeats work only with a database and inside `optimize`; these work with any storage.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from rl_zoo.runs.folder import StudyFolder
from rl_zoo.runs.lock import process_exists
from rl_zoo.workflows.tuning.storage import turn

BEAT_SECONDS, SILENT_SECONDS = 30.0, 180.0

_MAX_DEATHS = 3
_COUNTED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING)


class TrialQueue:
    def __init__(self, study: optuna.Study, folder: StudyFolder, max_total: int | None) -> None:
        self.study, self._folder, self._max_total = study, folder, max_total
        self._running: dict[int, optuna.Trial] = {}

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def count(self) -> int:
        return len(self.trials(*_COUNTED))

    def start(self) -> optuna.Trial | None:
        """None once the study is full."""
        with turn(self._folder):
            self.retry_the_dead()
            if self._max_total and self.count() >= self._max_total:
                return None
            trial = self.study.ask()
            self._beat(trial)
            self._running[trial.number] = trial
            # Another machine may have taken the last place at the same moment. The lower number keeps it.
            if (
                self._max_total
                and trial.number not in [own.number for own in self.trials(*_COUNTED)][: self._max_total]
            ):
                self.fail(trial, "not run: the study was full")
                return None
            return trial

    def finish(self, trial: optuna.Trial, value: float | None) -> None:
        """With no value, it was pruned."""
        self._running.pop(trial.number, None)
        self.study.tell(
            trial, value, TrialState.PRUNED if value is None else TrialState.COMPLETE, skip_if_finished=True
        )

    def fail(self, trial: optuna.Trial, reason: str, retry: bool = False, died: bool = False) -> None:
        self._running.pop(trial.number, None)
        self._fail(self.trials()[trial.number], reason, retry, died)

    def retry_the_dead(self) -> None:
        for trial in self.trials(TrialState.RUNNING):
            if trial.number not in self._running and _is_dead(trial):
                self._fail(trial, "its process died", retry=True, died=True)

    @contextmanager
    def beating(self) -> Iterator[None]:
        def beat() -> None:
            while not done.wait(BEAT_SECONDS):
                for trial in list(self._running.values()):
                    with suppress(Exception):  # It has just ended, or the database is away for a moment.
                        self._beat(trial)

        done = threading.Event()
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _beat(self, trial: optuna.Trial) -> None:
        trial.set_user_attr("heartbeat", {"host": socket.gethostname(), "pid": os.getpid(), "time": time.time()})

    def _fail(self, trial: FrozenTrial, reason: str, retry: bool, died: bool) -> None:
        storage, attributes = self.study._storage, trial.user_attrs
        with suppress(UpdateFinishedTrialError):  # Another worker was first, and has seen to the retry.
            storage.set_trial_user_attr(trial._trial_id, "error", reason)
            storage.set_trial_state_values(trial._trial_id, TrialState.FAIL)
            carried: dict[str, Any] = {"deaths": attributes.get("deaths", 0) + died, "retry_of": trial.number}
            if retry and carried["deaths"] < _MAX_DEATHS:
                parameters = trial.system_attrs.get("fixed_params", {}) | trial.params
                self.study.enqueue_trial(parameters, carried | {"is_entry": attributes.get("is_entry", False)})


def _is_dead(trial: FrozenTrial) -> bool:
    started = trial.datetime_start.timestamp() if trial.datetime_start else time.time()
    beat = trial.user_attrs.get("heartbeat", {"host": None, "time": started})
    is_gone = beat["host"] == socket.gethostname() and not process_exists(beat["pid"])
    return is_gone or time.time() - beat["time"] > SILENT_SECONDS
