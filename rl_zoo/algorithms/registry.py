"""The algorithms by name."""

import re
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.config.imports import ImportPath
from rl_zoo.errors import InputError, hint

_BOX = (spaces.Box,)
_DISCRETE = (spaces.Discrete,)
_ANY = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class _Algorithm:
    source: ImportPath | type[BaseAlgorithm]
    action_spaces: tuple[type[spaces.Space], ...]


_ALGORITHMS = {
    name: _Algorithm(ImportPath(path), action_spaces)
    for name, path, action_spaces in [
        ("a2c", "stable_baselines3.A2C", _ANY),
        ("ars", "sb3_contrib.ARS", _BOX + _DISCRETE),
        ("crossq", "sb3_contrib.CrossQ", _BOX),
        ("ddpg", "stable_baselines3.DDPG", _BOX),
        ("dqn", "stable_baselines3.DQN", _DISCRETE),
        ("ppo", "rl_zoo.algorithms.ppo.model.PPO", (*_ANY, spaces.Dict, spaces.Tuple)),
        ("ppo_lstm", "sb3_contrib.RecurrentPPO", _ANY),
        ("qrdqn", "sb3_contrib.QRDQN", _DISCRETE),
        ("sac", "stable_baselines3.SAC", _BOX),
        ("td3", "stable_baselines3.TD3", _BOX),
        ("tqc", "sb3_contrib.TQC", _BOX),
        ("trpo", "sb3_contrib.TRPO", _ANY),
    ]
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
    if name not in _ALGORITHMS:
        raise InputError(f"unknown algorithm {name}{hint(name, _ALGORITHMS)}")
    source = _ALGORITHMS[name].source
    return source.load() if isinstance(source, ImportPath) else source


def check_action_space(name: str, env_id: str, space: spaces.Space) -> None:
    supported = _ALGORITHMS[name].action_spaces
    if not isinstance(space, supported):
        kinds = " or ".join("continuous (Box)" if kind is spaces.Box else kind.__name__ for kind in supported)
        others = ", ".join(other for other, item in _ALGORITHMS.items() if isinstance(space, item.action_spaces))
        raise InputError(
            f"{name} needs {kinds} actions, but {env_id} has {space}" + (f"; use one of {others}" if others else "")
        )
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start):
        raise InputError(f"{env_id} has {space}, but SB3's actions start at 0; shift them with an env_wrapper")
