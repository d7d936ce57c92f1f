"""A user's own wrappers and callback, as the stored runs name them.

This module's path, its classes, their arguments, their attributes and what they compute are frozen: the fixtures
hold those names, and weights that depend on them. Add a new class instead of changing one.
"""

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper


class CentreRewards(VecEnvWrapper):
    """Subtracts a moving average from each env's rewards, so every reward depends on the wrapper's past."""

    def __init__(self, venv, rate):
        super().__init__(venv)
        self.rate = rate
        self.average = np.zeros(self.num_envs)

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        self.average += self.rate * (rewards - self.average)
        return observations, rewards - self.average, dones, infos


class RaiseEntropy(BaseCallback):
    """Adds to the model's `ent_coef` after each rollout, and more each time.

    The next value needs both the callback's own count and the value that it last left on the model.
    """

    def __init__(self, increment):
        super().__init__()
        self.increment = increment
        self.rollouts = 0

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.rollouts += 1
        self.model.ent_coef += self.increment * self.rollouts


class DrawPole(gym.ObservationWrapper):
    """Shows CartPole's angle as a line on a black screen."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(0, 255, (1, 32, 32), np.uint8)

    def observation(self, observation):
        screen = np.zeros((1, 32, 32), np.uint8)
        screen[0, :, int(np.clip(16 + 100 * observation[2], 0, 31))] = 255
        return screen
