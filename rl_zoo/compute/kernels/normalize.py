"""`VecNormalize`'s step in one call, instead of some forty of NumPy's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn

from rl_zoo.compute.kernels.compiling import kernel, kernel_part


def fastest_step(env: VecEnv) -> Callable[[np.ndarray], VecEnvStepReturn]:
    """Does what `env.step` does, to the same statistics."""
    space = env.observation_space
    is_covered = type(env) is VecNormalize and isinstance(space, spaces.Box) and len(space.shape) == 1
    return partial(_step, env) if is_covered else env.step


def _step(env: Any, actions: np.ndarray) -> VecEnvStepReturn:
    if not env.training:
        return env.step(actions)
    observations, rewards, dones, infos = env.venv.step(actions)
    env.old_obs, env.old_reward = observations, rewards
    if env.norm_obs:
        raw, observations = np.ascontiguousarray(observations, np.float64), np.empty(observations.shape, np.float32)
        tracker = env.obs_rms
        _observe(raw, tracker.mean, tracker.var, tracker.count, float(env.epsilon), float(env.clip_obs), observations)
        tracker.count += len(raw)

    tracker, scaled = env.ret_rms, np.empty(len(rewards), np.float32)
    numbers = float(tracker.mean), float(tracker.var), tracker.count, float(env.gamma), float(env.epsilon)
    raw = np.asarray(rewards, np.float64)
    tracker.mean, tracker.var = map(np.float64, _reward(raw, env.returns, *numbers, float(env.clip_reward), scaled))
    tracker.count += len(rewards)

    for index in dones.nonzero()[0].tolist():
        env.returns[index] = 0
        if "terminal_observation" in infos[index]:
            infos[index]["terminal_observation"] = env.normalize_obs(infos[index]["terminal_observation"])
    return observations, scaled if env.norm_reward else rewards.astype(np.float32), dones, infos


@kernel
def _observe(
    raw: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    count: float,
    epsilon: float,
    clip: float,
    out: np.ndarray,
) -> None:
    for unit in range(len(means)):
        means[unit], variances[unit] = _merge(raw[:, unit], means[unit], variances[unit], count)
        deviation = np.sqrt(variances[unit] + epsilon)
        for row in range(len(raw)):
            out[row, unit] = min(max((raw[row, unit] - means[unit]) / deviation, -clip), clip)


@kernel
def _reward(
    raw: np.ndarray,
    returns: np.ndarray,
    mean: float,
    variance: float,
    count: float,
    gamma: float,
    epsilon: float,
    clip: float,
    out: np.ndarray,
) -> tuple[float, float]:
    for row in range(len(raw)):
        returns[row] = returns[row] * gamma + raw[row]
    mean, variance = _merge(returns, mean, variance, count)
    for row in range(len(raw)):
        out[row] = min(max(raw[row] / np.sqrt(variance + epsilon), -clip), clip)
    return mean, variance


@kernel_part
def _merge(values: np.ndarray, mean: float, variance: float, count: float) -> tuple[float, float]:
    """The mean and variance of `count` earlier values together with these."""
    size, own_mean, own_squares = len(values), 0.0, 0.0
    for index in range(size):
        own_mean += values[index] / size
    for index in range(size):
        own_squares += (values[index] - own_mean) * (values[index] - own_mean)
    shift, total = own_mean - mean, count + size
    return mean + shift * size / total, (variance * count + own_squares + shift * shift * count * size / total) / total
