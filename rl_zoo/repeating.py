"""Does a small chore at intervals in a thread, so that it goes on whatever the run is busy with."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context


@contextmanager
def repeating(chore: Callable[[], None], seconds: float, name: str) -> Iterator[None]:
    """Call `chore` every `seconds` while the block lasts, in a thread called `name`."""
    has_ended = threading.Event()

    def repeat() -> None:
        # A signal that the system gave to this thread would not wake the main one from a call that blocks.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while not has_ended.wait(seconds):
            chore()

    # With the caller's context, a warning from the chore reaches the run's log.
    thread = threading.Thread(target=copy_context().run, args=[repeat], name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
