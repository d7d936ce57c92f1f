"""`benchmarks.static:Static-v0` shows random pixels in the shape of Atari's frames, so that no patch ever repeats."""

from typing import Any

import gymnasium as gym
import numpy as np


class Static(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (84, 84, 4), np.uint8)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        pixels = np.frombuffer(self.np_random.bytes(84 * 84 * 4), np.uint8).reshape(84, 84, 4)
        return pixels, float(action == 0), False, False, {}


gym.register("Static-v0", f"{__name__}:Static", max_episode_steps=100)
