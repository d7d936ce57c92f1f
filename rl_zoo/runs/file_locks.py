"""Locks on files, by `flock`. The system releases one when its file is closed, however the process ends.

Some network file systems have no locks. Callers then have to go by heartbeats.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import IO


class LockResult(Enum):
    """How an attempt to lock a file ended."""

    ACQUIRED = auto()
    BUSY = auto()
    UNSUPPORTED = auto()


def lock_file(file: IO[bytes] | int, *, shared: bool = False, wait: bool = False) -> LockResult:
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


@contextmanager
def locking_folder(path: Path, *, shared: bool = False, wait: bool = False) -> Iterator[LockResult]:
    """Try to lock a folder itself while the block lasts, and yield how that ended."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield lock_file(descriptor, shared=shared, wait=wait)
    finally:
        os.close(descriptor)
