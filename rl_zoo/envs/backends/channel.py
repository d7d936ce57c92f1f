"""Messages between two processes that take turns, quick to arrive and cheap to wait for.

A trip through a pipe, with the waking of the receiver, takes longer than a step of a quick env. So a message of one
byte goes through a mailbox in shared memory, and a process whose last wait was short stays awake to watch its mailbox.
It yields its core between looks, and sleeps on the pipe after a moment, or as soon as other work takes the core.
"""

import os
import threading
from multiprocessing.connection import Connection
from time import perf_counter

# The bytes of a mailbox.
_MESSAGE = 0
_IS_ASLEEP = 1
# Two values of `_MESSAGE` that are no message.
_EMPTY = 0
_SEE_THE_PIPE = 1
# Sent down the pipe, this makes a sleeper look at its mailbox. It may arrive when that is no longer needed.
_WAKE_UP = b""

# This covers the policy's turn between two steps, but no update.
_SPIN_SECONDS = 0.001
# A yield takes a microsecond on a core that nobody else wants.
_SECONDS_OF_A_TAKEN_YIELD = 0.0002
# On a shared core, sleeping is quicker too: the scheduler serves a process that wakes before one that has yielded.
_SECONDS_WITHOUT_SPINNING = 0.01


class Channel:
    """One process's end. Its `inbox` is the other's `outbox`. Neither sends twice without receiving in between."""

    def __init__(self, pipe: Connection, inbox: memoryview, outbox: memoryview, may_spin: bool) -> None:
        self._pipe = pipe
        self._inbox = inbox
        self._outbox = outbox
        self._may_spin = may_spin
        self._last_wait_was_short = False
        self._no_spinning_before = 0.0
        self._fence_lock = threading.Lock()
        self._fence_lock.acquire()

    def send(self, message: bytes) -> None:
        """Send a printable character, or more than one byte. What was written to shared memory arrives before it."""
        self._fence()
        if len(message) > 1:
            self._outbox[_MESSAGE] = _SEE_THE_PIPE
            self._pipe.send_bytes(message)
            return
        self._outbox[_MESSAGE] = message[0]
        self._fence()
        if self._outbox[_IS_ASLEEP]:
            self._pipe.send_bytes(_WAKE_UP)

    def receive(self) -> bytes:
        """Return the next message. If the other process has ended, raise an `EOFError` or a `ConnectionError`."""
        inbox = self._inbox
        started_at = perf_counter()
        if self._may_spin and self._last_wait_was_short and started_at > self._no_spinning_before:
            self._spin(until=started_at + _SPIN_SECONDS)
        message = b""
        if inbox[_MESSAGE] in (_EMPTY, _SEE_THE_PIPE):
            message = self._wait_on_pipe()
        message = message or bytes([inbox[_MESSAGE]])
        inbox[_MESSAGE] = _EMPTY
        self._fence()
        self._last_wait_was_short = perf_counter() - started_at < _SPIN_SECONDS
        return message

    def _spin(self, until: float) -> None:
        """Return when a message has come, the time is up, or other work has taken the core."""
        while self._inbox[_MESSAGE] == _EMPTY:
            yielded_at = perf_counter()
            os.sched_yield()
            now = perf_counter()
            if now - yielded_at > _SECONDS_OF_A_TAKEN_YIELD:
                self._no_spinning_before = now + _SECONDS_WITHOUT_SPINNING
                return
            if now > until:
                return

    def _wait_on_pipe(self) -> bytes:
        """Return a message from the pipe, or no bytes once there is one in the mailbox."""
        # Each side writes its own byte before it reads the other's, so a sleeper is never left asleep.
        self._inbox[_IS_ASLEEP] = True
        self._fence()
        message = _WAKE_UP
        while message == _WAKE_UP and self._inbox[_MESSAGE] in (_EMPTY, _SEE_THE_PIPE):
            message = self._pipe.recv_bytes()
        self._inbox[_IS_ASLEEP] = False
        return message

    def _fence(self) -> None:
        """Keep the CPU from moving any read or write across this point, as it never does across a lock."""
        self._fence_lock.release()
        self._fence_lock.acquire()
