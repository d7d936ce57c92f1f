"""The decorators that make a function a kernel: numba, with a cache that is optional and never stale."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.typing import Signature

Function = TypeVar("Function", bound=Callable[..., Any])

_NUMBA_OPTIONS = {
    "nogil": True,  # So that threads run kernels side by side.
    "error_model": "numpy",  # A division by zero gives infinity, and costs no check.
    "fastmath": {"contract", "reassoc", "nsz"},  # Sums may be reordered to vectorise. NaN keeps its meaning.
    "no_cfunc_wrapper": True,
}
_PACKAGE = Path(__file__).parents[2]


def _is_kernel_module(name_parts: tuple[str, ...] | list[str]) -> bool:
    """Kernels live in modules and packages that are named `kernels`."""
    return "kernels" in name_parts


def _digest_of_kernel_sources() -> str:
    checksum = 0
    for path in sorted(_PACKAGE.rglob("*.py")):
        if _is_kernel_module(path.relative_to(_PACKAGE).with_suffix("").parts):
            checksum = zlib.crc32(path.read_bytes(), checksum)
    return f"{checksum:08x}"


# numba looks for changes only in a function's own file, not in the files of the functions that it calls.
# With this in each kernel's name, a change to any of them makes for a new cache entry.
_DIGEST = _digest_of_kernel_sources()


def kernel(function: Function) -> Function:
    """Mark a function that Python calls. It is compiled at its first call, or loaded from the cache."""
    _check_is_in_digest(function)
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher = numba.njit(**_NUMBA_OPTIONS)(function)
    with suppress(RuntimeError):  # There is no folder to write to.
        dispatcher._cache = _OptionalCache(function)
    return dispatcher


def kernel_part(function: Function) -> Function:
    """Mark a function that only kernels call. It is compiled and cached inside them."""
    _check_is_in_digest(function)
    return numba.extending.register_jitable(**_NUMBA_OPTIONS)(function)


def _check_is_in_digest(function: Callable[..., Any]) -> None:
    if not _is_kernel_module(function.__module__.split(".")):
        raise TypeError(
            f"{function.__module__}.{function.__name__} has to be in a module or package named kernels, "
            "or the cache would miss changes to it"
        )


class _OptionalCache(FunctionCache):
    """numba's cache, except that a damaged entry or a full disk only means compiling again."""

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        with suppress(Exception):
            # numba's own method would load its whole compiler here, which takes 30 MB. The runtime is enough.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        with suppress(OSError):
            self.flush()
        return None

    def save_overload(self, signature: Signature, compiled: CompileResult) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _CompilingNotice(event.Listener):
    """Explains the wait when the first of our kernels is compiled."""

    was_given = False

    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        is_ours = dispatcher.py_func.__qualname__.endswith(_DIGEST)
        if self.was_given or not is_ours:
            return
        self.was_given = True
        if isinstance(dispatcher._cache, _OptionalCache):
            outlook = "later runs load them from a cache"
        else:
            outlook = "set NUMBA_CACHE_DIR to a writable folder to keep them"
        print(f"Compiling CPU kernels, which takes up to 20 s; {outlook}", file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilingNotice())
