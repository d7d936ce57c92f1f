"""Saves resume state at boundaries between updates, puts it back, and stops there when asked to."""

import math
import time
from collections.abc import Sequence
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.agents import state
from rl_zoo.agents.archive import check_weights
from rl_zoo.agents.snapshot import capture_attributes, restore_attributes
from rl_zoo.errors import WriteError, blame
from rl_zoo.runs.scores import MonitorFiles
from rl_zoo.runs.state import SavedState, write_state
from rl_zoo.workflows.display import warn
from rl_zoo.workflows.episodes import derived_seed
from rl_zoo.workflows.supervisor import Supervisor

_DEFAULT_SECONDS = 600.0
_WORK_PER_SAVE = 25  # So that saving takes at most 4% of a run.


class Keeper(BaseCallback):
    """It has to be the first callback, so that the others start from the restored model."""

    def __init__(
        self,
        supervisor: Supervisor,
        monitors: MonitorFiles,
        callbacks: Sequence[BaseCallback],
        saved: SavedState | None,
    ) -> None:
        super().__init__()
        self.model, self._spec, self._stop = supervisor.model, supervisor.spec, supervisor.stop
        self._supervisor = supervisor
        self._monitors, self._callbacks, self._saved = monitors, callbacks, saved
        self.saved_step = saved.timesteps if saved else -1
        self._due = self._round_started = -math.inf
        self._round_seconds, self._is_mid_rollout = 0.0, False
        state.call_at_boundaries(self.model, self._at_boundary, uses_core=supervisor.record.core == "fast")

    def save_last(self) -> None:
        """So that a larger budget can go on from here, unless a callback ended the run within a rollout."""
        if not self._is_mid_rollout:
            self._save()

    def _on_training_start(self) -> None:
        if saved := self._saved:
            with blame(f"cannot resume from {saved.path}"):
                obstacle = self._restore(saved)
            self._supervisor.resumed(saved.data["seconds"], obstacle)

    def _at_boundary(self) -> None:
        if self._saved:
            # Only now, since setting up draws from the generators too.
            state.restore_randomness(self.model, self._saved.data["randomness"])
            self._saved, self._due = None, time.monotonic() + self._interval(0)
        clock = self._supervisor.seconds
        if math.isfinite(self._round_started):
            self._round_seconds = clock - self._round_started
        if self._stop.number or time.monotonic() >= self._due or self._supervisor.has_new_checkpoint:
            self._save()
        self._stop.check()
        self._round_started, self._is_mid_rollout = self._supervisor.seconds, True

    def _on_step(self) -> bool:
        if self._stop.number:
            to_boundary = self._round_started + self._round_seconds - self._supervisor.seconds
            if to_boundary > self._stop.seconds_left or self._interval(0) < 0:
                self._stop.check()
        return True

    def _on_rollout_end(self) -> None:
        self._is_mid_rollout = False

    def _interval(self, seconds_to_save: float) -> float:
        given = self._spec.state_interval
        return max(_DEFAULT_SECONDS, _WORK_PER_SAVE * seconds_to_save) if given is None else given

    def _save(self) -> None:
        steps, started = int(self.model.num_timesteps), time.monotonic()
        if steps == self.saved_step or self._interval(0) < 0:
            return
        check_weights(self.model)
        data = self._capture()
        self._stop.take_time()
        try:
            write_state(self._supervisor.folder, steps, data, state.transitions(self.model))
            self.saved_step = steps
        except WriteError as error:
            # A state may be far larger than a model, so the run may well get to its end.
            warn(f"no resume state for step {steps:,}: {error}")
        self._supervisor.has_new_checkpoint = False
        self._due = time.monotonic() + self._interval(time.monotonic() - started)

    def _capture(self) -> dict[str, Any]:
        return {
            "model": state.capture_model(self.model),
            "envs": state.capture_envs(self.training_env),
            "randomness": state.capture_randomness(self.model),
            "callbacks": [capture_attributes(callback) for callback in self._callbacks],
            "unlogged": capture_attributes(self.logger, without=["dir", "level", "output_formats"]),
            "monitors": self._monitors.state_dict(),
            "seconds": self._supervisor.seconds,
        }

    def _restore(self, saved: SavedState) -> str | None:
        state.restore_model(self.model, saved.data["model"])
        saved.read_bulk(state.transitions(self.model))
        for callback, attributes in zip(self._callbacks, saved.data["callbacks"], strict=False):
            restore_attributes(callback, attributes)
        restore_attributes(self.logger, saved.data["unlogged"])
        return state.restore_envs(self.model, saved.data["envs"], derived_seed(self._spec.seed, saved.timesteps, 1))
