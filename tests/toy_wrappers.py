"""Wrappers of the kinds that users bring."""

import gymnasium as gym
import numpy as np


class Recycle(gym.ObservationWrapper):
    """Returns the same arrays every time, with new contents."""

    def __init__(self, env):
        super().__init__(env)
        self._arrays = env.observation_space.sample()

    def observation(self, observation):
        if isinstance(observation, dict):
            for key, value in observation.items():
                self._arrays[key] = np.asarray(self._arrays[key])
                self._arrays[key][...] = value
        else:
            self._arrays[...] = observation
        return self._arrays
