"""What the PPO core asks of the model, and what the model's callbacks see of the core."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import explained_variance

from rl_zoo.algorithms.on_policy.collector import ActorSettings, Step
from rl_zoo.algorithms.on_policy.learner import Update, UpdateSettings
from rl_zoo.algorithms.on_policy.rollout import Rollout, each
from rl_zoo.algorithms.ppo.losses import Objective
from rl_zoo.errors import TrainingError


class ModelHost:
    """Keeps the model's counters, callbacks and logs as SB3's loop does.

    Settings are read from the model each time, since callbacks may change them.
    """

    def __init__(self, model: Any, rollout: Rollout, callback: BaseCallback, log_interval: int | None) -> None:
        self.model, self.rollout, self.callback, self.log_interval = model, rollout, callback, log_interval
        self.iteration, self._goes_on = 0, True

    def wants_more(self) -> bool:
        return self.model.num_timesteps < self.model._total_timesteps

    def before_rollout(self) -> ActorSettings:
        model = self.model
        model._between_updates()
        model.policy.set_training_mode(False)
        self._rollout_start = model.num_timesteps
        self.callback.on_rollout_start()
        return ActorSettings(model.gamma, model.gae_lambda, model.sde_sample_freq, model.bootstrap_time_limits)

    def on_step(self, step: Step) -> bool:
        model = self.model
        model.num_timesteps += model.n_envs * model._team.size
        self.callback.update_locals(vars(step))
        go_on = self.callback.on_step()
        model._update_info_buffer(step.infos, step.dones)
        model._last_obs, model._last_episode_starts = step.new_obs, step.dones
        if model._team.size == 1:
            return bool(go_on)
        # Ranks stop together, and ask each other only at the end of a rollout.
        self._goes_on = self._goes_on and bool(go_on)
        return step.n_steps + 1 < model.n_steps or all(model._team.share(self._goes_on))

    def before_update(self) -> UpdateSettings:
        model, rollout = self.model, self.rollout
        last_values = torch.tensor(rollout.last_values[:, None], device=rollout.device)
        self.callback.update_locals({"values": last_values, "n_steps": rollout.n_steps})
        self.callback.on_rollout_end()
        self.iteration += 1
        model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
        if self.log_interval and self.iteration % self.log_interval == 0:
            model.dump_logs(self.iteration)

        explained = explained_variance(rollout.values.cpu().numpy().ravel(), rollout.returns.ravel())
        self._record({"explained_variance": explained})
        remaining = model._current_progress_remaining
        if model.schedules_lag:
            remaining = 1 - self._rollout_start / model._total_timesteps
        scheduled = {
            "learning_rate": model.lr_schedule(remaining),
            "clip_range": model.clip_range(remaining),
            "clip_range_vf": model.clip_range_vf and model.clip_range_vf(remaining),
        }
        self._record({name: value for name, value in scheduled.items() if value is not None})
        objective = Objective(
            scheduled["clip_range"],
            scheduled["clip_range_vf"],
            model.ent_coef,
            model.vf_coef,
            model.normalize_advantage,
            model.pessimistic_value_clip,
            model.ent_coef_continuous,
        )
        return UpdateSettings(
            objective,
            scheduled["learning_rate"],
            model.n_epochs,
            model.batch_size,
            model.max_grad_norm,
            model.target_kl,
            model.target_kl_per_epoch,
            model.micro_batch_size,
        )

    def after_update(self, update: Update) -> None:
        model = self.model
        if not update.has_finite_weights:
            raise TrainingError(f"the weights became NaN or infinite in the update at step {model.num_timesteps}")
        model._n_updates += update.epochs
        self._record(update.summary())
        if len(getattr(model.policy, "log_std", ())):
            self._record({"std": model.policy.log_std.exp().mean().item()})
        model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")

    def record_waits(self, actor_seconds: float, learner_seconds: float) -> None:
        self.model.logger.record_mean("time/actor_wait", actor_seconds)
        self.model.logger.record_mean("time/learner_wait", learner_seconds)

    def _record(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            self.model.logger.record(f"train/{name}", value)


class RolloutView:
    """`model.rollout_buffer` for callbacks: the rollout as NumPy arrays, in the shapes of SB3's `RolloutBuffer`.

    Writes to rewards, advantages and returns reach the learner on any device.
    """

    _ON_HOST = ("rewards", "episode_starts", "advantages", "returns")

    def __init__(self, rollout: Rollout, model: Any) -> None:
        vars(self).update(_rollout=rollout, _model=model, buffer_size=rollout.n_steps)

    def __getattr__(self, name: str) -> Any:
        if name in self._ON_HOST:
            return getattr(self._rollout, name)
        if name in ("observations", "actions", "values", "log_probs"):
            arrays = each(getattr(self._rollout, name), lambda tensor: tensor.cpu().numpy())
            return np.atleast_3d(arrays) if name == "actions" else arrays
        if name in ("n_envs", "gamma", "gae_lambda", "device", "observation_space", "action_space"):
            return getattr(self._model, name)
        if name in ("pos", "full"):
            return self._rollout.filled if name == "pos" else self._rollout.filled == self.buffer_size
        raise AttributeError(
            f"the rollout of rl_zoo's PPO core has no {name}; train with --core sb3 to get SB3's buffer"
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._ON_HOST:
            raise AttributeError(
                f"only {', '.join(self._ON_HOST)} can be set here; train with --core sb3 to set {name}"
            )
        getattr(self._rollout, name)[:] = value

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: np.ndarray) -> None:
        self._rollout.estimate_advantages(
            last_values.detach().flatten().cpu().numpy(), dones, self.gamma, self.gae_lambda
        )
