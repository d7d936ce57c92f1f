"""A run's tags and its note are in `run.json`, which the run itself rewrites every few seconds.

So whoever writes that file does it under a lock, and takes what is the other side's from the file as it then is.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rl_zoo.errors import InputError
from rl_zoo.runs.file_locks import lock_file
from rl_zoo.runs.files import writing
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord, read_stored_record, write_stored_record


def save_record(folder: RunFolder, record: RunRecord) -> None:
    """Write the run's own record, with the tags and the note that the file has by now."""
    with _record_lock(folder):
        with suppress(OSError, ValueError):  # A new run has no file yet.
            stored = read_stored_record(folder.record)
            record.tags = stored.get("tags", [])
            record.note = stored.get("note")
        record.write(folder.record)


def annotate(
    folder: RunFolder, add: Sequence[str] = (), remove: Sequence[str] = (), note: str | None = None
) -> RunRecord:
    """Change a run's tags, and its note unless that is None. An empty note is none. Return the record."""
    add = check_tags(add)
    RunRecord.read(folder.record)  # This refuses a damaged file, and one of a later release.
    with _record_lock(folder):
        stored = read_stored_record(folder.record)
        stored["tags"] = [tag for tag in dict.fromkeys([*stored.get("tags", ()), *add]) if tag not in remove]
        if note is not None:
            stored["note"] = note.strip() or None
        # The time of the file is the run's heartbeat, and this is no sign of its life.
        heartbeat = folder.record.stat()
        write_stored_record(folder.record, stored)
        os.utime(folder.record, ns=(heartbeat.st_atime_ns, heartbeat.st_mtime_ns))
    return RunRecord.from_stored(stored)


def check_tags(texts: Sequence[str]) -> list[str]:
    """Return each tag once. Several may be joined by commas, as `runs` shows them."""
    tags = [tag.strip() for text in texts for tag in text.split(",") if tag.strip()]
    if texts and not tags:
        raise InputError("a tag cannot be empty")
    return list(dict.fromkeys(tags))


@contextmanager
def _record_lock(folder: RunFolder) -> Iterator[None]:
    with writing(folder.record):
        folder.record_lock.parent.mkdir(exist_ok=True)
        file = folder.record_lock.open("ab")
    with file:
        lock_file(file, wait=True)
        yield
