"""Gymnasium wrappers for the `env_wrapper` key, with the names and arguments that RL Zoo gives them."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat, cast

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

_Info = dict[str, Any]
# Gymnasium's results of `reset` and `step`. The type of an observation depends on the wrapped env.
_ResetResult = tuple[Any, _Info]
_StepResult = tuple[Any, SupportsFloat, bool, bool, _Info]


def _require_box(space: gym.Space, what: str) -> spaces.Box:
    if not isinstance(space, spaces.Box):
        raise TypeError(f"this wrapper needs Box {what}, not {space}")
    return space


class FrameSkip(gym.Wrapper):
    """Repeats each action `skip` times, or until the episode ends, and sums the rewards."""

    def __init__(self, env: gym.Env, skip: int = 4) -> None:
        super().__init__(env)
        self.skip = skip

    def step(self, action: object) -> _StepResult:
        rewards: list[float] = []
        for _ in range(self.skip):
            observation, reward, terminated, truncated, info = self.env.step(action)
            rewards.append(float(reward))
            if terminated or truncated:
                break
        return observation, sum(rewards), terminated, truncated, info


class YAMLCompatResizeObservation(gym.wrappers.ResizeObservation):
    """Resizes images as Gymnasium's `ResizeObservation` does, but takes the shape as a list, as YAML gives it."""

    def __init__(self, env: gym.Env, shape: Sequence[int]) -> None:
        height, width = shape
        super().__init__(env, (height, width))


class HistoryWrapper(gym.Wrapper):
    """Observes the last `horizon` observations and then the last `horizon` actions, oldest first.

    The new observation has the shape (horizon * (observation_size + action_size),). An episode starts with zeros in
    place of the steps before it.
    """

    def __init__(self, env: gym.Env, horizon: int = 2) -> None:
        super().__init__(env)
        self.horizon = horizon
        self._observation_box = _require_box(self._tracked_space(env.observation_space), "observations")
        self._action_box = _require_box(env.action_space, "actions")

        boxes = [self._observation_box] * horizon + [self._action_box] * horizon
        low = np.concatenate([box.low for box in boxes])
        high = np.concatenate([box.high for box in boxes])
        history_space = spaces.Box(low, high, dtype=self._observation_box.dtype.type)
        self.observation_space = self._space_with_history(env.observation_space, history_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _ResetResult:
        self._observations = self._zero_history(self._observation_box)
        self._actions = self._zero_history(self._action_box)
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def step(self, action: np.ndarray) -> _StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._actions.append(np.array(action))
        return self._observe(observation), reward, terminated, truncated, info

    def _zero_history(self, box: spaces.Box) -> deque[np.ndarray]:
        return deque([np.zeros_like(box.low)] * self.horizon, maxlen=self.horizon)

    def _observe(self, observation: object) -> object:
        """Add the env's `observation` to the history, and return what the agent sees."""
        # It is copied, since an env may reuse its array.
        self._observations.append(np.array(self._tracked(observation)))
        history = np.concatenate([*self._observations, *self._actions]).astype(self._observation_box.dtype)
        return self._with_history(observation, history)

    # These four say which piece of an observation gets a history. Here it is the whole observation.

    def _tracked_space(self, space: gym.Space) -> gym.Space:
        return space

    def _space_with_history(self, space: gym.Space, history_space: spaces.Box) -> gym.Space:
        return history_space

    def _tracked(self, observation: Any) -> np.ndarray:
        return observation

    def _with_history(self, observation: Any, history: np.ndarray) -> object:
        return history


class HistoryWrapperObsDict(HistoryWrapper):
    """Does what `HistoryWrapper` does to the `observation` key of a goal-based env, and leaves the goals alone."""

    def _tracked_space(self, space: gym.Space) -> gym.Space:
        return cast(spaces.Dict, space)["observation"]

    def _space_with_history(self, space: gym.Space, history_space: spaces.Box) -> gym.Space:
        subspaces = {**cast(spaces.Dict, space), "observation": history_space}
        return spaces.Dict(list(subspaces.items()))  # Given a dict, Gymnasium would sort the keys.

    def _tracked(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        return observation["observation"]

    def _with_history(self, observation: Mapping[str, np.ndarray], history: np.ndarray) -> object:
        return {**observation, "observation": history}


class TruncatedOnSuccessWrapper(gym.Wrapper):
    """Truncates an episode after `n_successes` steps in a row with `is_success`. Adds `reward_offset` to rewards."""

    def __init__(self, env: gym.Env, reward_offset: float = 0.0, n_successes: int = 1) -> None:
        super().__init__(env)
        self.reward_offset = reward_offset
        self.n_successes = n_successes
        self._successes_in_a_row = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _ResetResult:
        self._successes_in_a_row = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: object) -> _StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if info.get("is_success"):
            self._successes_in_a_row += 1
        else:
            self._successes_in_a_row = 0
        truncated = truncated or self._successes_in_a_row >= self.n_successes
        return observation, float(reward) + self.reward_offset, terminated, truncated, info

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: object) -> np.ndarray:
        """Return the env's rewards for other goals, plus the offset. HER calls this when it relabels transitions."""
        compute_env_reward = self.env.get_wrapper_attr("compute_reward")
        return compute_env_reward(achieved_goal, desired_goal, info) + self.reward_offset


