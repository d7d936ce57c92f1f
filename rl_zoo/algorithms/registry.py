"""The algorithms by name."""

import re
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.config.imports import ImportPath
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


# An algorithm trains on one of our cores if its class is a `FastModel`.
_ALGORITHMS = {
    "a2c": _Algorithm("rl_zoo.algorithms.a2c.model.A2C", _ANY),
    "ars": _Algorithm("sb3_contrib.ARS", _CONTINUOUS + _DISCRETE),
    "crossq": _Algorithm("sb3_contrib.CrossQ", _CONTINUOUS),
    "ddpg": _Algorithm("stable_baselines3.DDPG", _CONTINUOUS),
    "dqn": _Algorithm("stable_baselines3.DQN", _DISCRETE),
    "ppo": _Algorithm("rl_zoo.algorithms.ppo.model.PPO", _ANY),
    "ppo_lstm": _Algorithm("sb3_contrib.RecurrentPPO", _ANY_FLAT),
    "qrdqn": _Algorithm("sb3_contrib.QRDQN", _DISCRETE),
    "sac": _Algorithm("stable_baselines3.SAC", _CONTINUOUS),
    "td3": _Algorithm("stable_baselines3.TD3", _CONTINUOUS),
    "tqc": _Algorithm("sb3_contrib.TQC", _CONTINUOUS),
    "trpo": _Algorithm("sb3_contrib.TRPO", _ANY_FLAT),
}
# Our own classes by their names, such as "PPO". Registering another class as "ppo" does not change these.
_FAST_CLASS_PATHS = {
    algorithm.source.rpartition(".")[2]: algorithm.source
    for algorithm in _ALGORITHMS.values()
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
    _ALGORITHMS[name] = _Algorithm(algorithm, (spaces.Space,))


def algorithm_class(name: str) -> type[BaseAlgorithm]:
    """The class that `--algo name` stands for."""
    if name not in _ALGORITHMS:
        raise InputError(f"unknown algorithm {name}{hint(name, _ALGORITHMS)}")
    source = _ALGORITHMS[name].source
    return ImportPath(source).load() if isinstance(source, str) else source


def fast_class_named(class_name: str) -> type[BaseAlgorithm]:
    """Our own class of that name, such as `PPO`."""
    return ImportPath(_FAST_CLASS_PATHS[class_name]).load()


def names_with_a_core() -> list[str]:
    """The names of the algorithms that we have a core for."""
    return [name for name, algorithm in _ALGORITHMS.items() if algorithm.source in _FAST_CLASS_PATHS.values()]


def check_action_space(name: str, env_id: str, space: spaces.Space) -> None:
    """Refuse an action space that the algorithm cannot take, and name those algorithms that can."""
    supported = _ALGORITHMS[name].action_spaces
    if not isinstance(space, supported):
        kinds = ["continuous (Box)" if kind is spaces.Box else kind.__name__ for kind in supported]
        message = f"{name} needs {' or '.join(kinds)} actions, but {env_id} has {space}"
        others = [other for other, algorithm in _ALGORITHMS.items() if isinstance(space, algorithm.action_spaces)]
        if others:
            message += f"; use one of {', '.join(others)}"
        raise InputError(message)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start):
        raise InputError(f"{env_id} has {space}, but SB3's actions start at 0; shift them with an env_wrapper")
