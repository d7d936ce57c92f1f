"""Whether a run is alive. Its process holds a lock, which the system releases however the process ends."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

from rl_zoo.errors import InputError, blame
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord

_SILENT_SECONDS = 300


@contextmanager
def locked(folder: RunFolder, is_new: bool) -> Iterator[None]:
    with blame(f"cannot write to {folder.path}"):
        folder.lock.parent.mkdir(exist_ok=True)
        file = folder.lock.open("ab")
    with file:
        for _ in range(10):  # `is_alive` holds it for a moment.
            if (got := _take(file, fcntl.LOCK_EX)) is not False:
                break
            time.sleep(0.05)
        if got is False or (got is None and not is_new and _was_heard_from(folder)):
            record = RunRecord.read(folder.record)
            raise InputError(f"{folder.path} is still running, as process {record.pid} on {record.host}")
        yield


def is_alive(folder: RunFolder) -> bool:
    try:
        with folder.lock.open("rb") as file:
            got = _take(file, fcntl.LOCK_SH)
    except OSError:
        return False
    return _was_heard_from(folder) if got is None else not got


def has_died(folder: RunFolder, record: Mapping[str, Any]) -> bool:
    """For a run that says it is running. Another machine's lock may not show here."""
    if record.get("host") != socket.gethostname():
        return not (is_alive(folder) or time.time() - folder.record.stat().st_mtime < _SILENT_SECONDS)
    return not (is_alive(folder) if folder.lock.exists() else process_exists(record.get("pid", 0)))


def process_exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return pid > 0


def _take(file: IO[bytes], kind: int) -> bool | None:
    """None on a file system that has no locks."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def _was_heard_from(folder: RunFolder) -> bool:
    is_recent = time.time() - folder.record.stat().st_mtime < _SILENT_SECONDS
    return is_recent and RunRecord.read(folder.record).status == "running"
