"""Reports an env that hangs, and where.

A second thread looks at the stack of the one that steps the envs, so the training loop does nothing for this. Only
calls to an env count, so no update, evaluation or save is taken for a stall, however long it lasts.
"""

import inspect
import sys
import threading
import traceback
from contextlib import AbstractContextManager
from types import FrameType

from rl_zoo.console import warn
from rl_zoo.repeating import repeating

_SECONDS_BETWEEN_LOOKS = 10.0
# A call has stalled after this many looks. A suspended process takes none, so a pause is no stall.
_MIN_LOOKS = 12
# It must also have taken this many times as long as the slowest call before it.
_TIMES_THE_SLOWEST_CALL = 10
# The functions in which training waits for an env. The last is that of ARS's workers.
_ENV_FUNCTIONS = frozenset({"make_env", "reset", "step", "step_async", "step_wait", "get_results"})


def reporting_stalls() -> AbstractContextManager[None]:
    """Warn on stderr, with the stack, of each call to an env within the block that seems never to return."""
    return repeating(StallDetector().look, _SECONDS_BETWEEN_LOOKS, "stall detector")


class StallDetector:
    """Watches the thread that makes it."""

    def __init__(self) -> None:
        self._thread_id = threading.get_ident()
        # Whoever started the run may have a method called `step` too.
        self._callers = set(_stack_up_to(inspect.currentframe()))
        self._call: FrameType | None = None  # Each call has a frame of its own.
        self._n_looks = 0
        self._patience = _MIN_LOOKS

    def look(self) -> None:
        """See which call to an env is under way, and report it if it has just used up our patience."""
        innermost = sys._current_frames().get(self._thread_id)
        stack = [frame for frame in _stack_up_to(innermost) if frame not in self._callers]
        call = next((frame for frame in stack if frame.f_code.co_name in _ENV_FUNCTIONS), None)
        if call is None or call is not self._call:
            self._patience = max(self._patience, _TIMES_THE_SLOWEST_CALL * self._n_looks)
            self._call = call
            self._n_looks = 0
            return
        self._n_looks += 1
        if self._n_looks == self._patience:
            minutes = self._n_looks * _SECONDS_BETWEEN_LOOKS / 60
            lines = "".join(traceback.format_stack(innermost, limit=len(stack))).rstrip()
            warn(f"the env has not answered for {minutes:.0f} minutes, and may hang. Still waiting, here:\n{lines}")


def _stack_up_to(innermost: FrameType | None) -> list[FrameType]:
    """List the frames that led to `innermost`, from the outermost on."""
    frames = []
    frame = innermost
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]
