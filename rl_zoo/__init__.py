"""A config-driven training zoo for reinforcement learning.

The public names are `rl_zoo.api`, `rl_zoo.wrappers` and those in `__all__`. The rest is internal.
"""

import importlib
from typing import TYPE_CHECKING

from rl_zoo.version import __version__

if TYPE_CHECKING:
    from rl_zoo.algorithms.a2c.model import A2C
    from rl_zoo.algorithms.crossq.model import CrossQ
    from rl_zoo.algorithms.ddpg.model import DDPG
    from rl_zoo.algorithms.dqn.model import DQN
    from rl_zoo.algorithms.maskable_ppo.model import MaskablePPO
    from rl_zoo.algorithms.ppo.model import PPO
    from rl_zoo.algorithms.qrdqn.model import QRDQN
    from rl_zoo.algorithms.registry import ALGOS
    from rl_zoo.algorithms.sac.model import SAC
    from rl_zoo.algorithms.td3.model import TD3
    from rl_zoo.algorithms.tqc.model import TQC

__all__ = ["A2C", "ALGOS", "DDPG", "DQN", "PPO", "QRDQN", "SAC", "TD3", "TQC", "CrossQ", "MaskablePPO", "__version__"]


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
