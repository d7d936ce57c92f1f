"""Lets torch's threads sleep between operations while other work wants the cores, and spin while none does.

torch computes on OpenMP threads, which wait for the next operation by spinning for milliseconds. That makes a lone run
up to a third faster. But beside a second run, each operation waits for a thread that has lost its core to another's
spinning, and both runs become ten times slower. `OMP_WAIT_POLICY` could choose one way or the other, but only once,
before torch is imported. Fewer threads would change the rounding, and with it what a seed learns.

GNU OpenMP also hardly spins while it has more threads than there are CPUs (see GOMP_SPINCOUNT in its manual). So a team
of spare threads, which only sleep, switches spinning off for as long as it exists.
"""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

_THREADS_OF_THIS_PROCESS = Path("/proc/self/task")
_SECONDS_BETWEEN_LOOKS = 0.1
# The cores count as shared once our threads, taken together, wait for one for this share of the time, at two looks in a
# row. A single look would mistake any short command for a neighbour.
_WAITING_SHARE_TO_GIVE_WAY = 0.2
# Sleeping threads wait less, so a neighbour is harder to see then. Spinning starts again only when the share has stayed
# below this for `_CALM_SECONDS`.
_WAITING_SHARE_WHEN_CALM = 0.1
_CALM_SECONDS = 2.0

_crowded = threading.Event()


def cores_are_crowded() -> bool:
    """Whether other work wants the cores that this process is using. Outside `sharing_cores`, this is never known."""
    return _crowded.is_set()


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Inside, a thread watches for a shortage of cores. This does nothing without Linux and GNU OpenMP."""
    if not (_THREADS_OF_THIS_PROCESS.is_dir() and _gnu_openmp()):
        yield
        return
    finished = threading.Event()
    watcher = threading.Thread(target=_watch, args=[finished], name="sharing cores", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _watch(finished: threading.Event) -> None:
    with ExitStack() as spare_team:
        last_crowded_at = None
        previous_share = 0.0
        for waiting_share in _waiting_shares(finished):
            if last_crowded_at is None:
                if min(previous_share, waiting_share) > _WAITING_SHARE_TO_GIVE_WAY:
                    spare_team.enter_context(_no_spinning())
                    _crowded.set()
                    spare_team.callback(_crowded.clear)
                    last_crowded_at = time.monotonic()
            elif waiting_share > _WAITING_SHARE_WHEN_CALM:
                last_crowded_at = time.monotonic()
            elif time.monotonic() > last_crowded_at + _CALM_SECONDS:
                spare_team.close()
                last_crowded_at = None
            previous_share = waiting_share


def _waiting_shares(finished: threading.Event) -> Iterator[float]:
    """For each interval, the time that our threads were ready to run but had no core, as a share of the interval."""
    watcher = str(threading.get_native_id())  # It queues behind our own threads, which says nothing of neighbours.
    before = _seconds_waited()
    while not finished.wait(_SECONDS_BETWEEN_LOOKS):
        now = _seconds_waited()
        waited = sum(seconds - before.get(thread, 0.0) for thread, seconds in now.items() if thread != watcher)
        before = now
        yield waited / _SECONDS_BETWEEN_LOOKS


def _seconds_waited() -> dict[str, float]:
    """For each thread of this process, how long it has stood in the scheduler's queue in all."""
    waited = {}
    for thread in _THREADS_OF_THIS_PROCESS.iterdir():
        with suppress(OSError):  # It has just ended, or this kernel keeps no such statistics.
            _, nanoseconds_waiting, _ = (thread / "schedstat").read_bytes().split()
            waited[thread.name] = int(nanoseconds_waiting) / 1e9
    return waited


@contextmanager
def _no_spinning() -> Iterator[None]:
    """Keep a team of spare OpenMP threads. A team lives as long as the thread that started it."""
    released = threading.Event()

    def hold_a_team() -> None:
        openmp = _gnu_openmp()
        assert openmp is not None
        do_nothing = ctypes.CDLL(None).getpid  # Any harmless C function will do as the team's work.
        openmp.GOMP_parallel(do_nothing, None, len(os.sched_getaffinity(0)) + 1, 0)
        released.wait()

    holder = threading.Thread(target=hold_a_team, name="spare OpenMP team", daemon=True)
    holder.start()
    try:
        yield
    finally:
        released.set()
        holder.join()


@cache
def _gnu_openmp() -> ctypes.CDLL | None:
    """The libgomp that torch computes with: its own copy if it ships one, and otherwise the system's."""
    libraries = ThreadpoolController().select(prefix="libgomp").lib_controllers
    libraries.sort(key=lambda library: "torch" not in library.filepath)
    return libraries[0].dynlib if libraries else None
