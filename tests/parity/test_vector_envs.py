"""Our leaner vector envs against SB3's."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from rl_zoo.envs.backends.groups import GroupedVecEnv
from rl_zoo.envs.backends.in_process import LeanVecEnv
from rl_zoo.envs.frame_stack import VecLeanFrameStack

for_each_kind_of_observation = pytest.mark.parametrize(
    ("observations", "n_stack"),
    [
        ("box", None),
        ("box", 3),
        ("image", None),
        ("image", 3),
        ("channels_first", None),
        ("channels_first", 3),
        ("dict", None),  # Its Discrete key cannot be stacked.
    ],
)


def env_fns(observations, n_envs):
    return [partial(gym.make, "Noise-v0", observations=observations)] * n_envs


def sb3_env(observations, n_stack, n_envs):
    env = DummyVecEnv(env_fns(observations, n_envs))
    return VecFrameStack(env, n_stack) if n_stack else env


def lean_env(observations, n_stack, n_envs):
    env = LeanVecEnv(env_fns(observations, n_envs))
    return VecLeanFrameStack(env, n_stack) if n_stack else env


def history_of(env):
    """Return all that three envs give for a reset and 30 steps, in which each ends several episodes."""
    env.seed(5)
    history = [env.reset()]
    for step in range(30):
        history.append(env.step(np.arange(step, step + 3) % 3))
    return history


@for_each_kind_of_observation
def test_the_lean_env_steps_as_sb3s_does(observations, n_stack):
    expected = history_of(sb3_env(observations, n_stack, n_envs=3))
    np.testing.assert_equal(history_of(lean_env(observations, n_stack, n_envs=3)), expected)


@for_each_kind_of_observation
def test_groups_step_as_one_env_of_sb3s_does(observations, n_stack):
    groups = [lean_env(observations, n_stack, n_envs=2), lean_env(observations, n_stack, n_envs=1)]
    expected = history_of(sb3_env(observations, n_stack, n_envs=3))
    np.testing.assert_equal(history_of(GroupedVecEnv(groups)), expected)
