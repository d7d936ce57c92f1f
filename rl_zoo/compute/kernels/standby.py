"""Runs a kernel again and again on one job, with helper threads that stay inside it between the calls.

Waking a thread takes about as long as a small gradient step. So a helper that has run out of turns stands by for a
moment, and joins the next call if that comes soon. It cannot be handed new arguments meanwhile. That is why a job is
made once, and all that changes from call to call is written into its arrays.

Such a kernel has this form, where `turn.round` counts from 0 in each call:

    turn = first_turn(job.rounds, thread, n_rounds)
    while turn.part != NO_PART:
        ...
        turn = next_turn(job.rounds, thread, turn)
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.atomics import load_counter, store_counter, yield_core
from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.turns import claim_turn, count_parts, current_round, finish_turn, new_counters
from rl_zoo.compute.placement import HelperPlacement
from rl_zoo.compute.sharing_cores import cores_are_crowded

NO_PART = -1

# The entries of `Rounds.span`.
_START = 0
_STOP = 1
_DISMISSED = -1  # As the stop, this sends the helpers home.
# How often a helper yields its core before it gives up on a next call. That is about 4 ms, or a few steps of MuJoCo.
_PATIENCE = 16_000


class Rounds(NamedTuple):
    counters: np.ndarray  # See `turns.py`. They go on counting from one call to the next.
    span: np.ndarray  # The first round of the present call, and the one after its last.


class Turn(NamedTuple):
    round: int
    part: int


def record_cell(fields: type[tuple]) -> np.ndarray:
    """Room in a job for a `NamedTuple` of numbers. Python assigns one to `cell[0]`, and kernels read it there."""
    return np.zeros(1, np.dtype(list(fields.__annotations__.items()), align=True))


class StandbyThreads:
    """The calling thread, which is number 0, and a helper for each further part."""

    def __init__(self, n_parts: int) -> None:
        self.rounds = Rounds(new_counters(n_parts), span=np.zeros(2, np.int64))
        self._placement = HelperPlacement()
        self._executor = ThreadPoolExecutor(max(n_parts - 1, 1), "kernel", self._placement.add_this_thread)
        self._helpers: dict[int, Future[None] | None] = dict.fromkeys(range(1, n_parts))

    def run(self, kernel: Callable[..., None], job: tuple, n_rounds: int) -> None:
        """Call `kernel(thread, n_rounds, job)`, and return when all the rounds have ended."""
        if cores_are_crowded():
            # A helper that loses its core in the middle of a turn holds everyone up.
            self._dismiss_helpers()
        else:
            self._call_helpers(kernel, job)
        kernel(0, n_rounds, job)

    def close(self) -> None:
        self._dismiss_helpers()
        self._executor.shutdown()

    def _call_helpers(self, kernel: Callable[..., None], job: tuple) -> None:
        self._placement.keep_off_this_core()
        for thread, helper in self._helpers.items():
            if helper is None or helper.done():
                self._helpers[thread] = self._executor.submit(kernel, thread, 0, job)

    def _dismiss_helpers(self) -> None:
        if not any(self._helpers.values()):
            return
        stop = self.rounds.span[_STOP]
        self.rounds.span[_STOP] = _DISMISSED
        for helper in filter(None, self._helpers.values()):
            helper.result()
        self._helpers = dict.fromkeys(self._helpers)
        self.rounds.span[_STOP] = stop


@kernel_part
def first_turn(rounds: Rounds, thread: int, n_rounds: int) -> Turn:
    """Thread 0 opens `n_rounds` more rounds. Then wait for a turn."""
    if thread == 0:
        start = current_round(rounds.counters)
        rounds.span[_START] = start
        store_counter(rounds.span, _STOP, start + n_rounds)
    return _wait_for_turn(rounds, thread)


@kernel_part
def next_turn(rounds: Rounds, thread: int, finished: Turn) -> Turn:
    """End a turn, and wait for another."""
    finish_turn(rounds.counters, finished.part, load_counter(rounds.span, _START) + finished.round)
    return _wait_for_turn(rounds, thread)


@kernel_part
def _wait_for_turn(rounds: Rounds, thread: int) -> Turn:
    """The part is `NO_PART` if this thread is to leave the kernel."""
    n_parts = count_parts(rounds.counters)
    idle_yields = 0
    while True:
        stop = load_counter(rounds.span, _STOP)
        i = current_round(rounds.counters)
        if i < stop:
            for attempt in range(n_parts):
                part = (thread + attempt) % n_parts
                if claim_turn(rounds.counters, part, i):
                    return Turn(i - load_counter(rounds.span, _START), part)
        elif thread == 0 or stop == _DISMISSED or idle_yields == _PATIENCE:
            return Turn(0, NO_PART)
        else:
            idle_yields += 1
        yield_core()
