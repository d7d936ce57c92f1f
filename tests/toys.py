"""Small envs, extractors and callbacks, of the kinds that users bring. Importing this registers the envs."""

import copy
import os
import signal
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


class Counter(gym.Env):
    """Observes how many steps the episode has had, and pays `pay` for each. Only a time limit ends it."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, pay: float = 1.0, bonus: float = 0.0, label: str = "", fault: str = "", fault_at: int = 0):
        self.pay, self.bonus, self.label, self.fault, self.fault_at = pay, bonus, label, fault, fault_at
        self.total = 0
        if fault == "init":
            raise RuntimeError("no licence for this simulator")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        self.total += 1
        fault = self.fault if self.total == self.fault_at else ""
        if fault == "raise":
            raise RuntimeError("the simulator crashed")
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "hang":
            Path("hanging").touch()
            time.sleep(600)
        observation = np.array([np.nan if fault == "observation" else self.count], np.float32)
        return observation, np.nan if fault == "reward" else self.pay + self.bonus, False, False, {}


OBSERVATIONS = {
    "box": spaces.Box(-1, 1, (5,), np.float64),
    "discrete": spaces.Discrete(4),
    "multi_discrete": spaces.MultiDiscrete([3, 4]),
    "image": spaces.Box(0, 255, (36, 40, 3), np.uint8),
    "channels_first": spaces.Box(0, 255, (2, 36, 40), np.uint8),
    "vectors": spaces.Dict(vector=spaces.Box(-1, 1, (2, 2)), kind=spaces.Discrete(3)),
    "dict": spaces.Dict(
        image=spaces.Box(0, 255, (36, 36, 1), np.uint8), vector=spaces.Box(-1, 1, (3,)), kind=spaces.Discrete(3)
    ),
}
ACTIONS = {
    "discrete": spaces.Discrete(3),
    "box": spaces.Box(-0.5, 1.5, (2,)),
    "matrix": spaces.Box(-1, 1, (2, 2)),
    "multi_discrete": spaces.MultiDiscrete([2, 3]),
    "multi_binary": spaces.MultiBinary(3),
    "offset": spaces.Discrete(3, start=-1),
    "parts": spaces.Dict(
        move=spaces.Box(-0.1, 0.1, (2, 1), np.float64),
        hands=spaces.Tuple(
            [spaces.MultiBinary([1, 2]), spaces.Dict(grip=spaces.MultiDiscrete([2, 3], np.int8, start=[-1, 4]))]
        ),
        gear=spaces.Discrete(3, start=-1),
        count=spaces.Box(0, 3, (), np.int32),
    ),
    "choices": spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]),
    "text": spaces.Dict(say=spaces.Text(3)),
}


class Noise(gym.Env):
    """Random observations of any space, rewards that depend on the action, and both kinds of ending."""

    def __init__(self, observations="box", actions="discrete"):
        self.observation_space = copy.deepcopy(OBSERVATIONS[observations])
        self.action_space = copy.deepcopy(ACTIONS[actions])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        if self.action_space.shape is None:
            assert self.action_space.contains(action)
            action = spaces.flatten(self.action_space, action)[:2]
        else:
            assert self.action_space.contains(np.asarray(action).astype(self.action_space.dtype))
        reward = float(np.sum(action)) + self.np_random.normal()
        return self.observation_space.sample(), reward, bool(self.np_random.random() < 0.1), False, {}


class Lamp(Counter):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 1000}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((20, 30, 3), (self.count, 0, 200), np.uint8)


class Safe(gym.Env):
    """Pays only if the shown lock is chosen and its dial is turned to the shown value."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Dict(lock=spaces.Discrete(2, start=5), dial=spaces.Box(-1, 1, (1,)))

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.choice([-0.6, 0.6], 2).astype(np.float32)
        return self.shown, {}

    def step(self, action):
        is_open = action["lock"] == 5 + (self.shown[0] > 0) and abs(action["dial"][0] - self.shown[1]) < 0.35
        return self.shown.copy(), float(is_open), True, False, {}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


class Gate(Counter):
    """Takes no step until a file named `open` exists. Meanwhile it leaves one with its process id."""

    def step(self, action):
        while not Path("open").exists():
            Path(f"waiting.{os.getpid()}").touch()
            time.sleep(0.02)
        return super().step(action)


class Clock(Lamp):
    """Shows its step count in binary, as 16 bars, on a frame of odd size."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 25}

    def render(self):
        bits = (self.total >> np.arange(16)) & 1
        return np.broadcast_to(np.pad(bits.repeat(8), (0, 1))[:, None] * 255, (301, 129, 3)).astype(np.uint8)


class Goal(gym.Env):
    observation_space = spaces.Dict(
        observation=spaces.Box(-1, 1, (3,)), achieved_goal=spaces.Box(-1, 1, (2,)), desired_goal=spaces.Box(-1, 1, (2,))
    )
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)


class Drifting(Counter):
    """Carries state from one episode into the next, so that replaying one episode does not bring it back."""

    def step(self, action):
        observation, *rest = super().step(action)
        return observation + self.total / 1000, *rest


class Bits(BitFlippingEnv):
    """SB3's goal-based env, made to draw from its `np_random`."""

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        return super().reset(seed=int(self.np_random.integers(2**31)))


gym.register("Safe-v0", Safe)
gym.register("Gate-v0", Gate, max_episode_steps=5)
gym.register("Clock-v0", Clock, max_episode_steps=50)
gym.register("Goal-v1", Goal, max_episode_steps=4)
gym.register("Drifting-v0", Drifting, max_episode_steps=7)
gym.register("Counter-v0", Counter, max_episode_steps=5)
gym.register("Endless-v0", Counter)
gym.register("Noise-v0", Noise, max_episode_steps=6)
gym.register("Lamp-v0", Lamp, max_episode_steps=5)
gym.register(
    "Bits-v0",
    Bits,
    max_episode_steps=4,
    kwargs={"n_bits": 4, "continuous": True},
)


class ViewExtractor(BaseFeaturesExtractor):
    """Flattens with `view`, which fails on channels-last tensors."""

    def __init__(self, observation_space, activation: type[torch.nn.Module] = torch.nn.Tanh):
        super().__init__(observation_space, 4 * 4 * 5)
        self.convolution = torch.nn.Conv2d(observation_space.shape[0], 4, 8, stride=8)
        self.activation = activation()

    def forward(self, images):
        return self.activation(self.convolution(images)).view(len(images), -1)


class OwnBuffer(RolloutBuffer):
    pass


class StopAt(BaseCallback):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def _on_step(self):
        return self.num_timesteps < self.steps


class Mishap(BaseCallback):
    """At each of `steps`, but not again when they are redone: sends a signal, raises, or spoils the weights."""

    def __init__(self, steps, kind="SIGTERM"):
        super().__init__()
        self.steps, self.kind = steps, kind

    def _on_step(self):
        for step in self.steps:
            if self.num_timesteps >= step and not (marker := Path(self.logger.dir, f"mishap-{step}")).exists():
                marker.touch()
                if self.kind == "crash":
                    raise RuntimeError("a mishap")
                if self.kind == "nan":
                    for weight in [*self.model.policy.parameters(), getattr(self.model, "weights", torch.zeros(1))]:
                        weight.data.fill_(np.nan)
                else:
                    signal.raise_signal(signal.Signals[self.kind])
        return True


class Spy(BaseCallback):
    """Calls `watch(self)` at every step, and keeps what it returns."""

    def __init__(self, watch):
        super().__init__()
        self.watch, self.seen = watch, []

    def _on_step(self):
        self.seen.append(self.watch(self))
        return True


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().cpu().clone()
