"""Everything that happens around the learning: evaluations, checkpoints, the run's record."""

import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.agents.archive import save_agent
from rl_zoo.agents.normalization import read_statistics, write_statistics
from rl_zoo.config.spec import RunSpec
from rl_zoo.envs.catalog import find_env, plays_stochastically
from rl_zoo.runs.files import atomic_write
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord, Status, now
from rl_zoo.runs.scores import Scores, write_evaluations
from rl_zoo.workflows.display import ShowProgress, speaker
from rl_zoo.workflows.episodes import own_randomness, score_episodes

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


class Supervisor(BaseCallback):
    def __init__(
        self,
        spec: RunSpec,
        settings: Mapping[str, Any],
        folder: RunFolder,
        record: RunRecord,
        model: BaseAlgorithm,
        evaluation_env: VecEnv | None,
        show_progress: ShowProgress,
        check_signals: Callable[[], None],
    ) -> None:
        super().__init__()
        self.model, self.history = model, dict[int, Scores]()
        self._spec, self._settings, self._folder, self._record = spec, settings, folder, record
        self._evaluation_env, self._show_progress, self._check_signals = (evaluation_env, show_progress, check_signals)
        self._say = speaker(spec.verbose)
        self._deterministic = not plays_stochastically(find_env(spec.env, spec.gym_packages))
        self._checkpoints, self._evaluations = Threshold(spec.save_freq), Threshold(spec.eval_freq)
        self._started = self._drawn = self._recorded = time.monotonic()
        self._seconds_evaluating, self._evaluated_at = 0.0, -1

    def _on_step(self) -> bool:
        for steps in self._checkpoints.due(self.num_timesteps):
            save_agent(self._folder.checkpoint(steps), self.model, self._settings)
        for steps in self._evaluations.due(self.num_timesteps)[-1:]:
            # From the budget on, the evaluation of the final weights takes its place.
            if steps < self._spec.hp.n_timesteps:
                self._evaluate(steps)
        self._check_signals()
        if (clock := time.monotonic()) > self._drawn + _DRAW_SECONDS:
            self._drawn = clock
            self._draw()
            if clock > self._recorded + _RECORD_SECONDS:
                self._recorded = clock
                self._record.write(self._folder.record)
        return True

    def save_final(self) -> None:
        self._draw()
        save_agent(self._folder.final_model, self.model, self._settings)
        self._save_normalizer()
        if self._spec.save_replay_buffer and hasattr(self.model, "save_replay_buffer"):
            with atomic_write(self._folder.replay_buffer) as file:
                self.model.save_replay_buffer(file)

    def evaluate_final(self) -> None:
        if self._evaluation_env and self._evaluated_at != self.model.num_timesteps:
            self._evaluate(int(self.model.num_timesteps))

    def close_record(self, status: Status, error: str | None = None) -> None:
        record = self._record
        record.status, record.error, record.end_time = status, error, now()
        record.timesteps = int(self.model.num_timesteps)
        record.write(self._folder.record)

    def _draw(self) -> None:
        record = self._record
        record.timesteps = int(self.model.num_timesteps)
        seconds = time.monotonic() - self._started - self._seconds_evaluating
        record.steps_per_second = round(record.timesteps / max(seconds, 1e-9), 1)
        rewards = [episode["r"] for episode in self.model.ep_info_buffer or ()]
        reward = f"{np.mean(rewards):,.1f}" if rewards else "-"
        self._show_progress(record.timesteps, f" {record.steps_per_second:,.0f} steps/s  reward {reward} ")

    def _evaluate(self, steps: int) -> None:
        env, started = self._evaluation_env, time.monotonic()
        assert env is not None
        # Fresh starts every time, apart from training's, and known from the step alone.
        seed = int(np.random.default_rng([self._spec.seed, steps]).integers(2**31))
        write_statistics(env, read_statistics(self.training_env))
        try:
            with own_randomness(self.model, seed):
                env.seed(seed)
                scores = score_episodes(
                    self.model, env, self._spec.eval_episodes, self._deterministic, self._check_signals
                )
        finally:
            self._seconds_evaluating += time.monotonic() - started
        self.history[steps], self._evaluated_at = scores, self.model.num_timesteps
        write_evaluations(self._folder.evaluations, self.history)

        self.logger.record("eval/mean_reward", scores.mean_reward)
        self.logger.record("eval/mean_ep_length", float(np.mean(scores.lengths)))
        if scores.successes:
            self.logger.record("eval/success_rate", float(np.mean(scores.successes)))
        self.logger.record("time/total_timesteps", steps, exclude="tensorboard")
        self.logger.dump(steps)

        best = self._record.best_mean_reward
        is_best = best is None or scores.mean_reward > best
        if is_best:
            save_agent(self._folder.best_model, self.model, self._settings)
            self._save_normalizer()
            self._record.best_mean_reward = scores.mean_reward
        self._say(f"Evaluation at {steps:,} steps: {scores}{' (new best)' * is_best}")

    def _save_normalizer(self) -> None:
        """For RL Zoo's tools. Ours read the statistics inside each model file."""
        if normalizer := self.model.get_vec_normalize_env():
            with atomic_write(self._folder.normalizer) as file:
                pickle.dump(normalizer, file)
