"""Tells whether the process behind a run or a trial has died, from this machine or from another."""

import os
import socket
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Heartbeat:
    """The last sign of life of process `pid` on `host`. `time` is in seconds since the epoch."""

    host: str | None
    pid: int
    time: float

    @classmethod
    def now(cls) -> "Heartbeat":
        """Return a sign of life of this process."""
        return cls(socket.gethostname(), os.getpid(), time.time())

    def is_from_this_machine(self) -> bool:
        return self.host == socket.gethostname()

    def is_older_than(self, seconds: float) -> bool:
        return time.time() - self.time > seconds

    def has_exited(self) -> bool:
        """Tell whether the process is known to be gone, which only its own machine can know."""
        return self.is_from_this_machine() and not _process_exists(self.pid)

    def is_dead(self, silent_seconds: float) -> bool:
        """Tell whether the process is gone, or has been silent for so long that it is taken to be."""
        return self.has_exited() or self.is_older_than(silent_seconds)


def _process_exists(pid: int) -> bool:
    if pid <= 0:  # To `kill`, these numbers mean groups of processes.
        return False
    try:
        os.kill(pid, 0)  # Signal 0 is only checked, not sent.
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:  # It belongs to another user.
        return True
    return True
