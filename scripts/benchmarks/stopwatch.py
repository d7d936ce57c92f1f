"""The callback with which `benchmark.py` times any trainer that takes SB3 callbacks."""

import time

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from benchmarks.timing_file import write_timing

# Enough for an off-policy trainer to have compiled each phase of its update.
_STEPS_AFTER_WARM_UP = 20


def is_in_steady_state(model: BaseAlgorithm) -> bool:
    """To be asked at the start of a rollout."""
    learning_starts = getattr(model, "learning_starts", None)
    last_untimed_step = 0 if learning_starts is None else learning_starts + _STEPS_AFTER_WARM_UP
    return model.num_timesteps > last_untimed_step


class Stopwatch(BaseCallback):
    """Times whole rollouts and updates, from when the trainer has reached its steady state."""

    def __init__(self) -> None:
        super().__init__()
        self._start: tuple[float, int] | None = None
        self._has_ended = False

    def _on_rollout_start(self) -> None:
        if not self._start and is_in_steady_state(self.model):
            self._start = (time.perf_counter(), self.model.num_timesteps)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        if self._has_ended:  # RL Zoo ends its callbacks a second time, later.
            return
        self._has_ended = True
        assert self._start, "the run was too short to time"
        started_at, steps_before = self._start
        write_timing((self.model.num_timesteps - steps_before) / (time.perf_counter() - started_at))
