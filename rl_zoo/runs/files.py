"""Writes files and claims folders in such a way that neither a crash nor a rival process breaks anything."""

import errno
import hashlib
import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rl_zoo.errors import InputError, WriteError
from rl_zoo.runs.run_names import parse_run_name

# A file is written as `.NAME.TAG.partial`, with a random tag of this many hexadecimal digits, and then renamed.
_TAG_LENGTH = 8
_PARTIAL_FILE_GLOB = f".*.{'[0-9a-f]' * _TAG_LENGTH}.partial"


@contextmanager
def atomic_write(path: Path) -> Iterator[io.BufferedRandom]:
    """Open a file that appears at `path` whole, or not at all."""
    with atomic_path(path) as partial, writing(path), partial.open("r+b") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path for another program to write to. Unless an error is raised, it then becomes `path`."""
    tag = uuid.uuid4().hex[:_TAG_LENGTH]
    partial = path.with_name(f".{path.name}.{tag}.partial")
    try:
        with writing(path):
            partial.touch(exist_ok=False)
        yield partial
        with writing(path):
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically, as UTF-8."""
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", errors="backslashreplace"))


def append_text(path: Path, text: str) -> None:
    """Add all of `text` to a file, or none of it."""
    content = text.encode("utf-8", errors="backslashreplace")
    with writing(path), path.open("ab", buffering=0) as file:
        n_written = file.write(content)
        if n_written < len(content):
            file.truncate(file.tell() - n_written)
            raise OSError(errno.ENOSPC, "no room for another row")


def read_whole_lines(path: Path) -> bytes:
    """Return a file that grows by appending, without a last line that is still being written or was cut short."""
    content = path.read_bytes()
    return content[: content.rfind(b"\n") + 1]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` into a `WriteError` that names `path`. The error of a full disk names no file."""
    try:
        yield
    except WriteError:
        raise
    except Exception as error:
        cause = _underlying_os_error(error)
        if cause is None:
            raise
        raise WriteError(f"cannot write {path}: {cause.strerror or cause}") from error


def _underlying_os_error(error: BaseException | None) -> OSError | None:
    """Find the `OSError` that led to `error`. torch and zipfile raise errors of their own on top of it."""
    while error is not None and not isinstance(error, OSError):
        error = error.__context__
    return error


def remove_partial_files(folder: Path) -> None:
    """Delete what `atomic_write` left in `folder`, or one level below it, when its process was killed."""
    for pattern in (_PARTIAL_FILE_GLOB, f"*/{_PARTIAL_FILE_GLOB}"):
        for path in folder.glob(pattern):
            with suppress(OSError):
                path.unlink()


def check_format(what: object, found: int, newest: int) -> None:
    """Refuse a file or a study that a later release wrote, in a format above the `newest` that we know."""
    if found > newest:
        raise InputError(f"{what} has format {found}, but this rl_zoo reads up to {newest}; upgrade it")


def numbered_folders(parent: Path, env_name: str) -> list[tuple[int, Path]]:
    """List the folders `ENV_N` and `ENV_N_UUID` in `parent` as pairs of N and path, lowest N first."""
    if not parent.is_dir():
        return []
    folders = []
    for path in parent.iterdir():
        name = parse_run_name(path.name)
        if name is not None and name.env_name == env_name:
            folders.append((name.number, path))
    return sorted(folders)


def claim_folder(parent: Path, env_name: str, with_uuid: bool = False) -> Path:
    """Make the next folder `ENV_N` in `parent`. No two callers get the same N, since only one `mkdir` can succeed."""
    parent.mkdir(parents=True, exist_ok=True)
    number = max((taken for taken, _ in numbered_folders(parent, env_name)), default=0)
    while True:
        number += 1
        path = parent / f"{env_name}_{number}"
        try:
            path.mkdir()
        except FileExistsError:
            continue
        # A rival may have made this N before us, and freed the plain name by adding its UUID.
        if any(taken == number and other != path for taken, other in numbered_folders(parent, env_name)):
            path.rmdir()
            continue
        if with_uuid:
            return path.rename(parent / f"{path.name}_{uuid.uuid4()}")
        return path


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
