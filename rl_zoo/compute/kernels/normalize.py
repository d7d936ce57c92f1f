"""The step of SB3's `VecNormalize` in two kernel calls, where SB3 makes some forty calls to NumPy.

The statistics stay in the wrapper's own attributes, so it can be saved, or stepped as usual, at any time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn

from rl_zoo.compute.kernels.compiling import kernel, kernel_part


def make_step_function(env: VecEnv) -> Callable[[np.ndarray], VecEnvStepReturn]:
    """Returns a function that does what `env.step` does: in kernels for a `VecNormalize` of flat observations."""
    if type(env) is not VecNormalize:  # A subclass may normalise in another way.
        return env.step
    space = env.observation_space
    if isinstance(space, spaces.Box) and len(space.shape) == 1:
        return partial(_step, env)
    return env.step


def _step(env: VecNormalize, actions: np.ndarray) -> VecEnvStepReturn:
    """Steps the wrapped env, and then does what `VecNormalize.step_wait` does."""
    if not env.training:
        return env.step(actions)
    observations, rewards, dones, infos = env.venv.step(actions)
    assert isinstance(observations, np.ndarray)
    env.old_obs = observations
    env.old_reward = rewards

    if env.norm_obs:
        observations = _normalize_observations(env, observations)
    normalized_rewards = _normalize_rewards(env, rewards)  # SB3 tracks the returns even without `norm_reward`.
    rewards = normalized_rewards if env.norm_reward else rewards.astype(np.float32)

    for index in dones.nonzero()[0].tolist():
        env.returns[index] = 0
        info = infos[index]
        if "terminal_observation" in info:
            info["terminal_observation"] = env.normalize_obs(info["terminal_observation"])
    return observations, rewards, dones, infos


# The kernels are always given floats and float64 arrays, since numba compiles anew for each combination of types.


def _normalize_observations(env: VecNormalize, observations: np.ndarray) -> np.ndarray:
    """Adds `observations` (n_envs, n_features) to `env.obs_rms`, and returns them normalised."""
    moments = env.obs_rms
    assert isinstance(moments, RunningMeanStd)
    raw = np.ascontiguousarray(observations, np.float64)
    out = np.empty(observations.shape, np.float32)
    _observation_kernel(raw, moments.mean, moments.var, moments.count, float(env.epsilon), float(env.clip_obs), out)
    moments.count += len(raw)
    return out


def _normalize_rewards(env: VecNormalize, rewards: np.ndarray) -> np.ndarray:
    """Adds `rewards` (n_envs,) to `env.returns` and those to `env.ret_rms`, and returns the rewards normalised."""
    moments = env.ret_rms
    out = np.empty(len(rewards), np.float32)
    mean, variance = _reward_kernel(
        np.asarray(rewards, np.float64),
        env.returns,
        float(moments.mean),
        float(moments.var),
        moments.count,
        float(env.gamma),
        float(env.epsilon),
        float(env.clip_reward),
        out,
    )
    # SB3 annotates these as arrays, but its own update leaves NumPy scalars in them too.
    moments.mean = np.float64(mean)  # type: ignore[assignment]
    moments.var = np.float64(variance)  # type: ignore[assignment]
    moments.count += len(rewards)
    return out


@kernel
def _observation_kernel(
    observations: np.ndarray,  # (n_envs, n_features)
    means: np.ndarray,  # (n_features,)
    variances: np.ndarray,  # (n_features,)
    count: float,
    epsilon: float,
    clip: float,
    out: np.ndarray,  # (n_envs, n_features)
) -> None:
    """Updates `means` and `variances` in place, and sets `out` to clip((x - mean) / sqrt(variance + epsilon))."""
    for feature in range(len(means)):
        values = observations[:, feature]
        means[feature], variances[feature] = _merge_moments(values, means[feature], variances[feature], count)
        std = np.sqrt(variances[feature] + epsilon)
        for env in range(len(observations)):
            normalized = (observations[env, feature] - means[feature]) / std
            out[env, feature] = min(max(normalized, -clip), clip)


@kernel
def _reward_kernel(
    rewards: np.ndarray,  # (n_envs,)
    returns: np.ndarray,  # (n_envs,)
    mean: float,
    variance: float,
    count: float,
    gamma: float,
    epsilon: float,
    clip: float,
    out: np.ndarray,  # (n_envs,)
) -> tuple[float, float]:
    """Updates the discounted `returns` in place, and sets `out` to clip(reward / sqrt(variance + epsilon)).

    `mean` and `variance` are those of the `count` earlier returns. Their new values are used, and returned.
    """
    for env in range(len(rewards)):
        returns[env] = returns[env] * gamma + rewards[env]
    mean, variance = _merge_moments(returns, mean, variance, count)
    for env in range(len(rewards)):
        normalized = rewards[env] / np.sqrt(variance + epsilon)
        out[env] = min(max(normalized, -clip), clip)
    return mean, variance


@kernel_part
def _merge_moments(batch: np.ndarray, mean: float, variance: float, count: float) -> tuple[float, float]:
    """Returns the mean and variance of `count` earlier values together with those in `batch` (batch_size,).

    This is the parallel algorithm of Chan et al., as in SB3's `RunningMeanStd`. M2 is a sum of squared deviations.
    """
    batch_size = len(batch)
    batch_mean = 0.0
    for index in range(batch_size):
        batch_mean += batch[index] / batch_size
    batch_m2 = 0.0
    for index in range(batch_size):
        deviation = batch[index] - batch_mean
        batch_m2 += deviation * deviation

    delta = batch_mean - mean
    total_count = count + batch_size
    total_mean = mean + delta * batch_size / total_count
    total_m2 = variance * count + batch_m2 + delta * delta * count * batch_size / total_count
    return total_mean, total_m2 / total_count
