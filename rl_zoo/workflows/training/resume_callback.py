"""Saves resume state at the boundaries between updates, puts it back, and stops at one when a signal has come."""

import math
import time
from collections.abc import Callable

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.compute.randomness import derived_seed
from rl_zoo.console import warn
from rl_zoo.envs.env_wrapper_state import wrappers_with_memory
from rl_zoo.errors import WriteError, blame
from rl_zoo.runs.scores import MonitorFiles
from rl_zoo.runs.state_file import SavedState, write_state
from rl_zoo.saving.model_file import check_weights
from rl_zoo.saving.resume_state import TrainingSnapshot, TrainingState
from rl_zoo.workflows.training.assembly import Assembly
from rl_zoo.workflows.training.run_callback import RunCallback
from rl_zoo.workflows.training.signals import StopRequest

_DEFAULT_INTERVAL_SECONDS = 600.0
_TRAINING_SECONDS_PER_SAVING_SECOND = 25  # So that saving takes at most 4% of a run.
# Keeps the seeds for fresh episodes apart from others that are derived from the same run and step.
_SEEDS_FOR_FRESH_EPISODES = 1


class _AtTrainingStartCallback(BaseCallback):
    """Calls `function` when its turn comes at the start of training."""

    def __init__(self, function: Callable[[], None]) -> None:
        super().__init__()
        self._function = function

    def _on_training_start(self) -> None:
        self._function()

    def _on_step(self) -> bool:
        return True


class ResumeCallback(BaseCallback):
    """Every rank's part in saving, restoring and stopping. Rank 0 has a `SaveStateCallback`, which takes the lead.

    It has to be the first callback, so that the others start from the restored model. Many set a counter or a
    hyperparameter to its first value as they start, so the state is restored once more after the last of them.
    """

    def __init__(self, assembly: Assembly, stop: StopRequest, saved: SavedState | None) -> None:
        super().__init__()
        self.model = assembly.model
        self._assembly = assembly
        self._ranks = assembly.ranks
        self._stop = stop
        self._saved = saved
        self._state = TrainingState(assembly.core, assembly.env, assembly.user_callbacks, assembly.ranks)
        self._is_mid_rollout = False
        assembly.core.call_between_updates(self._between_updates)
        if saved:
            assembly.last_callbacks.append(_AtTrainingStartCallback(self._restore))

    def save_last_state(self) -> None:
        """Save at the end, so that a larger budget can go on from here, unless a callback cut a rollout short."""
        if not self._is_mid_rollout:
            self._save_if_wanted(is_last_chance=True)

    def _on_training_start(self) -> None:
        if self._saved:
            with blame(f"cannot resume from {self._saved.path}"):
                self._state.start_restoring(self._saved)

    def _restore(self) -> None:
        saved = self._saved
        assert saved is not None
        self._saved = None  # It holds a copy of all weights.
        seed = derived_seed(self._assembly.spec.seed, saved.timesteps, _SEEDS_FOR_FRESH_EPISODES, self._ranks.rank)
        with blame(f"cannot resume from {saved.path}"):
            obstacle = self._state.restore(saved, seed)
        of_ranks = self._ranks.all_gather([*self._state.unrestored, *self._lost_in_ars_workers()])
        # The ranks are alike, so each may have lost the same.
        unrestored = list(dict.fromkeys(clause for clauses in of_ranks for clause in clauses))
        self._after_restoring(saved, self._ranks.first_given(obstacle), unrestored)

    def _lost_in_ars_workers(self) -> list[str]:
        spec = self._assembly.spec
        if spec.algo != "ars" or spec.hp.n_envs == 1:
            return []
        return [
            f"the state of {name} in ARS's workers is not saved" for name in wrappers_with_memory(self._assembly.env)
        ]

    def _between_updates(self) -> None:
        self._state.finish_restoring()
        # A signal that comes after this question waits for the next boundary, or the ranks would disagree.
        signal_number = self._ranks.first_given(self._stop.signal_number)
        self._save_if_wanted(is_last_chance=signal_number is not None)
        if signal_number is not None:
            self._stop.signal_number = signal_number
            self._stop.check()
        self._is_mid_rollout = True

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self._is_mid_rollout = False

    def _save_if_wanted(self, is_last_chance: bool) -> None:
        if self._ranks.broadcast(self._wants_to_save(is_last_chance)):
            started_at = time.monotonic()
            self._write(self._state.capture(), started_at)

    # The other ranks have no part in these three.

    def _after_restoring(self, saved: SavedState, obstacle: str | None, unrestored: list[str]) -> None:
        pass

    def _wants_to_save(self, is_last_chance: bool) -> bool:
        return False

    def _write(self, snapshot: TrainingSnapshot, started_at: float) -> None:
        pass


class SaveStateCallback(ResumeCallback):
    """For rank 0, or the only process: it decides when to save, and writes the file."""

    def __init__(
        self, assembly: Assembly, run_callback: RunCallback, monitors: MonitorFiles, saved: SavedState | None
    ) -> None:
        super().__init__(assembly, run_callback.stop, saved)
        self._run = run_callback
        self._monitors = monitors
        # The step of the newest state on disk.
        self.saved_timesteps = saved.timesteps if saved else None
        self._next_save_at = -math.inf
        # A round is one rollout and its update. These are in seconds of training.
        self._round_started_at = -math.inf
        self._last_round_seconds = 0.0

    def _between_updates(self) -> None:
        if math.isfinite(self._round_started_at):
            self._last_round_seconds = self._run.training_seconds - self._round_started_at
        super()._between_updates()
        self._round_started_at = self._run.training_seconds

    def _on_step(self) -> bool:
        """After a signal, stop at once unless there is a state to save and its boundary comes within the grace."""
        if self._stop.signal_number:
            seconds_to_boundary = self._round_started_at + self._last_round_seconds - self._run.training_seconds
            if seconds_to_boundary > self._stop.seconds_left or not self._saves_state:
                self._stop.check()
        return True

    def _after_restoring(self, saved: SavedState, obstacle: str | None, unrestored: list[str]) -> None:
        self._schedule_next_save(seconds_to_save=0)
        self._run.after_restoring(saved.data["seconds"], obstacle, unrestored)

    def _wants_to_save(self, is_last_chance: bool) -> bool:
        if not self._saves_state or self.model.num_timesteps == self.saved_timesteps:
            return False
        return is_last_chance or self._run.has_new_checkpoint or time.monotonic() >= self._next_save_at

    def _write(self, snapshot: TrainingSnapshot, started_at: float) -> None:
        check_weights(self.model)
        timesteps = int(self.model.num_timesteps)
        data = {**snapshot, "monitors": self._monitors.state_dict(), "seconds": self._run.training_seconds}
        self._stop.cancel_deadline()
        try:
            write_state(self._run.folder, timesteps, data, self._assembly.core.replay_arrays())
            self.saved_timesteps = timesteps
        except WriteError as error:
            # A state may be far larger than a model, so the run may well get to its end all the same.
            warn(f"no resume state for step {timesteps:,}: {error}")
        self._run.has_new_checkpoint = False
        self._schedule_next_save(seconds_to_save=time.monotonic() - started_at)

    @property
    def _saves_state(self) -> bool:
        interval = self._assembly.spec.state_interval
        return interval is None or interval >= 0

    def _schedule_next_save(self, seconds_to_save: float) -> None:
        interval = self._assembly.spec.state_interval
        if interval is None:
            interval = max(_DEFAULT_INTERVAL_SECONDS, _TRAINING_SECONDS_PER_SAVING_SECOND * seconds_to_save)
        self._next_save_at = time.monotonic() + interval
