"""Threads for kernels, which release the interpreter lock, and the atomic operations by which they take turns."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import scipy.linalg.cython_blas  # noqa: F401  The BLAS that numba calls has to be loaded before it can be limited.
from numba import types
from numba.extending import intrinsic
from threadpoolctl import threadpool_limits


class ThreadPool:
    """The calling thread and `count - 1` others."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._others = ThreadPoolExecutor(max(count - 1, 1), "kernel")

    def run(self, job: Callable[[int], Any], count: int | None = None) -> Any:
        """Call `job` with each worker's number, side by side. Returns the result for 0."""
        others = [self._others.submit(job, number) for number in range(1, count or self.count)]
        try:
            result = job(0)
        finally:
            if others:
                wait(others)
        for other in others:
            other.result()
        return result

    def close(self) -> None:
        self._others.shutdown()


@contextmanager
def workers(count: int) -> Iterator[ThreadPool]:
    pool = ThreadPool(count)
    try:
        with threadpool_limits(1, "blas"):
            yield pool
    finally:
        pool.close()


def split_evenly(total: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(total * index // count for index in range(count + 1))]


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def advance(_: Any, counters: Any, index: Any, expected: Any) -> Any:
    """Add one to `counters[index]` if it is `expected`, atomically. Says whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        old = arguments[2]
        address = _address(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(address, old, builder.add(old, old.type(1)), "seq_cst"), 1)

    return types.boolean(counters, types.int64, types.int64), generate


@intrinsic
def peek(_: Any, counters: Any, index: Any) -> Any:
    """`counters[index]`, along with all that the thread which advanced it had written before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(counters, types.int64), generate
