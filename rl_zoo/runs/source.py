"""Keeps a run's copies of the user's code, and compares the code of two runs.

`run.json` has a hash for each file under `source`, and each resume that found other code has its own `source`.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from rl_zoo.runs.files import atomic_write, writing
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord
from rl_zoo.source.files import SourceFile

Hashes: TypeAlias = Mapping[str, str]
"""The hash of each file, by its name."""

_SHOWN_DIGITS = 6


def hashes_of(files: Iterable[SourceFile]) -> dict[str, str]:
    return {file.name: file.digest for file in files}


def changed_files(old: Hashes | None, new: Hashes | None) -> list[str]:
    """The names of the files whose code differs. Code that is unknown, or that was only renamed, does not differ."""
    if old is None or new is None or sorted(old.values()) == sorted(new.values()):
        return []
    return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def latest_hashes(record: RunRecord) -> Hashes | None:
    """The code with which the run has last trained. It is None for a run of release 0.1."""
    return _versions(record)[-1] if record.source is not None else None


def code_versions(record: RunRecord) -> Hashes | None:
    """A short hash for each file. One that changed in mid-run has all of its own, as in "1a2b3c+4d5e6f"."""
    if record.source is None:
        return None
    digests: dict[str, list[str]] = {}
    for hashes in _versions(record):
        for name, digest in hashes.items():
            digests.setdefault(name, []).append(digest[:_SHOWN_DIGITS])
    return {name: "+".join(dict.fromkeys(digests[name])) for name in digests}


def latest_copies(folder: RunFolder, record: RunRecord) -> Path:
    """The folder with the copies of the code with which the run has last trained."""
    changes = [number for number, resume in enumerate(record.resumes, start=1) if "source" in resume]
    return folder.source / f"resume-{changes[-1]}" if changes else folder.source


def write_copies(folder: RunFolder, record: RunRecord, files: Iterable[SourceFile]) -> None:
    for file in files:
        if file.content is None:
            continue
        path = latest_copies(folder, record) / file.name
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as copy:
            copy.write(file.content)


def _versions(record: RunRecord) -> list[Hashes]:
    return [record.source or {}, *(resume["source"] for resume in record.resumes if "source" in resume)]
