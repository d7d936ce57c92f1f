"""Opens a zip from anywhere, once its table of contents shows that reading it is safe."""

import zipfile
from pathlib import Path, PureWindowsPath
from typing import IO

from rl_zoo.errors import InputError

MAX_UNPACKED_BYTES = 2 << 30


def open_archive(source: Path | IO[bytes]) -> zipfile.ZipFile:
    """`zipfile` reads no more of a member than its stated size."""
    archive = zipfile.ZipFile(source)
    try:
        for name in archive.namelist():
            path = PureWindowsPath(name)  # It knows both kinds of separator.
            if path.anchor or ".." in path.parts:
                raise InputError(f"its member {name[:80]!r} points outside the archive")
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
            raise InputError(f"it unpacks to {size >> 20:,} MB, and the limit is {MAX_UNPACKED_BYTES >> 20:,} MB")
    except InputError:
        archive.close()
        raise
    return archive
