"""Threads for kernels, which release the interpreter lock and so run side by side."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

from rl_zoo.compute.placement import HelperPlacement

Result = TypeVar("Result")

# Fewer multiplications than this are done before another thread has woken up.
PRODUCTS_WORTH_A_THREAD = 4_000_000


class _Task(NamedTuple):
    job: Callable[[int], object]
    thread: int
    outcomes: SimpleQueue[BaseException | None]  # Gets what the job raised, or None.


class ThreadPool:
    """The calling thread, which is number 0, and `count - 1` others, which start when they are first needed.

    A job may take under a millisecond. `ThreadPoolExecutor`'s futures would add a tenth to that, so these use queues.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._helpers: list[Thread] = []
        self._placement = HelperPlacement()
        # A pool that nobody closes does this when it is collected.
        self._dismiss_helpers = weakref.finalize(self, _dismiss, self._tasks, self._helpers)

    def run(self, job: Callable[[int], Result], count: int | None = None) -> Result:
        """Call `job` with each thread's number, on all threads or on the first `count`. Returns thread 0's result."""
        n_others = (count or self.count) - 1
        if n_others == 0:
            return job(0)
        if not self._dismiss_helpers.alive:
            raise RuntimeError("the pool is closed")
        while len(self._helpers) < max(self.count - 1, 1):
            helper = Thread(target=_work, args=[self._tasks, self._placement], name="kernel", daemon=True)
            helper.start()
            self._helpers.append(helper)
        self._placement.keep_off_this_core()

        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        for thread in range(1, n_others + 1):
            self._tasks.put(_Task(job, thread, outcomes))
        try:
            result = job(0)
        finally:
            errors = [outcomes.get() for _ in range(n_others)]
        for error in errors:
            if error is not None:
                raise error
        return result

    def close(self) -> None:
        self._dismiss_helpers()
        for helper in self._helpers:
            helper.join()


def _work(tasks: SimpleQueue[_Task | None], placement: HelperPlacement) -> None:
    placement.add_this_thread()
    for task in iter(tasks.get, None):
        outcomes = task.outcomes
        error = None
        try:
            task.job(task.thread)
        except BaseException as raised:
            error = raised
        del task  # Or it would keep the job's arrays, and its pool, alive while this thread waits.
        outcomes.put(error)


def _dismiss(tasks: SimpleQueue[_Task | None], helpers: list[Thread]) -> None:
    for _ in helpers:
        tasks.put(None)


@contextmanager
def thread_pool(count: int) -> Iterator[ThreadPool]:
    """A pool of `count` threads. NumPy's BLAS gets one thread meanwhile, or its own would compete with these."""
    pool = ThreadPool(count)
    try:
        with threadpool_limits(1, "blas"):
            yield pool
    finally:
        pool.close()


def split_evenly(total: int, count: int) -> list[slice]:
    """Cut `range(total)` into `count` slices, whose lengths differ by one at most."""
    bounds = [total * index // count for index in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]
