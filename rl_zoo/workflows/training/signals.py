"""Turns SIGINT, SIGTERM and SIGUSR1 into a request to stop at the next safe point."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from rl_zoo.errors import STOP_SIGNALS, Stopped

# How long a run may go on after a signal, in order to reach a point where it can save.
GRACE_SECONDS = 20.0
# Signals this close together are one request: `timeout` and job managers signal a process and then its group.
_repeat_window_seconds = 0.05

_Handler = Callable[[int, FrameType | None], None]


class StopRequest:
    """Whether a signal has asked the run to stop. The run calls `check` at its safe points.

    If the grace runs out first, or a second signal comes, `Stopped` is raised wherever the work is.
    """

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self.is_urgent = False  # A second signal has come, so there is no time to save.
        self._received_at = math.inf
        self._alarm = ExitStack()

    @property
    def seconds_left(self) -> float:
        """What is left of the grace. Infinite before any signal."""
        return self._received_at + GRACE_SECONDS - time.monotonic()

    def check(self) -> None:
        """Raise `Stopped` if a signal has come."""
        if self.signal_number:
            raise Stopped(self.signal_number)

    def cancel_deadline(self) -> None:
        """Call this before saving, which the end of the grace must not cut short."""
        self._alarm.close()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.signal_number is None:
            self.signal_number = number
            self._received_at = time.monotonic()
            self._start_deadline()
        elif _is_new_request(self._received_at):
            self.is_urgent = True
            self.check()

    def _start_deadline(self) -> None:
        previous_handler = signal.signal(signal.SIGALRM, lambda number, frame: self.check())
        self._alarm.callback(signal.signal, signal.SIGALRM, previous_handler or signal.SIG_DFL)
        self._alarm.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_REAL, GRACE_SECONDS)


@contextmanager
def deferred_signals() -> Iterator[StopRequest]:
    """For work that saves before it stops: a signal is only noted in the request."""
    request = StopRequest()
    with _handling_stop_signals(request._on_signal):
        try:
            yield request
        finally:
            request.cancel_deadline()


@contextmanager
def raising_signals() -> Iterator[None]:
    """For work with nothing to save: a signal raises `Stopped` at once, and the block then ends in no other way."""
    last_request_at = -math.inf
    signal_number: int | None = None

    def raise_stopped(number: int, frame: FrameType | None) -> None:
        nonlocal last_request_at, signal_number
        if signal_number is None or _is_new_request(last_request_at):
            last_request_at = time.monotonic()
            signal_number = number
            raise Stopped(number)

    with _handling_stop_signals(raise_stopped):
        try:
            yield
        except Exception:
            # A library may put an error of its own in the place of `Stopped`, and so may cleaning up after it.
            if signal_number is None:
                raise
        if signal_number is not None:
            raise Stopped(signal_number)


def ignore_repeats() -> None:
    """Count all signals as one request, in a process whose pool or scheduler repeats them and kills it if need be."""
    global _repeat_window_seconds
    _repeat_window_seconds = math.inf


def _is_new_request(last_request_at: float) -> bool:
    return time.monotonic() > last_request_at + _repeat_window_seconds


@contextmanager
def _handling_stop_signals(handler: _Handler) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Python lets no other thread set a handler.
            for number in STOP_SIGNALS:
                previous_handler = signal.signal(number, handler)
                stack.callback(signal.signal, number, previous_handler or signal.SIG_DFL)
        yield
