"""SB3's face for the on-policy core. There is one set of weights: SB3's own policy module."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self, cast

from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    BasePolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvObs, VecEnvStepReturn, VecEnvWrapper

from rl_zoo.agents import impala
from rl_zoo.agents.composite import CompositePolicy, flat_space, is_composite
from rl_zoo.algorithms.fast_model import FastModel
from rl_zoo.algorithms.on_policy.core import OnPolicyCore
from rl_zoo.algorithms.on_policy.learner import UpdateSettings
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.algorithms.on_policy.rollout_view import RolloutView
from rl_zoo.compute.optimizers import portable_optimizer_state
from rl_zoo.envs.batched.adapter import BatchedVecEnv, array_backend_of
from rl_zoo.envs.batched.interface import is_vector_env
from rl_zoo.envs.batched.wrappers import with_channels_first
from rl_zoo.errors import InputError

# For Dict and Tuple actions, `CompositePolicy` takes the place of each of these, with the arguments that set it apart.
_AS_COMPOSITE_POLICY: dict[type[BasePolicy], dict[str, Any]] = {
    ActorCriticPolicy: {},
    ActorCriticCnnPolicy: {"features_extractor_class": NatureCNN},
    MultiInputActorCriticPolicy: {"features_extractor_class": CombinedExtractor},
    impala.ImpalaPolicy: impala.DEFAULTS,
}


class OnPolicyModel(FastModel, OnPolicyAlgorithm):
    """Put this before an on-policy class of SB3, as in `class A2C(OnPolicyModel, stable_baselines3.A2C)`.

    The subclass has to supply four things, as `a2c/model.py` does: `_stock_class`, `_logged_losses`,
    `_update_settings`, which names its loss, and a `learn` with SB3's defaults that calls `_learn_on_core`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": ActorCriticPolicy,
        "CnnPolicy": ActorCriticCnnPolicy,
        "MultiInputPolicy": MultiInputActorCriticPolicy,
        "ImpalaPolicy": impala.ImpalaPolicy,
    }
    # The fields of `Losses` that the algorithm logs, each with SB3's name for it.
    _logged_losses: ClassVar[Mapping[str, str]]
    # SB3's own classes for `rollout_buffer_class`, for which the core's rollout stands in.
    _stock_buffers: ClassVar[tuple[type, ...]] = (RolloutBuffer, DictRolloutBuffer)
    # An algorithm may offer these two as arguments, to do as CleanRL does.
    bootstrap_time_limits = True  # If not, a time limit counts as a true end of the episode.
    schedules_lag = False  # If so, schedules are read at the rollout's first step, and not at its last as in SB3.

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | VectorEnv | str | None,
        *args: Any,
        _init_setup_model: bool = True,
        **kwargs: Any,
    ) -> None:
        verbose = kwargs.get("verbose", 0)
        if is_vector_env(env):
            env = self._wrap_env(env)
        made_env = None if env is None else maybe_make_env(cast(GymEnv | str, env), verbose)
        if made_env is None or not is_composite(made_env.action_space):
            super().__init__(policy, made_env, *args, **kwargs, _init_setup_model=False)  # type: ignore[arg-type, misc]
        else:
            # SB3's constructor refuses Dict and Tuple actions, so it is shown a flat space in their place.
            vec_env = self._wrap_env(made_env, verbose)
            disguised = _VecShowOtherSpace(vec_env, action_space=flat_space(vec_env.action_space))
            super().__init__(policy, disguised, *args, **kwargs, _init_setup_model=False)  # type: ignore[misc]
            self.env = vec_env
            self.action_space = vec_env.action_space
        if _init_setup_model:
            self._setup_model()

    @staticmethod
    def _wrap_env(env: GymEnv | VectorEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if is_vector_env(env):
            return with_channels_first(BatchedVecEnv(env))
        return FastModel._wrap_env(env, verbose, monitor_wrapper)

    @abstractmethod
    def _update_settings(self, progress_remaining: float) -> UpdateSettings:
        """The loss and the hyperparameters for the next update. `progress_remaining` goes from 1 to 0."""

    def _make_core(self) -> OnPolicyCore:
        return OnPolicyCore(self)

    @classmethod
    def _core_obstacle(cls, arguments: Mapping[str, object]) -> str | None:
        if arguments.get("rollout_buffer_class") not in (None, *cls._stock_buffers):
            return "the core keeps its own rollouts and cannot use rollout_buffer_class"
        return super()._core_obstacle(arguments)

    def _learn_on_core(
        self,
        total_timesteps: int,
        callback: MaybeCallback,
        log_interval: int,
        tb_log_name: str,
        reset_num_timesteps: bool,
        progress_bar: bool,
        use_masking: bool | None = None,
    ) -> Self:
        """The body of `learn`. Each algorithm has its own defaults for the arguments, and only one has masks."""
        masking: dict[str, Any] = {} if use_masking is None else {"use_masking": use_masking}
        obstacle = self._core_obstacle(vars(self))
        self._check_fits_batched_env(obstacle)
        if obstacle:
            self._refuse_core_only_arguments(vars(self), obstacle)
            warnings.warn(f"training with SB3's loop, because {obstacle}", stacklevel=3)
            # sb3-contrib has `use_masking` before `progress_bar`.
            last_arguments = (*masking.values(), progress_bar)
            return super().learn(
                total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, *last_arguments
            )

        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar
        )
        rollout = Rollout(self.policy, self.n_steps, self.n_envs, has_masks=bool(use_masking))
        self.rollout_buffer = RolloutView(rollout, self)  # type: ignore[assignment]
        # SB3's callbacks look for these among the local variables of `learn` and `collect_rollouts`.
        callback_locals = {
            "self": self,
            "env": self.env,
            "callback": callback,
            "rollout_buffer": self.rollout_buffer,
            "n_rollout_steps": self.n_steps,
            "total_timesteps": total_timesteps,
            "iteration": 0,
            "idx": self.n_envs - 1,
            "log_interval": log_interval,
            "tb_log_name": tb_log_name,
            "reset_num_timesteps": reset_num_timesteps,
            "progress_bar": progress_bar,
            **masking,
        }
        callback.on_training_start(callback_locals, globals())
        core = self._core
        assert isinstance(core, OnPolicyCore)
        core.train(rollout, callback, log_interval)
        callback.on_training_end()
        return self

    def get_parameters(self) -> dict[str, dict]:
        """SB3 saves these, so they must not hold our choice of fused Adam."""
        parameters = super().get_parameters()
        parameters["policy.optimizer"] = portable_optimizer_state(parameters["policy.optimizer"])
        return parameters

    def _check_fits_batched_env(self, obstacle: str | None) -> None:
        backend = self._array_backend()
        if backend and obstacle:
            raise InputError(f"a batched env needs our core, but {obstacle}")
        if backend and backend.has_reset_steps and self.n_steps < 2:
            raise InputError("n_steps has to be at least 2 for this env, or a rollout might hold only reset steps")

    def _array_backend(self) -> BatchedVecEnv | None:
        return None if self.env is None else array_backend_of(self.env)

    def _excluded_save_params(self) -> list[str]:
        excluded = super()._excluded_save_params()
        if self._array_backend():  # These may be a GPU's tensors, which another machine could not load.
            excluded += ["_last_obs", "_last_original_obs", "_last_episode_starts"]
        return excluded

    def _setup_model(self) -> None:
        self._check_fits_batched_env(self._core_obstacle(vars(self)))
        if not is_composite(self.action_space):
            super()._setup_model()
            return
        self._switch_to_composite_policy()
        # SB3's buffer cannot hold such actions, and the core does not need it.
        self.rollout_buffer_class = _no_buffer  # type: ignore[assignment]
        try:
            super()._setup_model()
        finally:
            self.rollout_buffer_class = None

    def _switch_to_composite_policy(self) -> None:
        obstacle = self._core_obstacle(vars(self))
        if obstacle:
            raise InputError(f"Dict and Tuple actions need our core, but {obstacle}")
        if self.policy_class in _AS_COMPOSITE_POLICY:
            self.policy_kwargs = _AS_COMPOSITE_POLICY[self.policy_class] | self.policy_kwargs
            self.policy_class = CompositePolicy
        if not issubclass(self.policy_class, CompositePolicy):
            raise InputError("with Dict and Tuple actions, give a policy's alias, and a network in policy_kwargs")


def _no_buffer(*args: object, **kwargs: object) -> None:
    return None


class _VecShowOtherSpace(VecEnvWrapper):
    """Changes nothing but the spaces that its constructor is given."""

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()
