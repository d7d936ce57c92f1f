"""A config-driven training zoo for reinforcement learning.

Public: `rl_zoo.api`, `rl_zoo.wrappers` and `rl_zoo.PPO`. The rest is internal.
"""

from typing import TYPE_CHECKING, Any

from rl_zoo.version import __version__

if TYPE_CHECKING:
    from rl_zoo.algorithms.ppo.model import PPO

__all__ = ["PPO", "__version__"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` does not wait for torch.
    if name == "PPO":
        from rl_zoo.algorithms.ppo.model import PPO

        return PPO
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
