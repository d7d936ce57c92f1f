"""A config-driven training zoo for reinforcement learning.

The public names are `rl_zoo.api`, `rl_zoo.wrappers` and those in `__all__`. The rest is internal.
"""

import importlib
from typing import TYPE_CHECKING

from rl_zoo.version import __version__

if TYPE_CHECKING:
    from rl_zoo.algorithms.a2c.model import A2C
    from rl_zoo.algorithms.ppo.model import PPO
    from rl_zoo.algorithms.registry import ALGOS

__all__ = ["A2C", "ALGOS", "PPO", "__version__"]


def __getattr__(name: str) -> object:
    """Import the algorithms only when they are asked for, so that `--help` does not wait for torch."""
    if name == "exp_manager":  # RL Zoo's scripts use this module without importing it.
        return importlib.import_module("rl_zoo.exp_manager")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rl_zoo.algorithms import registry

    if name == "ALGOS":
        return registry.ALGOS
    return registry.fast_class_named(name)
