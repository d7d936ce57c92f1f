"""Generalised advantage estimation (Schulman et al., 2016, https://arxiv.org/abs/1506.02438)."""

import math

import numpy as np


def generalized_advantages(
    rewards: np.ndarray, values: np.ndarray, dones: np.ndarray, last_values: np.ndarray, gamma: float, gae_lambda: float
) -> np.ndarray:
    """The advantage of each step, as (steps, envs), which is also the shape of `rewards`, `values` and `dones`.

    `dones[t]` says that step t ended its episode. `last_values`, (envs,), are those of the observations after the last
    step. This runs on the host, since the recursion is serial and would cost a GPU one launch for each step.
    """
    # delta_t = r_t + gamma (1 - done_t) V_{t+1} - V_t
    discounts = gamma * (1 - dones.astype(np.float32))
    next_values = np.concatenate([values[1:], last_values[None]])
    advantages = rewards + discounts * next_values - values

    # A_t = delta_t + gamma lambda (1 - done_t) A_{t+1}
    decays = gae_lambda * discounts
    for t in reversed(range(len(rewards) - 1)):
        advantages[t] += decays[t] * advantages[t + 1]
    return advantages


def explained_variance(values: np.ndarray, returns: np.ndarray) -> float:
    """1 - Var(returns - values) / Var(returns), for flat arrays. As in SB3, it is NaN if the returns are all alike."""
    variance = _variance(returns)
    if variance == 0:
        return math.nan
    return 1 - _variance(returns - values) / variance


def _variance(samples: np.ndarray) -> float:
    # On A2C's short rollouts, `np.var` would take 3% of the run.
    deviations = samples - samples.sum() / len(samples)
    return float(deviations @ deviations) / len(samples)
