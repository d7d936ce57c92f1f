"""Small batched envs whose every number can be worked out by hand."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

MODES = ["NextStep", "SameStep", "Disabled"]
RESET_REWARD = 1000.0  # What `Counters` pays on a reset step, where nobody should look.


class Counters(VectorEnv):
    """Env i sees (steps so far, i), and pays 1 a step for i + 2 steps. A time limit ends the odd ones.

    With a `device` it computes in torch, and never waits for that device. It overwrites what it has returned.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self, num_envs=4, mode="NextStep", device=None, continuous=False, render_mode=None):
        self.num_envs = num_envs
        self.metadata = self.metadata | {"autoreset_mode": AutoresetMode(mode)}
        self.render_mode = render_mode
        self.single_observation_space = spaces.Box(0, np.inf, (2,))
        self.single_action_space = spaces.Box(-0.1, 0.1, (1,)) if continuous else spaces.Discrete(2)
        self._mode = mode
        self._library = torch if device else np
        self._index = torch.arange(num_envs, device=device) if device else np.arange(num_envs)
        zeros = self._index * 0
        self._observations = self._library.stack([zeros, self._index], 1) * 1.0
        self._has_ended = zeros > 0

    def reset(self, *, seed=None, options=None):
        self._restart(options["reset_mask"] if options else self._index >= 0)
        return self._observations, {}

    def step(self, actions):
        assert type(actions) is type(self._index) and len(actions) == self.num_envs
        self.actions = actions
        self._observations[:, 0] += 1
        rewards = self._library.where(self._has_ended, RESET_REWARD, 1.0)
        if self._mode == "NextStep":
            self._restart(self._has_ended)
        self._has_ended = ended = self._observations[:, 0] >= self._index + 2
        info = {"is_success": self._index == 0, "count": self._observations[:, 0] + 0}
        if self._mode == "SameStep":
            final = self._library.where(ended[:, None], self._observations, np.nan)
            info = {"final_obs": final, "final_info": info}
            self._restart(ended)
        is_odd = self._index % 2 == 1
        return self._observations, rewards, ended & ~is_odd, ended & is_odd, info

    def render(self):
        return [np.full((16, 16, 3), 20 * int(count), np.uint8) for count in self._observations[:, 0]]

    def _restart(self, mask):
        self._observations[:, 0] *= ~mask
        self._has_ended = self._has_ended & ~mask


class Pictures(gym.Env):
    """A single env with a Dict of an image and a vector, whose episodes have random lengths."""

    observation_space = spaces.Dict(image=spaces.Box(0, 255, (6, 6, 3), np.uint8), vector=spaces.Box(-9, 9, (2,)))
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.metadata = {}  # A vector env writes to it.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        chance = self.np_random.random()
        return self._observe(), chance, chance < 0.15, chance > 0.85, {"chance": chance}

    def _observe(self):
        image = self.np_random.integers(256, size=(6, 6, 3), dtype=np.uint8)
        return {"image": image, "vector": self.np_random.normal(3, size=2).astype(np.float32)}


def _pictures(num_envs, mode="SameStep"):
    return gym.vector.SyncVectorEnv([Pictures] * num_envs, autoreset_mode=mode)


gym.register("Counters-v0", vector_entry_point=Counters)
gym.register("Pictures-v0", entry_point=Pictures, vector_entry_point=_pictures)
