"""Our PPO core behind SB3's interface. There is one set of weights: SB3's own policy module."""

import warnings
from typing import Any, Self

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import explained_variance

from rl_zoo.errors import TrainingError
from rl_zoo.ppo.actor import Actor, ActorSettings, Step
from rl_zoo.ppo.learner import Learner, Update, UpdateSettings, portable_optimizer_state
from rl_zoo.ppo.loop import run_synchronously
from rl_zoo.ppo.losses import Objective
from rl_zoo.ppo.rollout import Rollout, each


class PPO(stable_baselines3.PPO):
    """Takes SB3's arguments, gives SB3's gradients, and saves files that stock SB3 loads."""

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "PPO",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        if obstacle := core_obstacle(type(self), self.rollout_buffer_class):
            warnings.warn(f"training with SB3's loop, because {obstacle}", stacklevel=2)
            return super().learn(
                total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
            )

        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        assert self.env is not None and self._last_episode_starts is not None
        rollout = Rollout(self.policy, self.n_steps, self.n_envs)
        self.rollout_buffer = _RolloutView(rollout, self)  # type: ignore[assignment]
        callback.on_training_start(
            {**locals(), "env": self.env, "rollout_buffer": self.rollout_buffer, "n_rollout_steps": self.n_steps},
            globals(),
        )
        actor = Actor(self.policy, self.env, self._last_obs, self._last_episode_starts)
        run_synchronously(actor, Learner(self.policy), rollout, _Host(self, rollout, callback, log_interval))
        callback.on_training_end()
        return self

    def get_parameters(self) -> dict[str, dict]:
        parameters = super().get_parameters()
        return parameters | {"policy.optimizer": portable_optimizer_state(parameters["policy.optimizer"])}


def core_obstacle(algorithm: type, rollout_buffer_class: type | None) -> str | None:
    """Why the core would ignore something that the user wrote, if it would."""
    if rollout_buffer_class not in (None, RolloutBuffer, DictRolloutBuffer):
        return "the core keeps its own rollouts and cannot use rollout_buffer_class"
    for method in ("collect_rollouts", "train"):
        if getattr(algorithm, method) is not getattr(stable_baselines3.PPO, method):
            return f"{algorithm.__name__} overrides {method}, which the core does not call"
    return None


class _Host:
    """Keeps the model's counters, callbacks and logs as SB3's loop does.

    Settings are read from the model each time, since callbacks may change them.
    """

    def __init__(self, model: PPO, rollout: Rollout, callback: BaseCallback, log_interval: int | None) -> None:
        self.model, self.rollout, self.callback, self.log_interval = model, rollout, callback, log_interval
        self.iteration = 0

    def wants_more(self) -> bool:
        return self.model.num_timesteps < self.model._total_timesteps

    def before_rollout(self) -> ActorSettings:
        self.model.policy.set_training_mode(False)
        self.callback.on_rollout_start()
        return ActorSettings(self.model.gamma, self.model.gae_lambda, self.model.sde_sample_freq)

    def on_step(self, step: Step) -> bool:
        model = self.model
        model.num_timesteps += model.n_envs
        self.callback.update_locals(vars(step))
        go_on = self.callback.on_step()
        model._update_info_buffer(step.infos, step.dones)
        model._last_obs, model._last_episode_starts = step.new_obs, step.dones
        return bool(go_on)

    def before_update(self) -> UpdateSettings:
        model: Any = self.model  # SB3 types its schedules as the numbers they were made from.
        self.callback.update_locals({"values": self.rollout.last_values[:, None], "n_steps": self.rollout.n_steps})
        self.callback.on_rollout_end()
        self.iteration += 1
        model._update_current_progress_remaining(model.num_timesteps, model._total_timesteps)
        if self.log_interval and self.iteration % self.log_interval == 0:
            model.dump_logs(self.iteration)

        remaining = model._current_progress_remaining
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
        )
        return UpdateSettings(
            objective,
            scheduled["learning_rate"],
            model.n_epochs,
            model.batch_size,
            model.max_grad_norm,
            model.target_kl,
        )

    def after_update(self, update: Update) -> None:
        model, rollout = self.model, self.rollout
        if not update.largest_weight.isfinite():
            raise TrainingError(f"the weights became NaN or infinite in the update at step {model.num_timesteps}")
        model._n_updates += update.epochs
        self._record(update.summary())
        self._record(
            {"explained_variance": explained_variance(rollout.values.cpu().numpy().ravel(), rollout.returns.ravel())}
        )
        if hasattr(model.policy, "log_std"):
            self._record({"std": model.policy.log_std.exp().mean().item()})
        model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")

    def _record(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            self.model.logger.record(f"train/{name}", value)


class _RolloutView:
    """`model.rollout_buffer` for callbacks: the rollout as NumPy arrays, in the shapes of SB3's `RolloutBuffer`.

    Writes to rewards, advantages and returns reach the learner on any device.
    """

    _ON_HOST = ("rewards", "episode_starts", "advantages", "returns")

    def __init__(self, rollout: Rollout, model: PPO) -> None:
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
        self._rollout.estimate_advantages(last_values, dones, self.gamma, self.gae_lambda)
