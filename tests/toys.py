"""Small envs, extractors and callbacks, of the kinds that users bring. Importing this registers the envs.

Stored runs under `fixtures/` name these classes, env ids and arguments, so none of them may be renamed.
"""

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
    """Observes how many steps the episode has had, and pays `pay + bonus` for each. Only a time limit ends it.

    `label` does nothing, and is there to be set. At step `fault_at` of the env's life, it fails as `fault` says:

    - "raise": it raises an exception.
    - "die": it kills its process.
    - "hang": it makes a file named `hanging`, and sleeps.
    - "observation" or "reward": it returns NaN there.

    With the fault "init", it cannot even be made.
    """

    observation_space = spaces.Box(0, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, pay: float = 1.0, bonus: float = 0.0, label: str = "", fault: str = "", fault_at: int = 0):
        if fault == "init":
            raise RuntimeError("no licence for this simulator")
        self.pay = pay
        self.bonus = bonus
        self.label = label
        self.fault = fault
        self.fault_at = fault_at
        self.total = 0  # Steps in all episodes.

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0  # Steps in this episode.
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        self.total += 1
        observation = np.array([self.count], np.float32)
        reward = self.pay + self.bonus
        if self.total == self.fault_at:
            match self.fault:
                case "raise":
                    raise RuntimeError("the simulator crashed")
                case "die":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "hang":
                    Path("hanging").touch()
                    time.sleep(600)
                case "observation":
                    observation[0] = np.nan
                case "reward":
                    reward = np.nan
        return observation, reward, False, False, {}


class Drifting(Counter):
    """Carries state from one episode into the next, so that replaying one episode does not bring it back."""

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation + self.total / 1000, reward, terminated, truncated, info


class Misshapen(Counter):
    """Its steps give `size` numbers, for an observation space of three."""

    observation_space = spaces.Box(-1, 1, (3,))

    def __init__(self, size: int = 3):
        super().__init__()
        self.size = size

    def reset(self, *, seed=None, options=None):
        return np.zeros(3, np.float32), {}

    def step(self, action):
        return np.zeros(self.size, np.float32), 1.0, False, False, {}


class Gate(Counter):
    """Takes no step until a file named `open` exists, so that a test can catch a run in its first rollout."""

    def step(self, action):
        while not Path("open").exists():
            Path(f"waiting.{os.getpid()}").touch()
            time.sleep(0.02)
        return super().step(action)


def pids_at_the_gate():
    """Return the ids of the processes in which a `Gate` has had to wait."""
    return [int(path.name.removeprefix("waiting.")) for path in Path().glob("waiting.*")]


class Lamp(Counter):
    """A counter that renders. The red of its frame is the episode's step count."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 1000}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((20, 30, 3), (self.count, 0, 200), np.uint8)


class Clock(Lamp):
    """Shows its total step count in binary, as 16 upright bars, which survive a video's compression.

    The frame's height and width are odd, which video codecs do not take as it is.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 25}

    def render(self):
        bits = (self.total >> np.arange(16)) & 1  # The lowest bit is first.
        row = np.append(bits.repeat(8), 0) * 255  # (129,): 8 pixels for each bit, and one to spare.
        return np.broadcast_to(row[:, None], (301, 129, 3)).astype(np.uint8)


# The spaces that `Noise` can have, by name.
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
    """Has random observations of any space, rewards that depend on the action, and episodes that end at random.

    It fails on an action outside its action space.
    """

    def __init__(self, observations="box", actions="discrete"):
        # A space holds a random generator, which envs must not share.
        self.observation_space = copy.deepcopy(OBSERVATIONS[observations])
        self.action_space = copy.deepcopy(ACTIONS[actions])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        if isinstance(self.action_space, spaces.Dict | spaces.Tuple):
            assert self.action_space.contains(action)
            action = spaces.flatten(self.action_space, action)[:2]
        else:
            assert self.action_space.contains(np.asarray(action).astype(self.action_space.dtype))
        reward = float(np.sum(action)) + self.np_random.normal()
        terminated = bool(self.np_random.random() < 0.1)
        return self.observation_space.sample(), reward, terminated, False, {}


