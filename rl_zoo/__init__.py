"""A config-driven training zoo for reinforcement learning.

The public names are `rl_zoo.api`, `rl_zoo.wrappers`, `rl_zoo.PPO` and `rl_zoo.A2C`. The rest is internal.
"""

from typing import TYPE_CHECKING

from rl_zoo.version import __version__

if TYPE_CHECKING:
    from rl_zoo.algorithms.a2c.model import A2C
    from rl_zoo.algorithms.ppo.model import PPO

__all__ = ["A2C", "PPO", "__version__"]


def __getattr__(name: str) -> type:
    """Import an algorithm's class only when it is asked for, so that `--help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rl_zoo.algorithms.registry import fast_class_named

    return fast_class_named(name)
