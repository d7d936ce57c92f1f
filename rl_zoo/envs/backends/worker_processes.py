"""Worker processes fail with a clear message, and never outlive their run."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Protocol, TypeVar

import numpy as np

from rl_zoo.errors import STOP_SIGNALS, TrainingError

Env = TypeVar("Env")

CLOSE = ("close", None)
"""The message on which a worker closes its envs and ends, be it one of ours or of sb3-contrib's."""

SECONDS_TO_CLOSE = 3
_SECONDS_TO_NOTICE_A_DEATH = 1

# Workers that start afresh are forked from one server, and then share its imports, which take seconds and 200 MB.
multiprocessing.set_forkserver_preload(["__main__", "rl_zoo.envs.factory"])


class WorkerPool(Protocol):
    """Worker processes with a pipe to each, as `WorkerVecEnv` and sb3-contrib's `AsyncEval` have them."""

    closed: bool

    @property
    def processes(self) -> Sequence[BaseProcess]: ...

    @property
    def remotes(self) -> Sequence[Connection]:
        """The parent's end of the pipe to each process."""


def make_in_worker(make: Callable[[], Env]) -> Env:
    """Prepare this process to be a worker, and then make its env."""
    # A signal may reach the whole process group, but the parent needs its envs until it has saved.
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    # Otherwise all workers would draw the same numbers, from the state that they were forked with.
    np.random.seed()
    return make()


@contextmanager
def reporting_dead_workers(pool: WorkerPool, name_envs: Callable[[int], str] = "env {}".format) -> Iterator[None]:
    """Turn a pipe that breaks inside this context into an error that says which worker died, and how.

    `name_envs` says which envs the worker of an index has.
    """
    try:
        yield
    except (EOFError, ConnectionError) as error:
        # The pipe closes a moment before the process is seen to have ended.
        _wait_until(lambda: _count_alive(pool) < len(pool.processes), _SECONDS_TO_NOTICE_A_DEATH)
        for index, process in enumerate(pool.processes):
            if not process.is_alive():
                raise TrainingError(f"the process of {name_envs(index)} {describe_exit(process)}") from error
        raise


def describe_exit(process: BaseProcess) -> str:
    """Describe the end of a process in words that follow its name, such as "was killed by SIGKILL"."""
    status = process.exitcode or 0
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


def end_workers(pool: WorkerPool) -> None:
    """Ask the workers to close their envs, and kill those that have not ended after a few seconds.

    SB3's `close` would wait for ever on a worker that is stuck, and give up on all of them if one has died.
    """
    if pool.closed:
        return
    pool.closed = True
    try:
        for remote in pool.remotes:
            with suppress(OSError):
                remote.send(CLOSE)
        _wait_until(lambda: _count_alive(pool) == 0, SECONDS_TO_CLOSE)
    finally:
        for process in pool.processes:
            if process.is_alive():
                process.kill()
        for remote in pool.remotes:
            remote.close()


def _count_alive(pool: WorkerPool) -> int:
    return sum(process.is_alive() for process in pool.processes)


def _wait_until(condition: Callable[[], bool], timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
