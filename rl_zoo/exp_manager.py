"""RL Zoo's scripts for SBX assign to `exp_manager.ALGOS`. This module lets that line run, and has nothing else."""

from typing import NoReturn

from rl_zoo.algorithms.registry import ALGOS

__all__ = ["ALGOS"]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}; use rl_zoo.api to train and tune")
