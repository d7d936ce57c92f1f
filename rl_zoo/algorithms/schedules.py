"""Decaying hyperparameters, in forms that stock SB3 can unpickle without this package."""

import math

from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import LinearSchedule

from rl_zoo.config.values import Decay


def make_schedule(decay: Decay) -> Schedule:
    """A function of the progress remaining, which goes from 1 to 0. It stays at 0 if a rollout passes the budget."""
    start = decay.start
    if decay.shape == "lin":
        return LinearSchedule(start, 0.0, end_fraction=1.0)

    # A closure is pickled by value, where a class of ours would be pickled by name.
    def cosine(progress_remaining: float) -> float:
        return start * (1 - math.cos(math.pi * max(progress_remaining, 0.0))) / 2

    return cosine
