"""Runs a function in a forked copy of this process, so that it can use an env and leave no trace.

Resetting an env does not undo its steps: a curriculum has counted them, a wrapper has averaged over them, Box2D's world
remembers them, and generators have moved on. Making a second env may be forbidden. A fork copies all of that state, and
calls no constructor. What lies outside the process is not copied, so the copy is cut off from it.
"""

import ctypes
import mmap
import os
import pickle
import resource
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

import torch

Result = TypeVar("Result")

# The copy has none of the process's other threads, so an env that waits for one would wait for ever.
_TIMEOUT_SECONDS = 5
# Python's audit events for starting or signalling a program, reaching a server, and changing files.
_OUTSIDE_EVENTS = frozenset(
    [
        *("subprocess.Popen", "os.system", "os.fork", "os.exec", "os.posix_spawn", "os.kill", "os.killpg"),
        *("socket.bind", "socket.connect", "socket.sendto", "sqlite3.connect"),
        *("os.mkdir", "os.rmdir", "os.remove", "os.rename", "os.link", "os.symlink", "os.truncate", "os.utime"),
    ]
)


def in_isolation(function: Callable[[], Result]) -> Result | None:
    """Return what `function` returns in a copy of this process.

    Return None if it raises, takes over a few seconds, or needs the outside, such as a simulator's server.
    """
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as answers:
        try:
            # Python and JAX warn that forking a process with threads may hang the copy. The timeout sees to that.
            with warnings.catch_warnings(action="ignore"):
                pid = os.fork()
            if pid == 0:
                _answer_and_exit(function, write_end)
        except OSError:  # There is no memory, or no permission, for another process.
            return None
        finally:
            os.close(write_end)
        try:
            return pickle.load(answers)
        except (EOFError, pickle.UnpicklingError):
            return None
        finally:
            with suppress(ProcessLookupError, ChildProcessError):  # A script may have its children reaped for it.
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _answer_and_exit(function: Callable[[], object], write_end: int) -> NoReturn:
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_TIMEOUT_SECONDS)
        torch.set_num_threads(1)  # OpenMP would wait for its threads.
        _cut_off_open_files(keep=write_end)
        _cut_off_shared_memory()
        sys.dont_write_bytecode = True  # Or an import would count as changing a file.
        sys.addaudithook(_exit_if_outside)
        with os.fdopen(write_end, "wb", closefd=False) as answers:
            pickle.dump(function(), answers)
    finally:
        os._exit(0)  # No destructor or exit handler may run, since it might release what the real env holds.


def _cut_off_open_files(keep: int) -> None:
    """Make every open file, pipe and socket discard what is written to it, and fail when it is read."""
    null = os.open(os.devnull, os.O_WRONLY)
    for path in Path("/dev/fd").iterdir():
        descriptor = int(path.name)
        if descriptor != keep:
            os.dup2(null, descriptor)


def _cut_off_shared_memory() -> None:
    """Make a write to memory that other processes share end this one. Only Linux lists such memory."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(FileNotFoundError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            addresses, permissions, _ = line.split(maxsplit=2)  # Such as "7f00-7f80 rw-s ...", with s for shared.
            if permissions == b"rw-s":
                start, end = (int(address, 16) for address in addresses.split(b"-"))
                ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.PROT_READ)


def _exit_if_outside(event: str, arguments: tuple) -> None:
    if event in _OUTSIDE_EVENTS:
        os._exit(0)
    if event == "open":
        path, _, flags = arguments
        is_open_already = isinstance(path, int)
        if not is_open_already and flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            os._exit(0)
