"""These wrappers of a single env put the raw score of each whole episode into its `info`.

A whole episode is what a score is given for. In Atari that is a game, even where training ends an episode at each life.
"""

import math
import time
from collections.abc import Callable

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor

from rl_zoo.envs.gym_types import Info, ResetOptions, ResetResult, StepResult
from rl_zoo.envs.metrics import EpisodeMetrics, MetricsMonitor


class EpisodeReporter(gym.Wrapper):
    """Puts `info["episode"]` on the last step of each whole episode, from outside the user's wrappers.

    SB3's `Monitor` has to be the innermost wrapper to see raw rewards. From there it counts frames that other wrappers
    skip, and misses an episode that they cut short. So the score comes from `Monitor`, and the length and the end of
    the episode from here.

    It truncates an episode at `max_steps`. Unlike a `TimeLimit`, that does not show in `env.spec`, from which wrappers
    such as `TimeFeatureWrapper` take their scale.
    """

    def __init__(self, env: gym.Env, monitor: Monitor, max_steps: float = math.inf) -> None:
        super().__init__(env)
        # The monitor has the env's own metrics. These are for those that a wrapper adds.
        self._inner_metrics = monitor.episode_metrics if isinstance(monitor, MetricsMonitor) else None
        self._outer_metrics = EpisodeMetrics(self._inner_metrics.metrics) if self._inner_metrics else None
        self._max_steps = max_steps
        self._monitor = monitor
        self._episode_length = 0
        self._first_observation: object = None
        self._is_resting = False

    @property
    def running_score(self) -> float:
        """The raw score of the current episode so far."""
        return sum(self._monitor.rewards)

    def call_with_env(self, function: Callable[[gym.Env], object]) -> object:
        """Return `function(self)`. Through `env_method`, this runs code in whichever process holds the env."""
        return function(self)

    def rest_until_reset(self) -> None:
        """Have each step return the episode's first observation and no reward, without stepping the env."""
        self._is_resting = True

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        rewards_before = self._monitor.rewards
        result = self.env.reset(seed=seed, options=options)
        self._first_observation = result[0]
        self._is_resting = False
        # After a lost life, a wrapper swallows the reset. One that reaches `Monitor` makes it start a new list.
        if self._monitor.rewards is not rewards_before:
            self._episode_length = 0
            if self._outer_metrics:
                self._outer_metrics.clear()
        return result

    def step(self, action: object) -> StepResult:
        if self._is_resting:
            return self._first_observation, 0.0, False, False, {}
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._episode_length += 1
        if self._outer_metrics:
            self._outer_metrics.add(info)
        is_capped = self._episode_length >= self._max_steps
        truncated = truncated or is_capped
        if is_capped or ((terminated or truncated) and not self._has_only_lost_a_life()):
            info = {
                **info,
                "episode": self._episode_summary(info),
                "episode_truncated": bool(truncated and not terminated),
            }
            if self._outer_metrics:
                self._outer_metrics.write_to(info, preferred=self._inner_metrics)
        return observation, reward, terminated, truncated, info

    def _episode_summary(self, info: Info) -> dict[str, object]:
        """Return `Monitor`'s time, return and length. Its own summary, if it made one, adds the `info_keywords`."""
        return {
            "t": round(time.time() - self._monitor.t_start, 6),
            **info.get("episode", {}),
            "r": round(self.running_score, 6),
            "l": self._episode_length,
        }

    def _has_only_lost_a_life(self) -> bool:
        # SB3's `EpisodicLifeEnv` has this attribute, and so have the many copies of it.
        return self.has_wrapper_attr("was_real_done") and not self.get_wrapper_attr("was_real_done")


class TruncationInfo(gym.Wrapper):
    """Adds `info["TimeLimit.truncated"]` for a `Monitor` that is to log it. A backend adds it only further out."""

    KEY = "TimeLimit.truncated"

    def step(self, action: object) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {**info, self.KEY: bool(truncated and not terminated)}
