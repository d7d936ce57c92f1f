"""Generalised advantage estimation."""

import numpy as np


def generalized_advantages(
    rewards: np.ndarray, values: np.ndarray, dones: np.ndarray, last_values: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """Arrays are (steps, envs), and `dones[t]` says that step t ended its episode.

    On the host: the recursion is serial, and would cost a GPU one launch per step.
    """
    discounts = gamma * (1 - dones.astype(np.float32))
    advantages = rewards + discounts * np.concatenate([values[1:], last_values[None]]) - values
    carried = gae_lambda * discounts
    for step in range(len(rewards) - 2, -1, -1):
        advantages[step] += carried[step] * advantages[step + 1]
    return advantages
