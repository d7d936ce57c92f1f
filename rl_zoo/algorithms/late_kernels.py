"""Lets a loaded agent go over to the CPU kernels once it has played for long enough to repay loading them."""

from collections.abc import Callable

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.algorithms.core import Predictor
from rl_zoo.snapshot import is_users_class

# SB3's `predict` needs about as long for these as numba does to start, which is a second.
STEPS_BEFORE_KERNELS = 5000


def with_late_kernels(
    model: BaseAlgorithm, deterministic: bool, plain: Predictor, make_kernel_predictor: Callable[[], Predictor]
) -> Predictor:
    """Return a predictor that starts as `plain`, and changes to the kernels if that changes nothing but rounding."""
    # The kernels may sample from other random numbers, and a user's class may have a `predict` of its own.
    if not deterministic or is_users_class(type(model)):
        return plain
    current = plain
    n_steps = 0

    def predict(observations: object, episode_starts: np.ndarray) -> np.ndarray:
        nonlocal current, n_steps
        if n_steps == STEPS_BEFORE_KERNELS:
            current = make_kernel_predictor()
        n_steps += 1
        return current(observations, episode_starts)

    return predict
