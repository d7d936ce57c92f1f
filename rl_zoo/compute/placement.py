"""Keeps helper threads off the core of the thread that they help.

Linux often wakes a thread on the core of its waker, above all in a virtual machine that lets idle cores sleep. It moves
it away only after milliseconds, by when a small update is over, and the two threads have merely taken turns.
"""

import ctypes
import os
import sys
import threading

from rl_zoo.compute.sharing_cores import cores_are_crowded

_ANY_CORE = -1
_libc = ctypes.PyDLL(None)  # Unlike `CDLL`, this keeps the interpreter lock during a call.


class HelperPlacement:
    """For the helpers of one pool, which all have to be alive."""

    def __init__(self) -> None:
        self._thread_ids: list[int] = []
        self._placed_for = (_ANY_CORE, 0)  # The core that is being avoided, and by how many threads.

    def add_this_thread(self) -> None:
        """A helper calls this as it starts."""
        self._thread_ids.append(threading.get_native_id())

    def keep_off_this_core(self) -> None:
        """Let the helpers run on any core but the caller's. Beside another run, they take whichever core is free."""
        if sys.platform != "linux":
            return
        avoided_core = _ANY_CORE if cores_are_crowded() else _libc.sched_getcpu()
        if self._placed_for == (avoided_core, len(self._thread_ids)):
            return
        thread_ids = list(self._thread_ids)
        self._placed_for = (avoided_core, len(thread_ids))
        cores = os.sched_getaffinity(0)
        for thread_id in thread_ids:
            os.sched_setaffinity(thread_id, cores - {avoided_core} or cores)
