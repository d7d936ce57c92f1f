"""Lets a job on a cluster save its run before it is requeued.

Slurm warns a job with a signal before its time is up. submitit answers by requeueing the job and exiting at once, which
would lose all training since the last resume state. So we take that signal first, and pass it on once the run is saved.
"""

import os
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from rl_zoo.errors import Stopped
from rl_zoo.workflows.training.signals import ignore_repeats, raising_signals

Result = TypeVar("Result")

_SECONDS_TO_WAIT_FOR_WARNING = 25  # Slurm pre-empts a job with SIGTERM, and the warning may follow it.


class Launch(Protocol):
    """Runs tasks elsewhere, as one of Hydra's launchers does."""

    def __call__(self, tasks: Sequence[Callable[[], Result]], log_folder: Path, /) -> list[Result | str]:
        """Return each task's result, or the text of its failure. The launcher's logs go under `log_folder`."""


def saving_before_requeue(task: Callable[[], Result]) -> Result:
    """Call `task` in such a way that submitit's warning stops it, and requeues the job only once it has saved."""
    warning_name = os.environ.get("SUBMITIT_PREEMPT_SIGNAL", "USR2")
    warning_signal = signal.Signals[f"SIG{warning_name}"]
    requeue = signal.getsignal(warning_signal)
    if not callable(requeue):  # The launcher is not submitit.
        return task()

    is_working = True
    was_warned = False

    def on_warning(number: int, _frame: object) -> None:
        nonlocal was_warned
        was_warned = True
        if is_working and number != signal.SIGUSR1:
            signal.raise_signal(signal.SIGUSR1)  # At this signal, a run saves and raises `Stopped`.

    def wait_for_warning() -> None:
        deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_WARNING
        while not was_warned and time.monotonic() < deadline:
            time.sleep(0.1)

    ignore_repeats()
    signal.signal(warning_signal, on_warning)
    with raising_signals():
        try:
            return task()
        except Stopped as stop:
            is_working = False
            # The run is saved. No further signal may keep the job from being requeued.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            if stop.number == signal.SIGTERM:
                wait_for_warning()
            # If the warning is one of our own stop signals, it never reaches `on_warning`.
            if was_warned or stop.number == warning_signal:
                requeue(warning_signal, None)
            raise
