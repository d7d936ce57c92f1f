"""Threads for kernels, which release the interpreter lock and so run side by side."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

import scipy.linalg.cython_blas  # noqa: F401  The BLAS that numba calls has to be loaded before it can be limited.
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

# Fewer multiplications than this are done before another thread has woken up.
PRODUCTS_WORTH_A_THREAD = 4_000_000


class ThreadPool:
    """The calling thread, which is number 0, and `count - 1` others."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._executor = ThreadPoolExecutor(max(count - 1, 1), "kernel")

    def run(self, job: Callable[[int], Result], count: int | None = None) -> Result:
        """Call `job` with each thread's number, on all threads or on the first `count`. Returns thread 0's result."""
        futures = [self._executor.submit(job, thread) for thread in range(1, count or self.count)]
        try:
            result = job(0)
        finally:
            if futures:
                wait(futures)
        for future in futures:
            future.result()  # Raises what that thread raised.
        return result

    def close(self) -> None:
        self._executor.shutdown()


@contextmanager
def thread_pool(count: int) -> Iterator[ThreadPool]:
    """A pool of `count` threads. BLAS gets one thread meanwhile, or its own would compete with these."""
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
