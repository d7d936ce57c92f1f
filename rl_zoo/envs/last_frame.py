"""A vector env resets an env as soon as its episode ends, so the state in which it ended has to be drawn before."""

import gymnasium as gym
import numpy as np

from rl_zoo.envs.gym_types import StepResult

LAST_FRAME = "last_frame_of_episode"


class LastFrameKeeper(gym.Wrapper):
    last_frame_of_episode: np.ndarray | None = None

    def step(self, action: object) -> StepResult:
        result = self.env.step(action)
        _, _, terminated, truncated, _ = result
        if terminated or truncated:
            self.last_frame_of_episode = np.array(self.env.render())
        return result