class Safe(gym.Env):
    """Has episodes of one step, and pays only if both parts of a Dict action are right.

    The sign of the first observation says which lock to choose, and the second is the value to turn the dial to.
    """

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
        right_lock = 6 if self.shown[0] > 0 else 5
        dial_error = abs(action["dial"][0] - self.shown[1])
        is_open = action["lock"] == right_lock and dial_error < 0.35
        return self.shown.copy(), float(is_open), True, False, {}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


class Goal(gym.Env):
    """Has the interface that HER needs, and random observations."""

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


class Bits(BitFlippingEnv):
    """SB3's goal-based env, made to draw from its `np_random`, so that a resumed run can replay an episode."""

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        return super().reset(seed=int(self.np_random.integers(2**31)))


gym.register("Counter-v0", Counter, max_episode_steps=5)
gym.register("Endless-v0", Counter)
gym.register("Drifting-v0", Drifting, max_episode_steps=7)
gym.register("Misshapen-v0", Misshapen, max_episode_steps=5)
gym.register("Gate-v0", Gate, max_episode_steps=5)
gym.register("Lamp-v0", Lamp, max_episode_steps=5)
gym.register("Clock-v0", Clock, max_episode_steps=50)
gym.register("Noise-v0", Noise, max_episode_steps=6)
gym.register("Safe-v0", Safe)
gym.register("Goal-v1", Goal, max_episode_steps=4)
gym.register("Bits-v0", Bits, max_episode_steps=4, kwargs={"n_bits": 4, "continuous": True})


class ViewExtractor(BaseFeaturesExtractor):
    """A user's CNN for images of 36 by 40. It flattens with `view`, which fails on channels-last tensors."""

    def __init__(self, observation_space, activation: type[torch.nn.Module] = torch.nn.Tanh):
        super().__init__(observation_space, features_dim=4 * 4 * 5)
        self.convolution = torch.nn.Conv2d(observation_space.shape[0], out_channels=4, kernel_size=8, stride=8)
        self.activation = activation()

    def forward(self, images):
        features = self.activation(self.convolution(images))  # (batch, 4, 4, 5)
        return features.view(len(images), -1)


class OwnBuffer(RolloutBuffer):
    """A user's `rollout_buffer_class`, which only SB3's loop can use."""


class StopAt(BaseCallback):
    """Ends training at `steps`, without shortening the schedules."""

    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def _on_step(self):
        return self.num_timesteps < self.steps


class Mishap(BaseCallback):
    """Causes a mishap at each of `steps`, but not again when a resumed run redoes that step.

    `kind` is "crash" to raise an exception, "nan" to spoil the weights, or the name of a signal to send.
    """

    def __init__(self, steps, kind="SIGTERM"):
        super().__init__()
        self.steps = steps
        self.kind = kind

    def _on_step(self):
        for step in self.steps:
            if self.num_timesteps < step:
                continue
            marker = Path(self.logger.dir, f"mishap-{step}")  # A file, since a resumed run has a new callback.
            if not marker.exists():
                marker.touch()
                self._happen()
        return True

    def _happen(self):
        if self.kind == "crash":
            raise RuntimeError("a mishap")
        if self.kind == "nan":
            for parameter in self.model.policy.parameters():
                parameter.data.fill_(np.nan)
            if hasattr(self.model, "weights"):  # ARS keeps the real weights apart from its policy.
                self.model.weights.data.fill_(np.nan)
        else:
            signal.raise_signal(signal.Signals[self.kind])


class Spy(BaseCallback):
    """Calls `watch(self)` at every step, and collects the results in `seen`."""

    def __init__(self, watch):
        super().__init__()
        self.watch = watch
        self.seen = []

    def _on_step(self):
        self.seen.append(self.watch(self))
        return True


def weights(model):
    """Return a copy of all the weights of a model's policy, as one vector on the CPU."""
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().cpu().clone()
