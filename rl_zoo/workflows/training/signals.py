"""Turns SIGINT, SIGTERM and SIGUSR1 into a request to stop at the next safe point."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rl_zoo.errors import STOP_SIGNALS, Stopped

GRACE_SECONDS = 20.0
_echo_seconds = 0.05  # `timeout` and job managers signal a process and then its group. That is one request.


class StopRequest:
    """When the grace runs out, or at a second signal, `Stopped` is raised wherever the work is."""

    def __init__(self) -> None:
        self.number: int | None = None
        self.is_urgent = False
        self._since, self._alarm = math.inf, ExitStack()

    @property
    def seconds_left(self) -> float:
        return self._since + GRACE_SECONDS - time.monotonic()

    def check(self) -> None:
        if self.number:
            raise Stopped(self.number)

    def cancel_deadline(self) -> None:
        """For saving, which the end of the grace must not cut short."""
        self._alarm.close()

    def _receive(self, number: int, _frame: object) -> None:
        if self.number is None:
            self.number, self._since = number, time.monotonic()
            before = signal.signal(signal.SIGALRM, lambda *_: self.check())
            self._alarm.callback(signal.signal, signal.SIGALRM, before or signal.SIG_DFL)
            self._alarm.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_REAL, GRACE_SECONDS)
        elif _is_second_request(self._since):
            self.is_urgent = True
            self.check()


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    request = StopRequest()
    with _handling(request._receive):
        try:
            yield request
        finally:
            request.cancel_deadline()


@contextmanager
def raising_signals() -> Iterator[None]:
    """For work with nothing to save: a signal raises `Stopped` at once."""
    since = math.inf

    def receive(number: int, _frame: object) -> None:
        nonlocal since
        if since == math.inf or _is_second_request(since):
            since = time.monotonic()
            raise Stopped(number)

    with _handling(receive):
        yield


def _is_second_request(first_at: float) -> bool:
    return time.monotonic() > first_at + _echo_seconds


def ignore_repeats() -> None:
    """For a process whose pool or scheduler signals it more than once, and kills it if need be."""
    global _echo_seconds
    _echo_seconds = math.inf


@contextmanager
def _handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                stack.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield
