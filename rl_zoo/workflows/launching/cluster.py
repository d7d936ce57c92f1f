"""A job under submitit, which would requeue it and exit the moment that it is warned."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rl_zoo.errors import Stopped
from rl_zoo.workflows.training import signals

Result = TypeVar("Result")
Launch = Callable[[Sequence[Callable[[], Any]], Path], list[Any]]
"""Runs tasks elsewhere, with its logs under a folder. Returns each one's result, or the text of its failure."""

_SECONDS_TO_BE_WARNED = 25  # Slurm pre-empts with SIGTERM, and the warning may follow it.


def saving_before_requeue(task: Callable[[], Result]) -> Result:
    warning = signal.Signals[f"SIG{os.environ.get('SUBMITIT_PREEMPT_SIGNAL', 'USR2')}"]
    requeue, warned = signal.getsignal(warning), list[int]()

    def on_warning(number: int, _frame: object) -> None:
        warned.append(number)
        if number != signal.SIGUSR1 and is_working:
            signal.raise_signal(signal.SIGUSR1)

    if not callable(requeue):  # Another launcher.
        return task()
    signals.ignore_repeats()
    is_working = True
    signal.signal(warning, on_warning)
    with signals.raising_signals():
        try:
            return task()
        except Stopped as stop:
            is_working, deadline = False, time.monotonic() + _SECONDS_TO_BE_WARNED
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, signal.SIG_IGN)
            while stop.number == signal.SIGTERM and not warned and time.monotonic() < deadline:
                time.sleep(0.1)
            if warned or stop.number == warning:
                requeue(warning, None)
            raise
