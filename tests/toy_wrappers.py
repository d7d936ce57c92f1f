"""Wrappers and callbacks with state, of the kinds that users bring.

Stored runs under `fixtures/` name some of these classes and their attributes, so none of them may be renamed.
"""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper


@dataclass
class Average:
    value: np.ndarray
    count: int = 0

    def add(self, sample):
        self.count += 1
        self.value = self.value + (sample - self.value) / self.count


class Centre(gym.ObservationWrapper):
    """Subtracts the average of all observations so far, which it keeps in an object of its own class."""

    def __init__(self, env, scale: float = 1.0):
        super().__init__(env)
        self.scale = scale
        self.average = Average(np.zeros(env.observation_space.shape))

    def observation(self, observation):
        self.average.add(observation)
        return (self.scale * (observation - self.average.value)).astype(np.float32)


class LazyCentre(Centre):
    """Makes that object only when it sees its first observation."""

    def __init__(self, env):
        super().__init__(env)
        self.average = None

    def observation(self, observation):
        if self.average is None:
            self.average = Average(np.zeros_like(observation))
        return super().observation(observation)


class VisitBonus(gym.Wrapper):
    """Pays for rare observations. `padding` makes its table as large as a long run would."""

    def __init__(self, env, padding: int = 0):
        super().__init__(env)
        self.visits = Counter(range(padding))

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        cell = np.sign(observation).tobytes()
        self.visits[cell] += 1
        return observation, reward + self.visits[cell] ** -0.5, terminated, truncated, info


class Jitter(gym.ObservationWrapper):
    """Adds noise from generators of its own."""

    def __init__(self, env):
        super().__init__(env)
        self.generators = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]

    def observation(self, observation):
        return observation + np.float32(sum(generator.random() for generator in self.generators) / 100)


class GrowingPole(gym.Wrapper):
    """A curriculum for CartPole, which changes the env itself at each reset."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes = 0

    def reset(self, **kwargs):
        self.episodes += 1
        self.unwrapped.length = 0.5 + self.episodes / 100
        return self.env.reset(**kwargs)


class GrowingMass(gym.Wrapper):
    """A curriculum for MuJoCo, which writes through a view of the simulator's memory."""

    def __init__(self, env):
        super().__init__(env)
        self.masses = env.unwrapped.model.body_mass

    def reset(self, **kwargs):
        self.masses *= 1.01
        return self.env.reset(**kwargs)


class Curiosity(gym.RewardWrapper):
    """Holds a network, which is not plain data."""

    def __init__(self, env):
        super().__init__(env)
        self.network = torch.nn.Linear(1, 1)

    def reward(self, reward):
        return reward


def hidden_bonus(env):
    """Wrap `env` so that its rewards grow with a count that no attribute holds."""
    steps = []

    def add_bonus(reward):
        steps.append(reward)
        return reward + len(steps)

    return gym.wrappers.TransformReward(env, add_bonus)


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


class Logbook(gym.ObservationWrapper):
    """Appends the last number of each observation to `logbook.txt`, if its `Counter` has a label."""

    def __init__(self, env, folder: str):
        super().__init__(env)
        self.path = Path(folder, "logbook.txt")  # A worker has another working directory.

    def observation(self, observation):
        if self.unwrapped.label:
            with self.path.open("a") as file:
                print(observation[-1], file=file)
        return observation


class VecCentre(VecEnvWrapper):
    """Subtracts a moving average from all observations, and counts each env's steps."""

    def __init__(self, venv):
        super().__init__(venv)
        self.average = np.zeros(self.observation_space.shape, np.float32)
        self.steps = np.zeros(self.num_envs)

    def reset(self):
        return self.venv.reset() - self.average

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        self.steps = self.steps + np.ones(self.num_envs)
        self.average += (observations.mean(axis=0) - self.average) / 100
        return observations - self.average, rewards, dones, infos


class AnnealEntropy(BaseCallback):
    """Sets its counter and a hyperparameter as training starts, and changes both after each rollout."""

    def _on_training_start(self):
        self.rollouts = 0
        self.model.ent_coef = 0.5

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.rollouts += 1
        self.model.ent_coef /= self.rollouts


class TrainsANetwork(BaseCallback):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Linear(1, 1)

    def _on_step(self):
        return True
