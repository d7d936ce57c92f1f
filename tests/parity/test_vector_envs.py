"""Our leaner vector envs against SB3's."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from rl_zoo.envs.backends.groups import GroupedVecEnv
from rl_zoo.envs.backends.in_process import LeanVecEnv
from rl_zoo.envs.frame_stack import VecLeanFrameStack


@pytest.mark.parametrize("observations", ["box", "image", "channels_first", "dict"])
@pytest.mark.parametrize("stack", [False, True])
def test_every_step_is_the_same(observations, stack):
    def build(vector, stacker, count):
        env = vector([partial(gym.make, "Noise-v0", observations=observations)] * count)
        return stacker(env, 3) if stack and observations != "dict" else env

    envs = [
        build(DummyVecEnv, VecFrameStack, 3),
        build(LeanVecEnv, VecLeanFrameStack, 3),
        GroupedVecEnv([build(LeanVecEnv, VecLeanFrameStack, count) for count in (2, 1)]),
    ]
    histories = []
    for env in envs:
        env.seed(5)
        histories.append([env.reset(), *(env.step(np.arange(step, step + 3) % 3) for step in range(30))])
    np.testing.assert_equal(histories[1], histories[0])
    np.testing.assert_equal(histories[2], histories[0])
