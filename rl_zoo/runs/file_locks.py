"""Locks on files, by `flock`. The system releases one when its file is closed, however the process ends.

Some network file systems have no locks. Callers then have to go by heartbeats.
"""

import fcntl
from enum import Enum, auto
from typing import IO


class LockResult(Enum):
    """How an attempt to lock a file ended."""

    ACQUIRED = auto()
    BUSY = auto()
    UNSUPPORTED = auto()


def lock_file(file: IO[bytes], *, shared: bool = False, wait: bool = False) -> LockResult:
    """Lock `file` until it is closed. Several may hold a `shared` lock at once. With `wait`, it is never busy."""
    operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    try:
        fcntl.flock(file, operation)
    except BlockingIOError:
        return LockResult.BUSY
    except OSError:
        return LockResult.UNSUPPORTED
    return LockResult.ACQUIRED
