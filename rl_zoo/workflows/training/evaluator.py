"""Scores a model during training, and keeps the history of those scores and the best model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.compute.randomness import derived_seed, own_randomness
from rl_zoo.console import make_printer
from rl_zoo.envs.backends.reporting import unseen_metrics
from rl_zoo.envs.catalog import find_env, plays_stochastically
from rl_zoo.envs.normalization import read_statistics, write_statistics
from rl_zoo.runs.scores import Scores, read_evaluations, write_evaluations
from rl_zoo.saving.saved_agent import best_score
from rl_zoo.workflows.playing.scoring import score_episodes
from rl_zoo.workflows.training.early_stopping import AfterEvaluationCallback
from rl_zoo.workflows.training.evaluation_spacing import SHORTEST_INTERVAL, affordable_interval
from rl_zoo.workflows.training.model_files import ModelFiles


class Evaluator:
    """Writes `evaluations.npz` and `best_model.zip` in the folder of `files`, and the best score in its record."""

    def __init__(
        self,
        files: ModelFiles,
        training_env: VecEnv,
        evaluation_env: VecEnv | None,
        listeners: Iterable[AfterEvaluationCallback],
    ) -> None:
        self._files = files
        self._model = files.model
        self._spec = files.spec
        self._training_env = training_env
        self._env = evaluation_env
        self._listeners = list(listeners)
        self._deterministic = not plays_stochastically(find_env(self._spec.env, self._spec.gym_packages))
        self._history: dict[int, Scores] = {}
        # Those of the last evaluation in this process.
        self._scored_weights: list[torch.Tensor] = []

    @property
    def owes_an_evaluation(self) -> bool:
        """Whether evaluation is on, and the history has no score for the present weights at the present step."""
        if self._env is None:
            return False
        if self._model.num_timesteps not in self._history or not self._scored_weights:
            return True
        # The step alone does not tell, since an update changes the weights and takes no step.
        return not all(map(torch.equal, self._scored_weights, self._copy_weights()))

    @property
    def interval(self) -> int:
        """The next evaluation is due at a multiple of this many steps."""
        if self._spec.eval_freq is not None:
            return self._spec.eval_freq
        lengths = self._expected_lengths()
        # A callback for early stopping counts its patience in evaluations, so those have to keep their pace.
        if self._listeners or not lengths:
            return SHORTEST_INTERVAL
        return affordable_interval(self._spec, lengths)

    def rewind_to(self, timesteps: int) -> None:
        """For a resumed run: take over the evaluations up to `timesteps`, and drop the later ones."""
        folder = self._files.folder
        evaluations = read_evaluations(folder.evaluations)
        if evaluations:
            self._history = {steps: scores for steps, scores in evaluations.items() if steps <= timesteps}
            write_evaluations(folder.evaluations, self._history)
        if self._history:
            self._files.record.last_mean_reward = self._history[max(self._history)].mean_reward
        # The best model may be from work that was lost since. It is kept until another beats it.
        self._files.record.best_mean_reward = best_score(folder)

    def score(self, timesteps: int, on_step: Callable[[], None]) -> Scores:
        """Play the evaluation's episodes. `on_step` may raise in order to cut them short."""
        assert self._env is not None
        write_statistics(self._env, read_statistics(self._training_env))
        # Each evaluation has fresh starts, apart from training's, which follow from the seed and the step alone.
        seed = derived_seed(self._spec.seed, timesteps)
        with own_randomness(self._model, seed):
            self._env.seed(seed)
            scores = score_episodes(self._model, self._env, self._spec.eval_episodes, self._deterministic, on_step)
        # The sum of a key that is misspelt would pass for a true 0.
        never_seen = unseen_metrics(self._env).keys & unseen_metrics(self._training_env).keys
        never_seen -= {key for earlier in self._history.values() for key in earlier.metrics}
        return replace(scores, metrics={key: values for key, values in scores.metrics.items() if key not in never_seen})

    def report(self, timesteps: int, scores: Scores) -> None:
        """Store, log and print `scores` as those for `timesteps`, and save the model if it is the best so far."""
        record = self._files.record
        self._history[timesteps] = scores
        record.last_mean_reward = scores.mean_reward
        self._scored_weights = self._copy_weights()
        is_best = record.best_mean_reward is None or scores.mean_reward > record.best_mean_reward
        if is_best:
            self._files.save_best(scores.mean_reward)
            record.best_mean_reward = scores.mean_reward
        write_evaluations(self._files.folder.evaluations, self._history)
        for listener in self._listeners:
            listener.note_score(scores.mean_reward)

        logger = self._model.logger
        for key, mean in scores.as_logged().items():
            logger.record(key, mean)
        logger.record("time/total_timesteps", timesteps, exclude="tensorboard")
        logger.dump(timesteps)

        remark = " (new best)" if is_best else ""
        make_printer(self._spec.verbose)(f"Evaluation at {timesteps:,} steps: {scores}{remark}")

    def _expected_lengths(self) -> Sequence[float]:
        """The lengths that the next evaluation's episodes are likely to have, or none if nothing tells."""
        if self._history:
            return self._history[max(self._history)].lengths
        # A new agent's first evaluation gives all seeds a common start. A trained agent's may be too long for that.
        if not self._spec.trained_agent or not self._model.ep_info_buffer:
            return []
        mean_length = float(np.mean([episode["l"] for episode in self._model.ep_info_buffer]))
        return [mean_length] * self._spec.eval_episodes

    def _copy_weights(self) -> list[torch.Tensor]:
        return [weight.detach().to("cpu", copy=True) for weight in self._model.policy.parameters()]
