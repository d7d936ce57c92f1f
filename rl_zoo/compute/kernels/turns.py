"""Lets threads work through rounds together, inside one kernel.

A round has a turn for each part of the work, and ends when all are done. Each thread tries its own part first, and then
takes any turn that nobody has begun. So a thread without a core holds nobody up, and a single thread simply does all.
Which thread takes a turn has no effect on the result.

A thread that has to wait spins, since the others are usually microseconds from done and sleeping would take longer than
that. But it yields its core each time round, in case another run wants it.
"""

import numpy as np

from rl_zoo.compute.kernels.atomics import increment_if, load_counter, yield_core
from rl_zoo.compute.kernels.compiling import kernel_part

# Each part's counter has a cache line to itself, or each write would stall the other cores.
_COUNTER_STRIDE = 16


def new_counters(n_parts: int) -> np.ndarray:
    """A part's counter is 2i before its turn in round i, 2i + 1 during it, and 2i + 2 afterwards."""
    return np.zeros(n_parts * _COUNTER_STRIDE, np.int64)


@kernel_part
def count_parts(counters: np.ndarray) -> int:
    return len(counters) // _COUNTER_STRIDE


@kernel_part
def claim_turn(counters: np.ndarray, part: int, i: int) -> bool:
    """Whether this thread gets that part's turn in round i."""
    index = part * _COUNTER_STRIDE
    # Looking first leaves the cache line with the thread that has the turn.
    return load_counter(counters, index) == 2 * i and increment_if(counters, index, 2 * i)


@kernel_part
def finish_turn(counters: np.ndarray, part: int, i: int) -> None:
    increment_if(counters, part * _COUNTER_STRIDE, 2 * i + 1)


@kernel_part
def current_round(counters: np.ndarray) -> int:
    """The first round that has not ended."""
    lowest = load_counter(counters, 0)
    for index in range(_COUNTER_STRIDE, len(counters), _COUNTER_STRIDE):
        lowest = min(lowest, load_counter(counters, index))
    return lowest // 2


@kernel_part
def wait_for_end_of_round(counters: np.ndarray, i: int) -> None:
    while current_round(counters) <= i:
        yield_core()
