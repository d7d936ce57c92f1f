"""The algorithms by name."""

import inspect
import re
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, replace

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rl_zoo.config.imports import ImportPath
from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.action_masks import MASKABLE_SPACES
from rl_zoo.errors import InputError, hint

_CONTINUOUS = (spaces.Box,)
_DISCRETE = (spaces.Discrete,)
_ANY_FLAT = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_ANY = (*_ANY_FLAT, spaces.Dict, spaces.Tuple)


@dataclass(frozen=True)
class _Algorithm:
    # Ours are given by their path, so that a run imports only the one that it uses.
    source: str | type[BaseAlgorithm]
    action_spaces: tuple[type[spaces.Space], ...]

    def load(self) -> type[BaseAlgorithm]:
        return ImportPath(self.source).load() if isinstance(self.source, str) else self.source


# An algorithm trains on one of our cores if its class is a `FastModel`.
_BUILT_IN = {
    "a2c": _Algorithm("rl_zoo.algorithms.a2c.model.A2C", _ANY),
    "ars": _Algorithm("sb3_contrib.ARS", _CONTINUOUS + _DISCRETE),
    "crossq": _Algorithm("rl_zoo.algorithms.crossq.model.CrossQ", _CONTINUOUS),
    "ddpg": _Algorithm("rl_zoo.algorithms.ddpg.model.DDPG", _CONTINUOUS),
    "dqn": _Algorithm("rl_zoo.algorithms.dqn.model.DQN", _DISCRETE),
    "maskable_ppo": _Algorithm("rl_zoo.algorithms.maskable_ppo.model.MaskablePPO", MASKABLE_SPACES),
    "ppo": _Algorithm("rl_zoo.algorithms.ppo.model.PPO", _ANY),
    "ppo_lstm": _Algorithm("sb3_contrib.RecurrentPPO", _ANY_FLAT),
    "qrdqn": _Algorithm("rl_zoo.algorithms.qrdqn.model.QRDQN", _DISCRETE),
    "sac": _Algorithm("rl_zoo.algorithms.sac.model.SAC", _CONTINUOUS),
    "td3": _Algorithm("rl_zoo.algorithms.td3.model.TD3", _CONTINUOUS),
    "tqc": _Algorithm("rl_zoo.algorithms.tqc.model.TQC", _CONTINUOUS),
    "trpo": _Algorithm("sb3_contrib.TRPO", _ANY_FLAT),
}
_ALGORITHMS = dict(_BUILT_IN)  # With what users have registered.
# Our own classes by their names, such as "PPO". Registering another class as "ppo" does not change these.
_FAST_CLASS_PATHS = {
    algorithm.source.rpartition(".")[2]: algorithm.source
    for algorithm in _BUILT_IN.values()
    if isinstance(algorithm.source, str) and algorithm.source.startswith("rl_zoo.")
}


def register_algorithm(name: str, algorithm: type[BaseAlgorithm]) -> None:
    """Make an SB3-style class available as `name` in this process.

    It has no table unless the name is one of ours, so give its hyperparameters in a file or directly.
    """
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError(f"{name!r} cannot name a folder; use letters, digits, _ and -")
    if not (isinstance(algorithm, type) and issubclass(algorithm, BaseAlgorithm)):
        raise InputError(f"{algorithm!r} is not a subclass of SB3's BaseAlgorithm")
    if name in _BUILT_IN and _BUILT_IN[name].load() is algorithm:
        _ALGORITHMS[name] = _BUILT_IN[name]
    else:
        _ALGORITHMS[name] = _Algorithm(algorithm, (spaces.Space,))


def algorithm_class(name: str) -> type[BaseAlgorithm]:
    """The class that `--algo name` stands for."""
    if name not in _ALGORITHMS:
        raise InputError(f"unknown algorithm {name}{hint(name, _ALGORITHMS)}")
    return _ALGORITHMS[name].load()


def env_spec_for(name: str, env_spec: EnvSpec) -> EnvSpec:
    """`env_spec`, with the layers that the algorithm `name` needs, and in its order."""
    has_replay_buffer = issubclass(algorithm_class(name), OffPolicyAlgorithm)
    return replace(env_spec, has_replay_buffer=has_replay_buffer, uses_masks=needs_masks(name))


def takes_masks(model: BaseAlgorithm) -> bool:
    """Whether `model` can be told which actions are allowed."""
    return "action_masks" in inspect.signature(model.predict).parameters


def needs_masks(name: str) -> bool:
    """Whether the algorithm is MaskablePPO. A user's subclass of sb3-contrib's may find its masks elsewhere."""
    algorithm = algorithm_class(name)
    known_class = getattr(algorithm, "_stock_class", algorithm)
    return known_class.__module__ == "sb3_contrib.ppo_mask.ppo_mask"


def fast_class_named(class_name: str) -> type[BaseAlgorithm]:
    """Our own class of that name, such as `PPO`."""
    return ImportPath(_FAST_CLASS_PATHS[class_name]).load()


def names_with_a_core() -> list[str]:
    """The names of the algorithms that we have a core for."""
    return [name for name, algorithm in _ALGORITHMS.items() if algorithm.source in _FAST_CLASS_PATHS.values()]


def is_built_in(name: str) -> bool:
    """Whether `name` stands for the class that it does out of the box, and not for one that a user has registered."""
    return _ALGORITHMS[name] is _BUILT_IN.get(name)


def registered_class_name(name: str) -> str | None:
    """The full name of the class that a user has registered as `name`, or None for a built-in algorithm."""
    if is_built_in(name):
        return None
    algorithm = algorithm_class(name)
    return f"{algorithm.__module__}.{algorithm.__qualname__}"


def action_spaces_of(name: str) -> tuple[type[spaces.Space], ...]:
    """The kinds of action space that the algorithm takes."""
    return _ALGORITHMS[name].action_spaces


def names_that_take(action_space: spaces.Space) -> list[str]:
    """The names of the algorithms that take this kind of action space."""
    return [name for name in _ALGORITHMS if isinstance(action_space, action_spaces_of(name))]


class AlgorithmMapping(MutableMapping[str, type[BaseAlgorithm]]):
    """The registry as a mapping from names to classes, which is how RL Zoo's scripts use it."""

    def __getitem__(self, name: str) -> type[BaseAlgorithm]:
        return _ALGORITHMS[name].load()

    def __setitem__(self, name: str, algorithm: type[BaseAlgorithm]) -> None:
        register_algorithm(name, algorithm)

    def __delitem__(self, name: str) -> None:
        del _ALGORITHMS[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_ALGORITHMS)

    def __len__(self) -> int:
        return len(_ALGORITHMS)

    def __repr__(self) -> str:
        return repr(dict(self))


ALGOS = AlgorithmMapping()
