"""Decides whether a run trains on one of our cores or on SB3's own loop, and refuses what the answer rules out."""

from dataclasses import dataclass

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from rl_zoo.algorithms.core import CoreName, CoreOptions
from rl_zoo.algorithms.fast_model import FastModel
from rl_zoo.algorithms.registry import algorithm_class, names_with_a_core
from rl_zoo.config.roles import core_only_options
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import thaw
from rl_zoo.errors import InputError


@dataclass(frozen=True)
class CoreChoice:
    """`algorithm` is the class to build. `obstacle` says why our core cannot train it, where there is a reason."""

    core: CoreName
    algorithm: type[BaseAlgorithm]
    obstacle: str | None = None

    @property
    def is_on_policy_core(self) -> bool:
        """Only that core shares its envs out, among groups or among ranks."""
        return self.core == "fast" and issubclass(self.algorithm, OnPolicyAlgorithm)

    @property
    def why_not_fast(self) -> str:
        """The end of a sentence such as "--compile needs our core, but ..."."""
        return self.obstacle or "this run uses SB3"


def choose_core(spec: RunSpec) -> CoreChoice:
    """What `--core` comes to for this algorithm and these hyperparameters."""
    algorithm = algorithm_class(spec.algo)
    if not issubclass(algorithm, FastModel):
        if spec.core == "fast":
            raise InputError(
                f"--core fast: only {', '.join(names_with_a_core())} can train on our core, not {spec.algo}"
            )
        return CoreChoice("sb3", algorithm)

    obstacle = algorithm._core_obstacle(thaw(spec.hp.arguments))
    if obstacle and spec.core == "fast":
        raise InputError(f"--core fast: {obstacle}")
    # A user's subclass of ours cannot be swapped for SB3's class, or its code would be dropped.
    is_users_subclass = algorithm is not algorithm._our_class()
    if is_users_subclass:
        return CoreChoice("sb3" if obstacle else "fast", algorithm, obstacle)
    if obstacle or spec.core == "sb3":
        return CoreChoice("sb3", algorithm._stock_class, obstacle)
    return CoreChoice("fast", algorithm)


def check_core_options(spec: RunSpec) -> None:
    """Refuse what only our core can do, if the run does not use it. Turning a shortcut off is harmless anywhere."""
    choice = choose_core(spec)
    algorithm = algorithm_class(spec.algo)
    if choice.core == "fast":
        assert issubclass(algorithm, FastModel)
        algorithm._check_core_options(CoreOptions.of(spec), "--learner-device")
        if (spec.env_groups or 1) > 1 and not choice.is_on_policy_core:
            raise InputError(f"--env-groups is for ppo and a2c; {spec.algo} steps all its envs at once")
        return
    for name in core_only_options(RunSpec):
        # `resolve` turns the default of `env_groups`, which is None, into a number.
        unasked = (None, 1) if name == "env_groups" else (getattr(RunSpec, name),)
        if getattr(spec, name) not in unasked:
            raise InputError(f"--{name.replace('_', '-')} needs our core, but {choice.why_not_fast}")
    if issubclass(algorithm, FastModel):
        algorithm._refuse_core_only_arguments(spec.hp.arguments, choice.why_not_fast)
