"""Turns SIGINT and SIGTERM into a stop at the next safe point."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rl_zoo.errors import Stopped


@contextmanager
def deferred_signals() -> Iterator[Callable[[], None]]:
    """Yields a function that raises `Stopped` once a signal has come. A second signal raises at once."""
    received: list[int] = []

    def check() -> None:
        if received:
            raise Stopped(received[0])

    def note(number: int, _frame: object) -> None:
        check()
        received.append(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, note) or signal.SIG_DFL)
        yield check
