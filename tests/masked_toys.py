"""Envs with action masks, which raise on any action that the mask forbids. Importing this registers them."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

# Each space, and the number of values of each of its choices.
ACTIONS = {
    "discrete": (lambda: spaces.Discrete(5), [5]),
    "multi_discrete": (lambda: spaces.MultiDiscrete([3, 4]), [3, 4]),
    "multi_binary": (lambda: spaces.MultiBinary(3), [2, 2, 2]),
}


class DoorsInInfo(gym.Env):
    """Locks a random set of doors at each step, which the observation does not show, and pays for the doors taken.

    A last state allows nothing, and so does the state after `jam_at` steps of the env's life.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, actions="discrete", observations="box", jam_at=-1, render_mode=None):
        make_space, self.sizes = ACTIONS[actions]
        self.action_space = make_space()
        self.observation_space = {
            "box": spaces.Box(-1, 1, (3,)),
            "dict": spaces.Dict(vector=spaces.Box(-1, 1, (3,)), kind=spaces.Discrete(3)),
            "image": spaces.Box(0, 255, (1, 36, 36), np.uint8),
        }[observations]
        self.metadata = dict(self.metadata)  # A vector env writes to it.
        self.render_mode = render_mode
        self.jam_at = jam_at
        self.total = 0
        self.mask = np.zeros(sum(self.sizes), bool)  # It is changed in place, as many envs do.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self._observe(), self._info()

    def step(self, action):
        for value, flags in zip(np.ravel(action), self._choices(), strict=True):
            if not flags[int(value)]:
                raise RuntimeError(f"the door {action} is locked")
        self.count += 1
        self.total += 1
        observation = self._observe()
        terminated = bool(self.np_random.random() < 0.15)
        if terminated or self.total == self.jam_at:
            self._choices()[-1][:] = False
        return observation, float(np.sum(action)), terminated, self.count == 6, self._info()

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)

    def _choices(self):
        return np.split(self.mask, np.cumsum(self.sizes)[:-1])

    def _observe(self):
        self.mask[:] = self.np_random.random(len(self.mask)) < 0.4
        for flags in self._choices():
            flags[self.np_random.integers(len(flags))] = True
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def _info(self):
        return {"action_mask": self.mask.astype(np.int8)}


class Doors(DoorsInInfo):
    def action_masks(self):
        return self.mask

    def _info(self):
        return {}


def _batched(env_class):
    def make(num_envs, mode="NextStep", **kwargs):
        return gym.vector.SyncVectorEnv([lambda: env_class(**kwargs)] * num_envs, autoreset_mode=mode)

    return make


gym.register("Doors-v0", Doors)
gym.register("DoorsInInfo-v0", DoorsInInfo)
gym.register("BatchedDoors-v0", vector_entry_point=_batched(Doors))
gym.register("BatchedDoorsInInfo-v0", vector_entry_point=_batched(DoorsInInfo))
