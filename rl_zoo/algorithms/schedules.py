"""Decaying values, in forms that stock SB3 can unpickle without this package."""

import math
from collections.abc import Callable

from stable_baselines3.common.utils import LinearSchedule

from rl_zoo.config.values import Decay


def make_schedule(decay: Decay) -> Callable[[float], float]:
    """A function of the progress remaining. It stays at 0 when the last rollout runs past the budget."""
    start = decay.start
    if decay.shape == "lin":
        return LinearSchedule(start, 0.0, end_fraction=1.0)
    # A closure is pickled by value, where a class of ours would be pickled by name.
    return lambda remaining: start * (1 - math.cos(math.pi * max(remaining, 0.0))) / 2
