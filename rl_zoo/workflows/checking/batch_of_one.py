"""Lets `check_env` play an env that has only a batched form."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.action_masks import MASK_METHOD, mask_reader
from rl_zoo.envs.gym_types import ResetOptions, ResetResult, StepResult


class BatchOfOne(gym.Env):
    """A vector env that holds one env, as a single env."""

    def __init__(self, vector_env: VecEnv, has_masks: bool) -> None:
        self._vector_env = vector_env
        self.observation_space = vector_env.observation_space
        self.action_space = vector_env.action_space
        if has_masks:
            read_masks = mask_reader(vector_env)
            setattr(self, MASK_METHOD, lambda: read_masks()[0])

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        if seed is not None:
            self._vector_env.seed(seed)
        return _first(self._vector_env.reset()), {}

    def step(self, action: Any) -> StepResult:
        observations, rewards, dones, (info,) = self._vector_env.step(np.array([action]))
        truncated = bool(info.get("TimeLimit.truncated"))
        return _first(observations), rewards[0], dones[0] and not truncated, truncated, info

    def close(self) -> None:
        self._vector_env.close()


def _first(observations: Any) -> Any:
    if isinstance(observations, dict):
        return {key: values[0] for key, values in observations.items()}
    return observations[0]
