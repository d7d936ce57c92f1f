"""Everything that happens around the learning: evaluations, checkpoints, the run's record."""

import pickle
import time
from dataclasses import dataclass

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.compute.randomness import derived_seed, own_randomness
from rl_zoo.config.spec import RunSpec
from rl_zoo.console import ShowProgress, make_printer, warn
from rl_zoo.envs.catalog import find_env, plays_stochastically
from rl_zoo.envs.normalization import read_statistics, write_statistics
from rl_zoo.errors import CalledOffError
from rl_zoo.runs.files import atomic_write
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord, Status, now
from rl_zoo.runs.scores import Scores, read_evaluations, write_evaluations
from rl_zoo.saving.model_file import check_weights, save_agent
from rl_zoo.saving.saved_agent import best_score
from rl_zoo.workflows.playing.scoring import score_episodes
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.signals import GRACE_SECONDS, StopRequest

_DRAW_SECONDS = 0.25
_RECORD_SECONDS = 5.0


@dataclass
class Threshold:
    """Says when the step count has passed a multiple of `every`, whatever its stride. Off unless positive."""

    every: int
    passed: int = 0

    def due(self, timesteps: int) -> range:
        if self.every <= 0:
            return range(0)
        multiples = range(self.passed + self.every, timesteps + 1, self.every)
        self.passed += len(multiples) * self.every
        return multiples


class _OutOfTimeError(Exception):
    pass


