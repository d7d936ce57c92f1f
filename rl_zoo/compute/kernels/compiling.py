"""The `kernel` decorator: numba, with a cache that is optional and never stale."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
_SOURCES = sorted(file.read_bytes() for file in resources.files(__package__).iterdir() if file.name.endswith(".py"))
_DIGEST = f"{zlib.crc32(b''.join(_SOURCES)):08x}"


def kernel(function: Function) -> Function:
    """For a function that Python calls. It is compiled at its first call, or loaded from the cache."""
    # numba looks for changes in a function's own file only, not in those of the functions that it calls.
    function.__qualname__ += f"_{_DIGEST}"
    compiled: Any = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # There is no folder to write to.
        compiled._cache = _OptionalCache(function)
    return compiled


def kernel_part(function: Function) -> Function:
    """For a function that only kernels call. It is cached inside them."""
    return numba.extending.register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


class _OptionalCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):  # A damaged entry is compiled again.
            rtsys.initialize(context)  # numba would load its whole compiler here, which takes 30 MB.
            return self._load_overload(signature, context)
        with suppress(OSError):
            self.flush()
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


class _Notice(event.Listener):
    """Explains the wait, once."""

    given = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if not self.given and dispatcher.py_func.__qualname__.endswith(_DIGEST):
            self.given = True
            later = (
                "later runs load them from a cache"
                if isinstance(dispatcher._cache, _OptionalCache)
                else "set NUMBA_CACHE_DIR to a writable folder to keep them"
            )
            print(f"Compiling CPU kernels, which takes up to 20 s; {later}", file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