class ActionNoiseWrapper(gym.ActionWrapper):
    """Adds Gaussian noise to actions, and clips them to their bounds. The noise follows the env's seed."""

    def __init__(self, env: gym.Env, noise_std: float = 0.1) -> None:
        super().__init__(env)
        self.noise_std = noise_std
        self._action_box = _require_box(env.action_space, "actions")

    def action(self, action: np.ndarray) -> np.ndarray:
        noisy_action = self.np_random.normal(action, self.noise_std)
        return np.clip(noisy_action, self._action_box.low, self._action_box.high).astype(self._action_box.dtype)


class ActionSmoothingWrapper(gym.ActionWrapper):
    """Gives the env an exponential moving average of the actions, in which the past weighs `smoothing_coef`."""

    def __init__(self, env: gym.Env, smoothing_coef: float = 0.0) -> None:
        super().__init__(env)
        self.smoothing_coef = smoothing_coef
        self._average: np.ndarray | float = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _ResetResult:
        self._average = 0.0
        return self.env.reset(seed=seed, options=options)

    def action(self, action: np.ndarray) -> np.ndarray:
        average = self.smoothing_coef * self._average + (1 - self.smoothing_coef) * np.asarray(action)
        self._average = average
        return average


class DelayedRewardWrapper(gym.Wrapper):
    """Holds rewards back, and pays their sum every `delay` steps and at the end of an episode."""

    def __init__(self, env: gym.Env, delay: int = 10) -> None:
        super().__init__(env)
        self.delay = delay
        self._held_rewards: list[float] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _ResetResult:
        self._held_rewards = []
        return self.env.reset(seed=seed, options=options)

    def step(self, action: object) -> _StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._held_rewards.append(float(reward))
        delayed_reward = 0.0
        if terminated or truncated or len(self._held_rewards) == self.delay:
            delayed_reward = sum(self._held_rewards)
            self._held_rewards = []
        return observation, delayed_reward, terminated, truncated, info


class MaskVelocityWrapper(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Zeroes the velocities of a classic control env or LunarLander, so that the agent needs memory."""

    def __init__(self, env: gym.Env) -> None:
        # Gymnasium asks this of a wrapper that is part of a registered id, such as `CartPoleNoVel-v1`.
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        env_spec = env.unwrapped.spec
        env_id = env_spec.id.replace("NoVel", "") if env_spec else None
        if env_id not in VELOCITY_INDICES:
            raise ValueError(f"the velocities of {env_id} are not known, only those of {', '.join(VELOCITY_INDICES)}")
        self._velocity_indices = VELOCITY_INDICES[env_id]

    def observation(self, observation: np.ndarray) -> np.ndarray:
        masked = np.array(observation)
        masked[self._velocity_indices] = 0
        return masked
