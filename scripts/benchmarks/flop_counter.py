"""The callback with which `limits.py` counts the arithmetic of a trainer in plain torch."""

from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.limits import FLOPS_FILE
from benchmarks.stopwatch import is_in_steady_state

# Enough to take in every phase of an update, such as TD3's for the actor.
_MIN_STEPS = 20


class FlopCounter(BaseCallback):
    """Counts over whole rollouts with their updates, and then stops the run."""

    def __init__(self) -> None:
        super().__init__()
        self._counter = FlopCounterMode(display=False)
        self._first_step: int | None = None
        self._has_counted = False

    def _on_rollout_start(self) -> None:
        if self._first_step is None:
            if is_in_steady_state(self.model):
                self._first_step = self.model.num_timesteps
                self._counter.__enter__()
            return
        n_steps = self.model.num_timesteps - self._first_step
        if n_steps >= _MIN_STEPS:
            self._counter.__exit__(None, None, None)
            Path(FLOPS_FILE).write_text(str(self._counter.get_total_flops() / n_steps), encoding="utf-8")
            self._has_counted = True

    def _on_step(self) -> bool:
        return not self._has_counted