class RunCallback(BaseCallback):
    def __init__(
        self,
        spec: RunSpec,
        folder: RunFolder,
        record: RunRecord,
        model: BaseAlgorithm,
        evaluation_env: VecEnv | None,
        show_progress: ShowProgress,
        stop: StopRequest,
        hooks: RunHooks,
    ) -> None:
        super().__init__()
        self.spec, self.folder, self.record, self.model, self.stop = spec, folder, record, model, stop
        self.history, self.has_new_checkpoint = dict[int, Scores](), False
        self._evaluation_env, self._show_progress, self._say = evaluation_env, show_progress, make_printer(spec.verbose)
        self._deterministic = not plays_stochastically(find_env(spec.env, spec.gym_packages))
        self._checkpoints, self._evaluations = Threshold(spec.save_freq), Threshold(spec.eval_freq)
        self._started = self._drawn = self._recorded = time.monotonic()
        self._evaluated_at, self._hooks = -1, hooks

    @property
    def seconds(self) -> float:
        """Of training, without evaluations."""
        return time.monotonic() - self._started

    def resumed(self, seconds: float, obstacle: str | None) -> None:
        """The model is back at a saved step. `obstacle` is why its episodes are not."""
        steps, record = int(self.model.num_timesteps), self.record
        self._started = time.monotonic() - seconds
        self._checkpoints.due(steps)
        self._evaluations.due(steps)
        if evaluations := read_evaluations(self.folder.evaluations):
            self.history = {step: scores for step, scores in evaluations.items() if step <= steps}
            write_evaluations(self.folder.evaluations, self.history)
        self._evaluated_at = max(self.history, default=-1)
        # The best model may be from work that was lost since. It is kept until one beats it.
        record.best_mean_reward = best_score(self.folder)
        if obstacle:
            record.resumes[-1]["inexact_because"].append(f"fresh episodes: {obstacle}")
            warn(f"starting fresh episodes, because {obstacle}; all else goes on as it was")
        record.write(self.folder.record)

    def _on_step(self) -> bool:
        for steps in self._checkpoints.due(self.num_timesteps):
            self._save_checkpoint(steps)
        for steps in self._evaluations.due(self.num_timesteps)[-1:]:
            # From the budget on, the evaluation of the final weights takes its place.
            if steps < self.spec.hp.n_timesteps:
                self._evaluate(steps)
        if (clock := time.monotonic()) > self._drawn + _DRAW_SECONDS:
            self._drawn = clock
            check_weights(self.model)  # DQN, for one, would go on with NaN for hours.
            self._draw()
            self._check_deadline()
            if clock > self._recorded + _RECORD_SECONDS:
                self._recorded = clock
                self.record.write(self.folder.record)
        return True

    def save_final(self) -> None:
        self._draw()
        save_agent(self.folder.final_model, self.model, self.record.settings)
        self._save_normalizer()
        if self.spec.save_replay_buffer and hasattr(self.model, "save_replay_buffer"):
            with atomic_write(self.folder.replay_buffer) as file:
                self.model.save_replay_buffer(file)

    def evaluate_final(self) -> None:
        steps = int(self.model.num_timesteps)
        if self._evaluation_env and self._evaluated_at != steps and not self._evaluate(steps):
            self.stop.check()

    def close_record(self, status: Status, error: str | None = None) -> None:
        record = self.record
        record.status, record.error, record.end_time = status, error, now()
        record.timesteps = int(self.model.num_timesteps) or record.timesteps
        record.write(self.folder.record)

    def _draw(self) -> None:
        record = self.record
        record.timesteps = int(self.model.num_timesteps)
        record.steps_per_second = round(record.timesteps / max(self.seconds, 1e-9), 1)
        rewards = [episode["r"] for episode in self.model.ep_info_buffer or ()]
        reward = f"{np.mean(rewards):,.1f}" if rewards else "-"
        self._show_progress(record.timesteps, f" {record.steps_per_second:,.0f} steps/s  reward {reward} ")

    def _save_checkpoint(self, steps: int) -> None:
        save_agent(self.folder.checkpoint(steps), self.model, self.record.settings)
        self.has_new_checkpoint = True
        if keep := self.spec.keep_checkpoints:
            for old in [step for step in self.folder.checkpoint_steps() if step <= steps][:-keep]:
                self.folder.checkpoint(old).unlink(missing_ok=True)

    def _evaluate(self, steps: int) -> bool:
        """False if it had to make way for a stop."""
        check_weights(self.model)
        try:
            scores = self._score(steps)
        except _OutOfTimeError:
            warn(f"leaving out the evaluation at {steps:,} steps, so as to stop in time")
            return False
        self.history[steps], self._evaluated_at = scores, self.model.num_timesteps

        best = self.record.best_mean_reward
        is_best = best is None or scores.mean_reward > best
        if is_best:
            save_agent(self.folder.best_model, self.model, self.record.settings, scores.mean_reward)
            self._save_normalizer()
            self.record.best_mean_reward = scores.mean_reward
        write_evaluations(self.folder.evaluations, self.history)

        self.logger.record("eval/mean_reward", scores.mean_reward)
        self.logger.record("eval/mean_ep_length", float(np.mean(scores.lengths)))
        if scores.successes:
            self.logger.record("eval/success_rate", float(np.mean(scores.successes)))
        self.logger.record("time/total_timesteps", steps, exclude="tensorboard")
        self.logger.dump(steps)
        self._say(f"Evaluation at {steps:,} steps: {scores}{' (new best)' * is_best}")
        if not self._hooks.on_evaluation(steps, scores.mean_reward):
            raise CalledOffError("pruned")
        return True

    def _check_deadline(self) -> None:
        if time.time() > self._hooks.deadline:
            raise CalledOffError("out of time")

    def _score(self, steps: int) -> Scores:
        def check_time() -> None:
            self._check_deadline()
            if self.stop.seconds_left < GRACE_SECONDS / 2:
                raise _OutOfTimeError

        env, started = self._evaluation_env, time.monotonic()
        assert env is not None
        # Fresh starts every time, apart from training's, and known from the step alone.
        seed = derived_seed(self.spec.seed, steps)
        write_statistics(env, read_statistics(self.training_env))
        try:
            with own_randomness(self.model, seed):
                env.seed(seed)
                return score_episodes(self.model, env, self.spec.eval_episodes, self._deterministic, check_time)
        finally:
            self._started += time.monotonic() - started

    def _save_normalizer(self) -> None:
        """For RL Zoo's tools. Ours read the statistics inside each model file."""
        if normalizer := self.model.get_vec_normalize_env():
            with atomic_write(self.folder.normalizer) as file:
                pickle.dump(normalizer, file)
