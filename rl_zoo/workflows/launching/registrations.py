"""Takes what a script or a notebook has registered, algorithms and envs, along to the processes that train for it."""

import pickle
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import cloudpickle
import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.algorithms.registry import algorithm_class, is_built_in, register_algorithm
from rl_zoo.config.env_ids import is_given
from rl_zoo.config.spec import RunSpec
from rl_zoo.envs.catalog import find_env
from rl_zoo.errors import InputError, blame

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Registering(Generic[Result]):
    function: Callable[..., Result]
    algorithms: Mapping[str, type[BaseAlgorithm]]
    # For each id and its `gym_packages`, Gymnasium's spec. It is unpickled only where the id cannot be found.
    pickled_envs: Mapping[tuple[str, tuple[str, ...]], bytes]

    def __call__(self, *arguments: object) -> Result:
        for name, algorithm in self.algorithms.items():
            register_algorithm(name, algorithm)
        for (env_id, packages), pickled in self.pickled_envs.items():
            if is_given(env_id) or not _can_be_found(env_id, packages):
                gym.registry[env_id] = pickle.loads(pickled)
        return self.function(*arguments)


def with_registrations(specs: Iterable[RunSpec], function: Callable[..., Result]) -> Callable[..., Result]:
    """`function`, for another process, in which the algorithms and envs of `specs` are to be the same as here."""
    algorithms = {}
    pickled_envs = {}
    for spec in specs:
        if not is_built_in(spec.algo):
            algorithms[spec.algo] = algorithm_class(spec.algo)
        key = (spec.env, spec.gym_packages)
        if is_given(spec.env):
            with blame(f"{spec.env} cannot be sent to another process"):
                pickled_envs[key] = cloudpickle.dumps(find_env(*key))
        else:
            with suppress(Exception):  # The other process may well find the id by itself.
                pickled_envs[key] = cloudpickle.dumps(find_env(*key))
    return _Registering(function, algorithms, pickled_envs)


def _can_be_found(env_id: str, packages: tuple[str, ...]) -> bool:
    try:
        find_env(env_id, packages)
    except InputError:
        return False
    return True
