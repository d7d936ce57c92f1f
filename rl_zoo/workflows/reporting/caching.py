"""Remembers what was computed from some files, until one of them changes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

_MAX_RESULTS = 400  # Each has a few thousand numbers.

_results: OrderedDict[Hashable, tuple[Hashable, Any]] = OrderedDict()
# This also keeps the dashboard's threads from holding several large files in memory at once.
_lock = threading.RLock()


def until_changed(files: Sequence[Path], purpose: Hashable, compute: Callable[[], Result]) -> Result:
    """Return `compute()`, or its last result for these `files` and this `purpose` if they are as they were."""
    key = (tuple(file.absolute() for file in files), purpose)
    state = tuple(map(_state_of, files))
    with _lock:
        if key not in _results or _results[key][0] != state:
            _results[key] = (state, compute())
        _results.move_to_end(key)
        if len(_results) > _MAX_RESULTS:
            _results.popitem(last=False)
        return _results[key][1]


def _state_of(file: Path) -> Hashable:
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
