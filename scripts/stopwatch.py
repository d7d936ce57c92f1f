"""The callback with which `benchmark.py` times any trainer that takes SB3 callbacks."""

import json
import resource
import sys
import time
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback


class Stopwatch(BaseCallback):
    """Writes the steps per second of whole rollouts and updates, leaving out the first, which warms up,
    and the peak of resident memory.
    """

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = Path(path)
        self._rollout_starts: list[tuple[float, int]] = []

    def _on_rollout_start(self) -> None:
        self._rollout_starts.append((time.perf_counter(), self.model.num_timesteps))

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        started, steps = self._rollout_starts[1]
        speed = (self.model.num_timesteps - steps) / (time.perf_counter() - started)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
        # RL Zoo ends its callbacks a second time, later.
        if not self._path.exists():
            self._path.write_text(json.dumps({"steps_per_second": speed, "peak_megabytes": peak}), encoding="utf-8")
