"""Our PPO core behind SB3's interface. There is one set of weights: SB3's own policy module."""

import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import explained_variance

from rl_zoo.agents.devices import check_device
from rl_zoo.agents.impala import ImpalaPolicy
from rl_zoo.config.arguments import Signature
from rl_zoo.config.settings import Mismatch
from rl_zoo.config.spec import RunSpec
from rl_zoo.cores import usable_cores
from rl_zoo.errors import InputError, TrainingError
from rl_zoo.ppo.actor import ActorSettings, Step
from rl_zoo.ppo.engine import CoreSettings, Engine
from rl_zoo.ppo.learner import Update, UpdateSettings
from rl_zoo.ppo.loop import Synchronous
from rl_zoo.ppo.losses import Objective
from rl_zoo.ppo.optimizers import portable_optimizer_state
from rl_zoo.ppo.rollout import Rollout, each
from rl_zoo.ppo.team import Team

CORE_OPTIONS = tuple(field.name for field in fields(CoreSettings))


class PPO(stable_baselines3.PPO):
    """Takes SB3's arguments, gives SB3's gradients, and saves files that stock SB3 loads."""

    policy_aliases: ClassVar = {**stable_baselines3.PPO.policy_aliases, "ImpalaPolicy": ImpalaPolicy}
    _core = CoreSettings(**{name: getattr(RunSpec, name) for name in CORE_OPTIONS})
    _team = Team()
    _has_used_kernels = False
    _loop: Synchronous | None = None

    def configure(self, **options: Any) -> Self:
        """Choose how `learn` runs: `loop`, `learner_device`, `kernels`, `cuda_graphs`, `compile` and `bfloat16`.

        They mean what `train`'s flags mean, and are not saved with the model.
        """
        known = Signature.of(RunSpec).parameters
        try:
            core = replace(self._core, **Signature({name: known[name] for name in CORE_OPTIONS}).check(options))
        except Mismatch as mismatch:
            raise InputError(f"{mismatch.path[0]}: {mismatch}") from None
        if core.learner_device:
            if core.loop != "sebulba":
                raise InputError("learner_device: only the sebulba loop has a learner of its own")
            check_device(core.learner_device, "learner_device")
        self._core = core
        return self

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
        self._has_used_kernels = not self._core.why_no_kernels(self.policy)
        engine = Engine(self._core, min(torch.get_num_threads(), usable_cores()), self._team)
        host = _Host(self, rollout, callback, log_interval)
        try:
            with engine.loop(self.policy, rollout, self.env, self._last_obs, self._last_episode_starts, host) as loop:
                self._loop = loop
                loop.load_state_dict(vars(self).pop("_resumed_learner", {}))
                loop.run()
        finally:
            vars(self).pop("_loop", None)
        callback.on_training_end()
        return self

    def get_parameters(self) -> dict[str, dict]:
        parameters = super().get_parameters()
        return parameters | {"policy.optimizer": portable_optimizer_state(parameters["policy.optimizer"])}

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_core", "_team", "_has_used_kernels", "_loop", "_resumed_learner"]

    def _between_updates(self) -> None:
        """Where `agents/state.py` hooks in."""

    def _learner_state(self) -> dict[str, Any]:
        return self._loop.state_dict() if self._loop else {}


def describe_core(model: Any, env_groups: int) -> str:
    core, parts = model._core, []
    if core.loop == "sebulba":
        parts.append(f"Sebulba loop, learning on {core.learner_device or model.device} from data one update old")
    if model._team.size > 1:
        parts.append(f"{model._team.size} ranks with {model.n_envs} envs each, which learn in plain torch")
    if env_groups > 1:
        parts.append(f"envs in {env_groups} groups")
    if model.device.type == "cpu":
        obstacle = core.why_no_kernels(model.policy)
        parts.append(f"no CPU kernels, since {obstacle}" if obstacle else "CPU kernels")
    on = {"CUDA graphs": core.cuda_graphs and model.device.type == "cuda", "torch.compile": core.compile}
    return "Core: " + "; ".join([*parts, *filter(on.get, on), *["bfloat16"] * core.bfloat16] or ["plain torch"])


def quick_predictor(model: object, n_envs: int, deterministic: bool) -> Callable[[Any], np.ndarray] | None:
    """`predict` for the present weights through the kernels, if training has loaded them anyway."""
    if not (isinstance(model, PPO) and model._has_used_kernels) or (model.use_sde and not deterministic):
        return None
    from rl_zoo.ppo.kernels.acting import Player
    from rl_zoo.ppo.kernels.threads import Workers

    player = Player(model.policy, n_envs, Workers())
    player.refresh()
    return lambda observations: player.predict(observations, deterministic)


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
        self.iteration, self._goes_on = 0, True

    def wants_more(self) -> bool:
        return self.model.num_timesteps < self.model._total_timesteps

    def before_rollout(self) -> ActorSettings:
        self.model._between_updates()
        self.model.policy.set_training_mode(False)
        self.callback.on_rollout_start()
        return ActorSettings(self.model.gamma, self.model.gae_lambda, self.model.sde_sample_freq)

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
        model: Any = self.model  # SB3 types its schedules as the numbers they were made from.
        rollout = self.rollout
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
        model = self.model
        if not update.has_finite_weights:
            raise TrainingError(f"the weights became NaN or infinite in the update at step {model.num_timesteps}")
        model._n_updates += update.epochs
        self._record(update.summary())
        if hasattr(model.policy, "log_std"):
            self._record({"std": model.policy.log_std.exp().mean().item()})
        model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")

    def record_waits(self, actor_seconds: float, learner_seconds: float) -> None:
        self.model.logger.record_mean("time/actor_wait", actor_seconds)
        self.model.logger.record_mean("time/learner_wait", learner_seconds)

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
        self._rollout.estimate_advantages(
            last_values.detach().flatten().cpu().numpy(), dones, self.gamma, self.gae_lambda
        )
