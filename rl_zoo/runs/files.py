"""Writing files and claiming folders so that a crash or a rival process breaks nothing."""

import io
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rl_zoo.errors import InputError, WriteError


@contextmanager
def atomic_write(path: Path) -> Iterator[io.BufferedRandom]:
    """A file that appears at `path` whole, or not at all."""
    with atomic_path(path) as partial, writing(path), partial.open("r+b") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """The same, for another program to write to."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with writing(path):
            partial.touch(exist_ok=False)
        yield partial
        with writing(path):
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in the error, which a full disk does not do."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, OSError):  # torch and zipfile raise errors of their own on top.
            cause = cause.__context__
        if cause is None or isinstance(error, WriteError):
            raise
        raise WriteError(f"cannot write {path}: {getattr(cause, 'strerror', None) or cause}") from error


def remove_partial_files(folder: Path) -> None:
    """What `atomic_write` left behind when its process was killed."""
    for pattern in ("", "*/"):
        for path in folder.glob(f"{pattern}.*.{'[0-9a-f]' * 8}.partial"):
            with suppress(OSError):
                path.unlink()


def check_format(what: object, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(f"{what} has format {found}, but this rl_zoo reads up to {newest}; upgrade it")


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", errors="backslashreplace"))


def numbered_folders(parent: Path, stem: str) -> list[tuple[int, Path]]:
    """The entries `STEM_N` and `STEM_N_UUID` of `parent`, in the order of N."""
    pattern = re.compile(rf"{re.escape(stem)}_(\d+)(_[0-9a-f-]{{36}})?")
    matches = ((pattern.fullmatch(path.name), path) for path in (parent.iterdir() if parent.is_dir() else ()))
    return sorted((int(match[1]), path) for match, path in matches if match)


def claim_folder(parent: Path, stem: str, with_uuid: bool = False) -> Path:
    """Make the next `STEM_N`. No two callers get one N, since only one `mkdir` can succeed."""
    parent.mkdir(parents=True, exist_ok=True)
    number = max((number for number, _ in numbered_folders(parent, stem)), default=0)
    while True:
        number += 1
        path = parent / f"{stem}_{number}"
        try:
            path.mkdir()
        except FileExistsError:
            continue
        # A rival may have held this N and renamed it already.
        if any(taken == number and other != path for taken, other in numbered_folders(parent, stem)):
            path.rmdir()
            continue
        return path.rename(parent / f"{path.name}_{uuid.uuid4()}") if with_uuid else path
