"""Opens a zip archive from anywhere, once its table of contents shows that reading it is safe."""

import zipfile
from pathlib import Path, PureWindowsPath
from typing import IO

from rl_zoo.errors import InputError

MAX_UNPACKED_BYTES = 2 * 1024**3

_MEGABYTE = 1024**2


def open_archive(source: Path | IO[bytes]) -> zipfile.ZipFile:
    """Open `source` for reading, unless a member's name points outside it or it unpacks to too much."""
    archive = zipfile.ZipFile(source)
    try:
        _check_names(archive)
        # The stated sizes are enough to go by, since `zipfile` reads no more of a member than that.
        check_size(sum(member.file_size for member in archive.infolist()))
    except InputError:
        archive.close()
        raise
    return archive


def _check_names(archive: zipfile.ZipFile) -> None:
    for name in archive.namelist():
        path = PureWindowsPath(name)  # It knows both kinds of separator.
        if path.anchor or ".." in path.parts:
            raise InputError(f"its member {name[:80]!r} points outside the archive")


def check_size(size: int) -> None:
    """Refuse a file that would take `size` bytes in memory, if that is too many."""
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"it unpacks to {size // _MEGABYTE:,} MB, and the limit is {MAX_UNPACKED_BYTES // _MEGABYTE:,} MB"
        )
