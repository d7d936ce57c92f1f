"""Keeps a model's counters, callbacks and logs while our loop runs, as SB3's own loop would."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.algorithms.on_policy.advantages import explained_variance
from rl_zoo.algorithms.on_policy.collector import CollectSettings, Step
from rl_zoo.algorithms.on_policy.learner import UpdateResult, UpdateSettings
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.envs.batched.adapter import array_backend_of
from rl_zoo.errors import TrainingError
from rl_zoo.runs.scores import EpisodeBatch

if TYPE_CHECKING:
    from rl_zoo.algorithms.on_policy.model import OnPolicyModel


class Sb3Bookkeeper:
    """The `Bookkeeper` of `loops.py`. It reads hyperparameters anew each time, since callbacks may change them."""

    def __init__(
        self,
        model: "OnPolicyModel",
        rollout: Rollout,
        callback: BaseCallback,
        *,
        log_interval: int | None,
        ranks: ProcessGroup,
        between_updates: Callable[[], None],
    ) -> None:
        self._model = model
        self._rollout = rollout
        self._callback = callback
        self._log_interval = log_interval
        self._ranks = ranks
        self._between_updates = between_updates
        self._iteration = 0
        self._timesteps_before_rollout = 0
        self._was_asked_to_stop = False
        self._last_done = False
        assert model.env is not None
        backend = array_backend_of(model.env)
        self._has_batch_infos = backend is not None
        if backend:
            backend.episode_log.listeners["model"] = partial(_remember_episodes, model)

    def has_steps_left(self) -> bool:
        return self._model.num_timesteps < self._model._total_timesteps

    def before_rollout(self) -> CollectSettings:
        model = self._model
        self._between_updates()
        if model.policy.training:  # The kernels never turn it on, and visiting each module would slow A2C by 5%.
            model.policy.set_training_mode(False)
        self._timesteps_before_rollout = model.num_timesteps
        self._callback.on_rollout_start()
        # Read only now, since a callback may have reset the envs.
        assert model._last_obs is not None and model._last_episode_starts is not None
        return CollectSettings(
            observations=model._last_obs,
            episode_starts=model._last_episode_starts,
            gamma=model.gamma,
            gae_lambda=model.gae_lambda,
            sde_sample_freq=model.sde_sample_freq,
            bootstrap_time_limits=model.bootstrap_time_limits,
        )

    def on_step(self, step: Step) -> bool:
        """Count the step and show it to the callbacks. Returns whether to go on."""
        model = self._model
        model.num_timesteps += model.n_envs * self._ranks.size
        # SB3's loop over the envs comes after its callbacks, so they find the last env's `done` of the step before.
        self._callback.update_locals(vars(step) | {"done": self._last_done})
        self._last_done = step.dones[-1]
        if not self._callback.on_step():
            self._was_asked_to_stop = True
        if not self._has_batch_infos:
            model._update_info_buffer(step.infos, step.dones)
        model._last_obs = step.new_obs
        model._last_episode_starts = step.dones
        if self._ranks.size == 1:
            return not self._was_asked_to_stop
        # Ranks have to stop together, and ask each other only at the end of a rollout.
        is_last_step = step.n_steps + 1 == self._rollout.n_steps
        return not (is_last_step and any(self._ranks.all_gather(self._was_asked_to_stop)))

    def before_update(self) -> UpdateSettings:
        """End the rollout for the callbacks and the logs, and read the schedules."""
        model = self._model
        rollout = self._rollout
        last_values = torch.from_numpy(rollout.last_values[:, None].copy()).to(rollout.device)
        self._callback.update_locals({"values": last_values, "n_steps": rollout.n_steps, "done": self._last_done})
        self._callback.on_rollout_end()
        self._iteration += 1
        self._callback.update_locals({"iteration": self._iteration})
        model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
        if self._log_interval and self._iteration % self._log_interval == 0:
            model.dump_logs(self._iteration)

        values = rollout.values.cpu().numpy()
        returns = rollout.returns
        if rollout.reset_steps is not None:
            values = values[~rollout.reset_steps]
            returns = returns[~rollout.reset_steps]
        model.logger.record("train/explained_variance", explained_variance(values.ravel(), returns.ravel()))
        progress_remaining = model._current_progress_remaining
        if model.schedules_lag:
            progress_remaining = 1 - self._timesteps_before_rollout / model._total_timesteps
        settings = model._update_settings(progress_remaining)
        model.logger.record("train/learning_rate", settings.learning_rate)
        return settings

    def after_update(self, result: UpdateResult) -> None:
        model = self._model
        if not result.has_finite_weights:
            raise TrainingError(f"the weights became NaN or infinite in the update at step {model.num_timesteps}")
        model._n_updates += result.epochs
        model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")
        summary = result.summary()
        for field, log_name in model._logged_losses.items():
            model.logger.record(f"train/{log_name}", summary[field])
        log_std = getattr(model.policy, "log_std", ())  # Empty where an action's parts are all discrete.
        if len(log_std):
            model.logger.record("train/std", model.policy.log_std.exp().mean().item())

    def record_waits(self, collector_seconds: float, learner_seconds: float) -> None:
        self._model.logger.record_mean("time/actor_wait", collector_seconds)
        self._model.logger.record_mean("time/learner_wait", learner_seconds)


def _remember_episodes(model: "OnPolicyModel", episodes: EpisodeBatch) -> None:
    """What `_update_info_buffer` does, but only for those episodes that are recent enough to stay in the buffers."""
    assert model.ep_info_buffer is not None and model.ep_success_buffer is not None
    recent = slice(-model._stats_window_size, None)
    columns: dict[str, Sequence[object]] = {"r": episodes.scores, "l": episodes.lengths, "t": episodes.seconds}
    columns |= {key: values for key, values in episodes.extras.items() if key != SUCCESS_KEY}
    for row in zip(*(values[recent] for values in columns.values()), strict=True):
        model.ep_info_buffer.append(dict(zip(columns, row, strict=True)))
    successes = episodes.extras[SUCCESS_KEY][recent]
    model.ep_success_buffer.extend(success for success in successes if success is not None)
