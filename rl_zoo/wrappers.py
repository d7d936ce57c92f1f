"""Env wrappers for hyperparameter files, under the names and arguments that RL Zoo gives them."""

from collections import deque
from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from sb3_contrib.common.wrappers import TimeFeatureWrapper

from rl_zoo.envs.catalog import VELOCITY_INDICES

__all__ = [
    "ActionNoiseWrapper",
    "ActionSmoothingWrapper",
    "DelayedRewardWrapper",
    "FrameSkip",
    "HistoryWrapper",
    "HistoryWrapperObsDict",
    "MaskVelocityWrapper",
    "TimeFeatureWrapper",
    "TruncatedOnSuccessWrapper",
    "YAMLCompatResizeObservation",
]

_Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
_Reset = tuple[Any, dict[str, Any]]


def _box(space: gym.Space, what: str) -> spaces.Box:
    if not isinstance(space, spaces.Box):
        raise TypeError(f"this wrapper needs Box {what}, not {space}")
    return space


class FrameSkip(gym.Wrapper):
    """Repeats each action `skip` times and sums the rewards."""

    def __init__(self, env: gym.Env, skip: int = 4) -> None:
        super().__init__(env)
        self.skip = skip

    def step(self, action: Any) -> _Step:
        rewards: list[float] = []
        ended = False
        while len(rewards) < self.skip and not ended:
            observation, reward, terminated, truncated, info = self.env.step(action)
            rewards.append(float(reward))
            ended = terminated or truncated
        return observation, sum(rewards), terminated, truncated, info


class YAMLCompatResizeObservation(gym.wrappers.ResizeObservation):
    """Gymnasium's `ResizeObservation`, taking its shape as a list."""

    def __init__(self, env: gym.Env, shape: Sequence[int]) -> None:
        height, width = shape
        super().__init__(env, (height, width))


class HistoryWrapper(gym.Wrapper):
    """Observes the last `horizon` observations and then the last `horizon` actions, oldest first."""

    def __init__(self, env: gym.Env, horizon: int = 2) -> None:
        super().__init__(env)
        self.horizon = horizon
        self._parts = (_box(self._select(env.observation_space), "observations"), _box(env.action_space, "actions"))
        low = np.concatenate([part.low for part in self._parts for _ in range(horizon)])
        high = np.concatenate([part.high for part in self._parts for _ in range(horizon)])
        self.observation_space = self._replace(
            env.observation_space, spaces.Box(low, high, dtype=self._parts[0].dtype.type)
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        self._observations, self._actions = (
            deque([np.zeros_like(part.low)] * self.horizon, self.horizon) for part in self._parts
        )
        observation, info = self.env.reset(seed=seed, options=options)
        return self._remember(observation), info

    def step(self, action: Any) -> _Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._actions.append(np.array(action))
        return self._remember(observation), reward, terminated, truncated, info

    def _remember(self, observation: Any) -> Any:
        self._observations.append(np.array(self._select(observation)))
        history = np.concatenate([*self._observations, *self._actions]).astype(self._parts[0].dtype)
        return self._replace(observation, history)

    def _select(self, whole: Any) -> Any:
        return whole

    def _replace(self, whole: Any, part: Any) -> Any:
        return part


class HistoryWrapperObsDict(HistoryWrapper):
    """`HistoryWrapper` on the `observation` key of a goal-based env."""

    def _select(self, whole: Any) -> Any:
        return whole["observation"]

    def _replace(self, whole: Any, part: Any) -> Any:
        replaced = {**whole, "observation": part}
        return spaces.Dict(list(replaced.items())) if isinstance(whole, spaces.Dict) else replaced


class TruncatedOnSuccessWrapper(gym.Wrapper):
    """Ends an episode after `n_successes` successful steps in a row, and adds `reward_offset` to rewards."""

    def __init__(self, env: gym.Env, reward_offset: float = 0.0, n_successes: int = 1) -> None:
        super().__init__(env)
        self.reward_offset, self.n_successes = reward_offset, n_successes
        self._streak = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        self._streak = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> _Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._streak = self._streak + 1 if info.get("is_success") else 0
        succeeded = self._streak >= self.n_successes
        return observation, float(reward) + self.reward_offset, terminated, truncated or succeeded, info

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """HER relabels with this, so it needs the offset too."""
        return self.env.get_wrapper_attr("compute_reward")(achieved_goal, desired_goal, info) + self.reward_offset


class ActionNoiseWrapper(gym.ActionWrapper):
    """Adds Gaussian noise to actions, within their bounds. The noise follows the env's seed."""

    def __init__(self, env: gym.Env, noise_std: float = 0.1) -> None:
        super().__init__(env)
        self.noise_std = noise_std
        self._bounds = _box(env.action_space, "actions")

    def action(self, action: Any) -> Any:
        noisy = self.np_random.normal(action, self.noise_std)
        return np.clip(noisy, self._bounds.low, self._bounds.high).astype(self._bounds.dtype)


class ActionSmoothingWrapper(gym.ActionWrapper):
    """Acts on a moving average of the actions, in which the past weighs `smoothing_coef`."""

    def __init__(self, env: gym.Env, smoothing_coef: float = 0.0) -> None:
        super().__init__(env)
        self.smoothing_coef = smoothing_coef
        self._average: Any = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        self._average = 0.0
        return self.env.reset(seed=seed, options=options)

    def action(self, action: Any) -> Any:
        self._average = self.smoothing_coef * self._average + (1 - self.smoothing_coef) * np.asarray(action)
        return self._average


class DelayedRewardWrapper(gym.Wrapper):
    """Holds rewards back, and pays them every `delay` steps and at the end of an episode."""

    def __init__(self, env: gym.Env, delay: int = 10) -> None:
        super().__init__(env)
        self.delay = delay
        self._owed: list[float] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        self._owed = []
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> _Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._owed.append(float(reward))
        paid = 0.0
        if terminated or truncated or len(self._owed) == self.delay:
            paid, self._owed = sum(self._owed), []
        return observation, paid, terminated, truncated, info


class MaskVelocityWrapper(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Zeroes the velocities of a classic control env or LunarLander, so that the agent needs memory."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        env_id = env.unwrapped.spec.id.replace("NoVel", "") if env.unwrapped.spec else None
        if env_id not in VELOCITY_INDICES:
            raise ValueError(f"the velocities of {env_id} are not known, only those of {', '.join(VELOCITY_INDICES)}")
        self._indices = VELOCITY_INDICES[env_id]

    def observation(self, observation: Any) -> Any:
        masked = np.array(observation)
        masked[self._indices] = 0
        return masked
