"""Times all that happens around the learning: checkpoints, evaluations, the progress bar and the run's record."""

import time
from dataclasses import dataclass

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.console import ShowProgress, warn
from rl_zoo.errors import CalledOffError
from rl_zoo.runs.annotations import save_record
from rl_zoo.runs.record import Status, now
from rl_zoo.saving.model_file import check_weights
from rl_zoo.workflows.training.evaluation_spacing import SHORTEST_INTERVAL
from rl_zoo.workflows.training.evaluator import Evaluator
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.model_files import ModelFiles
from rl_zoo.workflows.training.signals import GRACE_SECONDS, StopRequest

_SECONDS_BETWEEN_CHECKS = 0.25
_SECONDS_BETWEEN_RECORDS = 5.0


@dataclass
class Threshold:
    """Says when the step count has passed a multiple of `every`, whatever its stride. It is off unless positive."""

    every: int
    last_passed: int = 0

    def due(self, timesteps: int) -> range:
        """The multiples up to `timesteps` that have not been reported yet."""
        if self.every <= 0:
            return range(0)
        multiples = range(self.last_passed + self.every, timesteps + 1, self.every)
        self.last_passed += len(multiples) * self.every
        return multiples


class _StoppingSoonError(Exception):
    """An evaluation has used up its share of the grace after a signal."""


class RunCallback(BaseCallback):
    """It goes by the step count alone, so it is the same for every algorithm and core."""

    def __init__(
        self, files: ModelFiles, evaluator: Evaluator, show_progress: ShowProgress, stop: StopRequest, hooks: RunHooks
    ) -> None:
        super().__init__()
        self.model = files.model
        self.folder = files.folder
        self.record = files.record
        self.stop = stop
        self.has_new_checkpoint = False  # Resume state is saved after each.
        self._files = files
        self._evaluator = evaluator
        self._show_progress = show_progress
        self._hooks = hooks
        self._budget = files.spec.hp.n_timesteps
        self._checkpoints = Threshold(files.spec.save_freq)
        # At each of these steps, the evaluator's present interval decides whether there is an evaluation.
        eval_freq = files.spec.eval_freq
        self._evaluations = Threshold(SHORTEST_INTERVAL if eval_freq is None else eval_freq)
        # This one moves forward by the length of each evaluation, so that those are not counted.
        self._started_at = time.monotonic()
        self._checked_at = self._started_at
        self._recorded_at = self._started_at

    @property
    def training_seconds(self) -> float:
        """The time that the run has trained for, without evaluations and pauses."""
        return time.monotonic() - self._started_at

    def after_restoring(self, training_seconds: float, obstacle: str | None, unrestored: list[str]) -> None:
        """The model is back at a saved step. `obstacle` says why its episodes are not, if they are not.

        `unrestored` has a clause for each other piece of state that could not be put back.
        """
        timesteps = int(self.model.num_timesteps)
        self._started_at = time.monotonic() - training_seconds
        # Whatever was due up to here has been done.
        self._checkpoints.due(timesteps)
        self._evaluations.due(timesteps)
        self._evaluator.rewind_to(timesteps)
        if obstacle:
            self.record.resumes[-1]["inexact_because"].append(f"fresh episodes: {obstacle}")
            warn(f"starting fresh episodes, because {obstacle}; all else goes on as it was")
        for clause in unrestored:
            self.record.resumes[-1]["inexact_because"].append(clause)
            warn(f"the run may differ from an unbroken one, because {clause}")
        save_record(self.folder, self.record)

    def _on_step(self) -> bool:
        for timesteps in self._checkpoints.due(self.num_timesteps):
            self._files.save_checkpoint(timesteps)
            self.has_new_checkpoint = True
        # Of several that fall due at once, all would score the same weights.
        passed = self._evaluations.due(self.num_timesteps)
        due = [timesteps for timesteps in passed if timesteps % self._evaluator.interval == 0]
        # From the budget on, the evaluation of the final weights takes its place.
        if due and due[-1] < self._budget:
            self._evaluate(due[-1])
        if time.monotonic() > self._checked_at + _SECONDS_BETWEEN_CHECKS:
            self._check_in()
        return True

    def save_final(self) -> None:
        self._update_progress()
        self._files.save_final()

    def save_replay_buffer(self) -> None:
        self._files.save_replay_buffer()

    def evaluate_final(self) -> None:
        """Score the final weights, unless that has been done."""
        if self._evaluator.owes_an_evaluation and not self._evaluate(int(self.model.num_timesteps)):
            self.stop.check()

    def close_record(self, status: Status, error: str | None = None) -> None:
        """Write how the run ended."""
        record = self.record
        record.status = status
        record.error = error
        record.end_time = now()
        # A resume that failed before it had restored the model leaves the count as it was.
        record.timesteps = int(self.model.num_timesteps) or record.timesteps
        save_record(self.folder, record)

    def _check_in(self) -> None:
        """What is too slow for every step."""
        self._checked_at = time.monotonic()
        check_weights(self.model)  # DQN, for one, would go on with NaN for hours.
        self._update_progress()
        self._check_deadline()
        if self._checked_at > self._recorded_at + _SECONDS_BETWEEN_RECORDS:
            self._recorded_at = self._checked_at
            save_record(self.folder, self.record)

    def _update_progress(self) -> None:
        record = self.record
        record.timesteps = int(self.model.num_timesteps)
        record.training_seconds = round(self.training_seconds, 3)
        record.steps_per_second = round(record.timesteps / max(self.training_seconds, 1e-9), 1)
        recent_returns = [episode["r"] for episode in self.model.ep_info_buffer or ()]
        record.training_mean_reward = float(np.mean(recent_returns)) if recent_returns else None
        reward = f"{record.training_mean_reward:,.1f}" if recent_returns else "-"
        self._show_progress(record.timesteps, f" {record.steps_per_second:,.0f} steps/s  reward {reward} ")

    def _evaluate(self, timesteps: int) -> bool:
        """Returns False if the evaluation had to make way for a stop."""
        check_weights(self.model)
        evaluation_started_at = time.monotonic()
        try:
            scores = self._evaluator.score(timesteps, on_step=self._check_time_to_evaluate)
            self._evaluator.report(timesteps, scores)
        except _StoppingSoonError:
            warn(f"leaving out the evaluation at {timesteps:,} steps, so as to stop in time")
            return False
        finally:
            seconds = time.monotonic() - evaluation_started_at
            self._started_at += seconds
            self.record.evaluation_seconds = round(self.record.evaluation_seconds + seconds, 3)
        if not self._hooks.on_evaluation(timesteps, scores):
            raise CalledOffError("pruned")
        return True

    def _check_time_to_evaluate(self) -> None:
        self._check_deadline()
        if self.stop.seconds_left < GRACE_SECONDS / 2:  # The other half is for reaching a boundary.
            raise _StoppingSoonError

    def _check_deadline(self) -> None:
        if time.time() > self._hooks.deadline:
            raise CalledOffError("out of time")
