"""Sees to it that every whole episode is reported, and that no NaN gets past the env."""

import math
import time
from collections.abc import Callable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import unwrap_vec_wrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvObs, VecEnvStepReturn, VecEnvWrapper

from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.backends.groups import groups_of
from rl_zoo.errors import TrainingError
from rl_zoo.runs.scores import MonitorFiles


class EpisodeReport(gym.Wrapper):
    """The outermost wrapper. `Monitor` is the innermost, for raw rewards, and so misses what the others do:
    it counts frames that they skip, and does not see an episode that they cut short.
    """

    def __init__(self, env: gym.Env, monitor: Monitor) -> None:
        super().__init__(env)
        self._monitor, self._steps = monitor, 0

    @property
    def running_score(self) -> float:
        return sum(self._monitor.rewards)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        before = self._monitor.rewards
        result = self.env.reset(seed=seed, options=options)
        if self._monitor.rewards is not before:  # The reset reached the env, so this is a new game.
            self._steps = 0
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        if (terminated or truncated) and not self._game_goes_on():
            seconds = round(time.time() - self._monitor.t_start, 6)
            episode = {"t": seconds, **info.get("episode", {}), "r": round(self.running_score, 6), "l": self._steps}
            info = {**info, "episode": episode, "episode_truncated": bool(truncated and not terminated)}
        return observation, reward, terminated, truncated, info

    def _game_goes_on(self) -> bool:
        """SB3's `EpisodicLifeEnv`, like the many copies of it, notes whether only a life has ended."""
        return self.has_wrapper_attr("was_real_done") and not self.get_wrapper_attr("was_real_done")


class VecEpisodeReporter(VecEnvWrapper):
    """Sits on the bare vector env: refuses values that are not finite, and tells `on_episode` of each whole episode."""

    def __init__(self, venv: VecEnv, role: str) -> None:
        super().__init__(venv)
        self.on_episode: Callable[[int, Mapping[str, Any]], None] | None = None
        self._role, self._steps = role, 0
        self.first_index, self.total_envs = 0, venv.num_envs  # Other values where this is one group of several.

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self._check(observations, "an observation")
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self._steps += self.total_envs
        self._check(observations, "an observation")
        self._check(rewards, "a reward")
        for index in dones.nonzero()[0].tolist():
            self._check(infos[index].get("terminal_observation", ()), "an observation")
            if self.on_episode and "episode" in infos[index]:
                self.on_episode(self.first_index + index, infos[index])
        return observations, rewards, dones, infos

    def _check(self, values: Any, what: str) -> None:
        for part in values.values() if isinstance(values, dict) else (values,):
            is_float = isinstance(part, np.ndarray) and part.dtype.kind == "f"
            # The sum of squares is the quickest test, but it may also overflow.
            if is_float and not math.isfinite(np.vdot(part, part)) and not np.isfinite(part).all():
                kind = "NaN" if np.isnan(part).any() else "infinity"
                raise TrainingError(f"the {self._role} env returned {kind} in {what} at step {self._steps}")


def log_episodes(
    env: VecEnv, folder: Path, spec: EnvSpec, kept: Mapping[str, Any] | None = None, ranks: int = 1
) -> MonitorFiles:
    """Write Monitor files from now on. They are kept out of the env so that it can exist before its folder."""
    columns = list(spec.monitor_kwargs.get("info_keywords", ()))
    is_goal_based = (
        isinstance(env.observation_space, gym.spaces.Dict) and "desired_goal" in env.observation_space.spaces
    )
    if is_goal_based and "is_success" not in columns:
        columns.append("is_success")
    files = MonitorFiles(folder, spec.id, env.num_envs * ranks, columns, kept)
    subscribe_to_episodes(env, files.add)
    return files


def subscribe_to_episodes(env: VecEnv, on_episode: Callable[[int, Mapping[str, Any]], None]) -> None:
    watches: list[Any] = [unwrap_vec_wrapper(group, VecEpisodeReporter) for group in groups_of(env)]
    for watch, start in zip(watches, accumulate((watch.num_envs for watch in watches), initial=0), strict=False):
        watch.on_episode, watch.first_index, watch.total_envs = on_episode, start, env.num_envs
