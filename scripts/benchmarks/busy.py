"""An env that computes for 1 ms at each step, with which `benchmark.py` sees how workers scale."""

import time

import gymnasium as gym
import numpy as np

from rl_zoo.envs.gym_types import ResetOptions, ResetResult, StepResult

_SECONDS_PER_STEP = 0.001


class Busy(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (8,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        super().reset(seed=seed)
        return np.zeros(8, np.float32), {}

    def step(self, action: int) -> StepResult:
        # By the thread's own clock, which stops while it has no core. A sleep would scale beyond the cores.
        finished_at = time.thread_time() + _SECONDS_PER_STEP
        while time.thread_time() < finished_at:
            pass
        return np.zeros(8, np.float32), float(action), False, False, {}


gym.register("Busy-v0", f"{__name__}:Busy", max_episode_steps=200)
