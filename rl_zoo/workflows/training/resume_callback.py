"""Saves resume state at boundaries between updates, puts it back, and stops there when asked to."""

import math
import time
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.compute.randomness import derived_seed
from rl_zoo.console import warn
from rl_zoo.errors import WriteError, blame
from rl_zoo.runs.scores import MonitorFiles
from rl_zoo.runs.state_file import SavedState, write_state
from rl_zoo.saving import resume_state as state
from rl_zoo.saving.model_file import check_weights
from rl_zoo.snapshot import capture_attributes, restore_attributes
from rl_zoo.workflows.training.assembly import Assembly
from rl_zoo.workflows.training.run_callback import RunCallback
from rl_zoo.workflows.training.signals import StopRequest

_DEFAULT_SECONDS = 600.0
_WORK_PER_SAVE = 25  # So that saving takes at most 4% of a run.


class ResumeCallback(BaseCallback):
    """What each rank does. It has to be the first callback, so that the others start from the restored model."""

    def __init__(self, parts: Assembly, stop: StopRequest, team: ProcessGroup, saved: SavedState | None) -> None:
        super().__init__()
        self.model, self._parts, self._stop, self._team, self._saved = parts.model, parts, stop, team, saved
        self._is_mid_rollout = False
        state.call_at_boundaries(self.model, self._at_boundary, parts.uses_core)

    def save_last(self) -> None:
        """So that a larger budget can go on from here, unless a callback ended the run within a rollout."""
        if not self._is_mid_rollout:
            self._save_if_wanted(is_last=True)

    def _on_training_start(self) -> None:
        if saved := self._saved:
            own = saved.data["ranks"][self._team.rank]
            with blame(f"cannot resume from {saved.path}"):
                state.restore_model(self.model, saved.data["shared"], own["model"])
                if transitions := state.transitions(self.model):
                    saved.read_bulk(transitions)
                for callback, attributes in zip(self._parts.callbacks, own["callbacks"], strict=False):
                    restore_attributes(callback, attributes)
                seed = derived_seed(self._parts.spec.seed, saved.timesteps, 1, self._team.rank)
                obstacle = state.restore_envs(self.model, own["envs"], seed)
            self._resumed(saved, next(filter(None, self._team.share(obstacle)), None))

    def _at_boundary(self) -> None:
        if self._saved:
            # Only now, since setting up draws from the generators too.
            state.restore_randomness(self.model, self._saved.data["ranks"][self._team.rank]["randomness"])
            self._saved = None
        # A signal that comes after this question waits for the next boundary, or the ranks would disagree.
        if number := next(filter(None, self._team.share(self._stop.number)), None):
            self._save_if_wanted(is_last=True)
            self._stop.number = number
            self._stop.check()
        self._save_if_wanted(is_last=False)
        self._is_mid_rollout = True

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self._is_mid_rollout = False

    def _save_if_wanted(self, is_last: bool) -> None:
        if self._team.share(self._wants_to_save(is_last))[0]:
            started = time.monotonic()
            weights = state.capture_weights(self.model)  # On every rank: it waits for an update that needs them all.
            own = {
                "model": state.capture_model(self.model),
                "envs": state.capture_envs(self.training_env),
                "randomness": state.capture_randomness(self.model),
                "callbacks": [capture_attributes(callback) for callback in self._parts.callbacks],
            }
            self._write(weights, self._team.share(own), started)

    def _resumed(self, saved: SavedState, obstacle: str | None) -> None:
        pass

    def _wants_to_save(self, is_last: bool) -> bool:
        return False

    def _write(self, weights: dict[str, Any], ranks: list[dict[str, Any]], started: float) -> None:
        pass


class SaveStateCallback(ResumeCallback):
    """Rank 0, or the only one: it decides when to save, and writes."""

    def __init__(
        self,
        parts: Assembly,
        supervisor: RunCallback,
        monitors: MonitorFiles,
        team: ProcessGroup,
        saved: SavedState | None,
    ) -> None:
        super().__init__(parts, supervisor.stop, team, saved)
        self._supervisor, self._monitors = supervisor, monitors
        self.saved_step = saved.timesteps if saved else -1
        self._due = self._round_started = -math.inf
        self._round_seconds = 0.0

    def _at_boundary(self) -> None:
        if math.isfinite(self._round_started):
            self._round_seconds = self._supervisor.seconds - self._round_started
        super()._at_boundary()
        self._round_started = self._supervisor.seconds

    def _on_step(self) -> bool:
        if self._stop.number:
            to_boundary = self._round_started + self._round_seconds - self._supervisor.seconds
            if to_boundary > self._stop.seconds_left or self._interval(0) < 0:
                self._stop.check()
        return True

    def _resumed(self, saved: SavedState, obstacle: str | None) -> None:
        restore_attributes(self.logger, saved.data["unlogged"])
        self._due = time.monotonic() + self._interval(0)
        self._supervisor.resumed(saved.data["seconds"], obstacle)

    def _interval(self, seconds_to_save: float) -> float:
        given = self._parts.spec.state_interval
        return max(_DEFAULT_SECONDS, _WORK_PER_SAVE * seconds_to_save) if given is None else given

    def _wants_to_save(self, is_last: bool) -> bool:
        is_due = is_last or time.monotonic() >= self._due or self._supervisor.has_new_checkpoint
        return is_due and self.model.num_timesteps != self.saved_step and self._interval(0) >= 0

    def _write(self, weights: dict[str, Any], ranks: list[dict[str, Any]], started: float) -> None:
        check_weights(self.model)
        steps, supervisor = int(self.model.num_timesteps), self._supervisor
        data = {
            "shared": weights,
            "ranks": ranks,
            "unlogged": capture_attributes(self.logger, without=["dir", "level", "output_formats"]),
            "monitors": self._monitors.state_dict(),
            "seconds": supervisor.seconds,
        }
        self._stop.cancel_deadline()
        try:
            write_state(supervisor.folder, steps, data, state.transitions(self.model))
            self.saved_step = steps
        except WriteError as error:
            # A state may be far larger than a model, so the run may well get to its end.
            warn(f"no resume state for step {steps:,}: {error}")
        supervisor.has_new_checkpoint = False
        self._due = time.monotonic() + self._interval(time.monotonic() - started)
