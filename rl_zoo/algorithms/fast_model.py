"""What all models that train on one of our cores have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self, cast

from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.base_core import BaseCore
from rl_zoo.algorithms.core import CoreOptions
from rl_zoo.compute.devices import check_device, check_device_name
from rl_zoo.config.arguments import Signature
from rl_zoo.config.settings import SettingError
from rl_zoo.config.spec import RunSpec
from rl_zoo.envs.batched.building import as_plain_vec_env
from rl_zoo.envs.batched.interface import is_vector_env
from rl_zoo.errors import InputError


class FastModel(BaseAlgorithm):
    """A thin subclass of one of SB3's algorithms, whose `learn` hands the work to a core.

    It keeps SB3's policy, counters and callbacks, and saves nothing of ours, so stock SB3 loads its files.
    All but `configure` starts with an underscore, since this class is part of the public `rl_zoo.PPO`.
    """

    # The class of SB3 or sb3-contrib that this one stands in for.
    _stock_class: ClassVar[type[BaseAlgorithm]]
    # SB3's loop calls these and our core does not, so a subclass that overrides one has to run on SB3's loop.
    _methods_of_sb3s_loop: ClassVar[tuple[str, ...]] = ("train", "_update_learning_rate", "collect_rollouts")

    _last_made_core: BaseCore | None = None

    @abstractmethod
    def _make_core(self) -> BaseCore: ...

    @property
    def _core(self) -> BaseCore:
        """The core that trains this model. It is made at its first use, when the model is whole."""
        previous = self._last_made_core
        if previous is not None and previous.model is self:
            return previous
        core = self._make_core()
        if previous is not None:  # This model is a shallow copy of the one that `previous` trains.
            core.configure(previous.options, previous.ranks)
        self._last_made_core = core
        return core

    def configure(self, **options: Any) -> Self:
        """Choose how `learn` runs: `loop`, `learner_device`, `kernels`, `cuda_graphs`, `compile` and `bfloat16`.

        They mean what the flags of `train` mean, and are not saved with the model.
        """
        core = self._core
        run_options = Signature.of(RunSpec).parameters
        signature = Signature({name: run_options[name] for name in asdict(core.options)})
        try:
            changed = replace(core.options, **signature.check(options))
        except SettingError as error:
            raise InputError(f"{error.path[0]}: {error}") from None
        self._check_core_options(changed)
        if changed.learner_device:
            check_device(changed.learner_device, "learner_device")
        core.configure(changed, core.ranks)
        return self

    @classmethod
    def _check_core_options(cls, options: CoreOptions, learner_device_label: str = "learner_device") -> None:
        """Refuse options that do not go together, or not with this algorithm."""
        if options.learner_device:
            if options.loop != "sebulba":
                raise InputError(f"{learner_device_label}: only the sebulba loop has a learner of its own")
            check_device_name(options.learner_device, learner_device_label)

    @classmethod
    def _core_obstacle(cls, arguments: Mapping[str, object]) -> str | None:
        """Why the core would ignore something that the user wrote, given the constructor's `arguments`, if it would."""
        for method in cls._methods_of_sb3s_loop:
            if getattr(cls, method) is not getattr(cls._our_class(), method):
                return f"{cls.__name__} overrides {method}, which the core does not call"
        return None

    @classmethod
    def _our_class(cls) -> type["FastModel"]:
        """This class if it is one of ours, and otherwise the one of ours from which a user has derived it."""
        return next(base for base in cls.__mro__ if "_stock_class" in vars(base))

    @classmethod
    def _core_only_arguments(cls) -> dict[str, object]:
        """The constructor's arguments that SB3 does not have, with their defaults. They are its keyword-only ones."""
        defaults = cls._our_class().__init__.__kwdefaults__ or {}
        return {name: default for name, default in defaults.items() if not name.startswith("_")}

    @classmethod
    def _refuse_core_only_arguments(cls, arguments: Mapping[str, object], reason: str) -> None:
        """For a model that runs on SB3's loop, for that `reason`. SB3 would drop these arguments in silence."""
        for name, default in cls._core_only_arguments().items():
            if arguments.get(name, default) != default:
                raise InputError(f"{name} needs our core, but {reason}")

    @staticmethod
    def _wrap_env(env: GymEnv | VectorEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        """As SB3's, which does not know Gymnasium's vector envs."""
        if is_vector_env(env):
            env = as_plain_vec_env(env, "this algorithm")
        return BaseAlgorithm._wrap_env(cast(GymEnv, env), verbose, monitor_wrapper)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_last_made_core"]
