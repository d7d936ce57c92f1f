"""Tells whether a run is alive, and keeps a second process out of its folder.

A run's process holds a lock on a file in the folder. Where that lock cannot be seen, on a file system without locks or
from another machine, the run's heartbeat is the time at which it last rewrote or touched `run.json`.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO

from rl_zoo.errors import InputError, blame
from rl_zoo.repeating import repeating
from rl_zoo.runs.file_locks import LockResult, lock_file
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.heartbeat import Heartbeat
from rl_zoo.runs.record import RunRecord

_SECONDS_BETWEEN_HEARTBEATS = 30.0
_SILENT_SECONDS = 300
_LOCK_ATTEMPTS = 10
_SECONDS_BETWEEN_ATTEMPTS = 0.05


@contextmanager
def locked(folder: RunFolder, is_new: bool) -> Iterator[None]:
    """Hold the run's lock and keep up its heartbeat, or refuse if another process is still training in `folder`."""
    with blame(f"cannot write to {folder.path}"):
        folder.lock.parent.mkdir(exist_ok=True)
        file = folder.lock.open("ab")
    with file:
        result = _lock_with_retries(file)
        if result is LockResult.UNSUPPORTED:
            is_in_use = not is_new and _was_heard_from(folder)
        else:
            is_in_use = result is LockResult.BUSY
        if is_in_use:
            record = RunRecord.read(folder.record)
            raise InputError(f"{folder.path} is still running, as process {record.pid} on {record.host}")
        # In a thread, since one evaluation or one update may last longer than a run may be silent.
        with repeating(partial(_beat, folder), _SECONDS_BETWEEN_HEARTBEATS, "heartbeat"):
            yield


def is_alive(folder: RunFolder) -> bool:
    """Tell whether a process holds the run's lock."""
    try:
        with folder.lock.open("rb") as file:
            result = lock_file(file, shared=True)
    except OSError:
        return False
    if result is LockResult.UNSUPPORTED:
        return _was_heard_from(folder)
    return result is LockResult.BUSY


def status_of(run: RunFolder, record: RunRecord | None) -> str:
    """Return the status to show for `run`. `record` is None for a folder without a `run.json`, such as RL Zoo's.

    A killed process leaves `running` in its record, which is shown as `died`.
    """
    if record is None:
        return "finished" if run.final_model.is_file() else "unknown"
    if record.status == "running" and has_died(run, record):
        return "died"
    return record.status


def has_died(folder: RunFolder, record: RunRecord) -> bool:
    """Tell whether a run whose `record` says that it is running has lost its process."""
    if is_alive(folder):
        return False
    heartbeat = _last_heartbeat(folder, record)
    if not heartbeat.is_from_this_machine():
        # Another machine's lock may not show here.
        return heartbeat.is_dead(_SILENT_SECONDS)
    # A free lock settles it, even if another process has since been given the same pid.
    return folder.lock.exists() or heartbeat.has_exited()


def _lock_with_retries(file: IO[bytes]) -> LockResult:
    """Try several times, since `is_alive` in another process holds the lock for a moment."""
    for _ in range(_LOCK_ATTEMPTS):
        result = lock_file(file)
        if result is not LockResult.BUSY:
            return result
        time.sleep(_SECONDS_BETWEEN_ATTEMPTS)
    return LockResult.BUSY


def _beat(folder: RunFolder) -> None:
    with suppress(OSError):  # A new run has no record yet, and a failing disk is reported by the next write.
        os.utime(folder.record)


def _last_heartbeat(folder: RunFolder, record: RunRecord) -> Heartbeat:
    return Heartbeat(record.host, record.pid, time=folder.record.stat().st_mtime)


def _was_heard_from(folder: RunFolder) -> bool:
    """Tell whether the run has said lately that it is running."""
    record = RunRecord.read(folder.record)
    return record.status == "running" and not _last_heartbeat(folder, record).is_older_than(_SILENT_SECONDS)
