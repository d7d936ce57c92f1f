"""Our PPO core behind SB3's interface. There is one set of weights: SB3's own policy module."""

import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

from rl_zoo.agents.composite import CompositePolicy, flat_space, is_composite
from rl_zoo.agents.impala import DEFAULTS as IMPALA_DEFAULTS
from rl_zoo.agents.impala import ImpalaPolicy
from rl_zoo.algorithms.on_policy.backends import CoreSettings, Engine
from rl_zoo.algorithms.on_policy.bookkeeping import ModelHost, RolloutView
from rl_zoo.algorithms.on_policy.loops import Synchronous
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.devices import check_device
from rl_zoo.compute.optimizers import portable_optimizer_state
from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.config.arguments import Signature
from rl_zoo.config.settings import SettingError
from rl_zoo.config.spec import RunSpec
from rl_zoo.cpu_count import usable_cores
from rl_zoo.errors import InputError

CORE_OPTIONS = tuple(field.name for field in fields(CoreSettings))

# What sets each policy apart, for the one that takes its place where actions have several parts.
_AS_COMPOSITE: dict[type, dict[str, Any]] = {
    ActorCriticPolicy: {},
    ActorCriticCnnPolicy: {"features_extractor_class": NatureCNN},
    MultiInputActorCriticPolicy: {"features_extractor_class": CombinedExtractor},
    ImpalaPolicy: IMPALA_DEFAULTS,
}


class PPO(stable_baselines3.PPO):
    """Takes SB3's arguments, gives SB3's gradients, and saves files that stock SB3 loads."""

    policy_aliases: ClassVar = {**stable_baselines3.PPO.policy_aliases, "ImpalaPolicy": ImpalaPolicy}
    _core = CoreSettings(**{name: getattr(RunSpec, name) for name in CORE_OPTIONS})
    _team = ProcessGroup()
    _has_used_kernels = False
    _loop: Synchronous | None = None

    def __init__(
        self,
        policy: Any,
        env: Any,
        *arguments: Any,
        pessimistic_value_clip: bool = False,
        bootstrap_time_limits: bool = True,
        schedules_lag: bool = False,
        target_kl_per_epoch: bool = False,
        micro_batch_size: int | None = None,
        ent_coef_continuous: float | None = None,
        _init_setup_model: bool = True,
        **keywords: Any,
    ) -> None:
        """docs/recipes.md explains the arguments that SB3 does not have."""
        env = env and maybe_make_env(env, keywords.get("verbose", 0))
        space = env and env.action_space
        if is_composite(space):  # SB3's constructor would refuse it.
            env = _ShowingFlatActions(self._wrap_env(env, keywords.get("verbose", 0)), action_space=flat_space(space))
        super().__init__(policy, env, *arguments, **keywords, _init_setup_model=False)  # type: ignore[misc]
        if is_composite(space):
            self.env, self.action_space = env.venv, space
        self.pessimistic_value_clip, self.bootstrap_time_limits = pessimistic_value_clip, bootstrap_time_limits
        self.schedules_lag, self.target_kl_per_epoch = schedules_lag, target_kl_per_epoch
        self.micro_batch_size, self.ent_coef_continuous = micro_batch_size, ent_coef_continuous
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        if not is_composite(self.action_space):
            if self.ent_coef_continuous is not None:
                raise InputError("ent_coef_continuous is for Dict and Tuple actions; use ent_coef")
            super()._setup_model()
            return
        if obstacle := core_obstacle(type(self), self.rollout_buffer_class):
            raise InputError(f"Dict and Tuple actions need our PPO core, but {obstacle}")
        if self.policy_class in _AS_COMPOSITE:
            self.policy_kwargs = _AS_COMPOSITE[self.policy_class] | self.policy_kwargs
            self.policy_class = CompositePolicy
        if not issubclass(self.policy_class, CompositePolicy):
            raise InputError("with Dict and Tuple actions, give a policy's alias, and a network in policy_kwargs")
        self.rollout_buffer_class = lambda *_, **__: None  # type: ignore[assignment]
        try:
            super()._setup_model()
        finally:
            self.rollout_buffer_class = None

    def configure(self, **options: Any) -> Self:
        """Choose how `learn` runs: `loop`, `learner_device`, `kernels`, `cuda_graphs`, `compile` and `bfloat16`.

        They mean what `train`'s flags mean, and are not saved with the model.
        """
        known = Signature.of(RunSpec).parameters
        try:
            core = replace(self._core, **Signature({name: known[name] for name in CORE_OPTIONS}).check(options))
        except SettingError as mismatch:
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
            if changed := [name for name, default in OWN_ARGUMENTS.items() if getattr(self, name) != default]:
                raise InputError(f"{changed[0]} needs our PPO core, but {obstacle}")
            warnings.warn(f"training with SB3's loop, because {obstacle}", stacklevel=2)
            return super().learn(
                total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
            )

        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        assert self.env is not None and self._last_episode_starts is not None
        rollout = Rollout(self.policy, self.n_steps, self.n_envs)
        self.rollout_buffer = RolloutView(rollout, self)  # type: ignore[assignment]
        callback.on_training_start(
            {**locals(), "env": self.env, "rollout_buffer": self.rollout_buffer, "n_rollout_steps": self.n_steps},
            globals(),
        )
        self._has_used_kernels = not self._core.why_no_kernels(self.policy)
        engine = Engine(self._core, min(torch.get_num_threads(), usable_cores()), self._team)
        host = ModelHost(self, rollout, callback, log_interval)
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


OWN_ARGUMENTS = {name: value for name, value in (PPO.__init__.__kwdefaults__ or {}).items() if name[0] != "_"}


class _ShowingFlatActions(VecEnvWrapper):
    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        return self.venv.step_wait()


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
    has_graphs = core.cuda_graphs and model.device.type == "cuda"
    switches = {"CUDA graphs": has_graphs, "torch.compile": core.compile, "bfloat16": core.bfloat16}
    parts += [name for name, is_on in switches.items() if is_on]
    return f"Core: {'; '.join(parts) or 'plain torch'}"


def quick_predictor(model: object, n_envs: int, deterministic: bool) -> Callable[[Any], np.ndarray] | None:
    """`predict` for the present weights through the kernels, if training has loaded them anyway."""
    if not (isinstance(model, PPO) and model._has_used_kernels) or (model.use_sde and not deterministic):
        return None
    from rl_zoo.algorithms.on_policy.kernels.policy_runner import Player
    from rl_zoo.compute.kernels.thread_pool import ThreadPool

    player = Player(model.policy, n_envs, ThreadPool())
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
