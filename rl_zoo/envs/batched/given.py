"""A vector env that the user has made already goes by an id while it is trained on, as every other env does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as GymSpec
from gymnasium.vector import VectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, is_vecenv_wrapped, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rl_zoo.config.env_ids import GIVEN_NAMESPACE
from rl_zoo.errors import InputError


class _Given:
    """The `vector_entry_point` of a given env."""

    def __init__(self, env: VectorEnv | VecEnv) -> None:
        self.env = env

    def __call__(self, num_envs: int) -> VectorEnv | VecEnv:
        if num_envs != self.env.num_envs:
            raise InputError(f"n_envs is {num_envs}, but the env that was given has {self.env.num_envs}")
        return self.env


@contextmanager
def registered(env: VectorEnv | VecEnv) -> Iterator[str]:
    """Within the block, `env` has the id that is yielded, such as given/CartPoleVectorEnv."""
    env_id = f"{GIVEN_NAMESPACE}/{type(getattr(env, 'unwrapped', env)).__name__}"
    earlier = gym.registry.get(env_id)
    gym.registry[env_id] = GymSpec(env_id, vector_entry_point=_Given(env))  # type: ignore[arg-type]
    try:
        yield env_id
    finally:
        del gym.registry[env_id]
        if earlier:
            gym.registry[env_id] = earlier


def given_env(gym_spec: GymSpec, n_envs: int) -> VectorEnv | VecEnv | None:
    """The object that `gym_spec` stands for, or None if it is an ordinary id."""
    entry_point = gym_spec.vector_entry_point
    return entry_point(n_envs) if isinstance(entry_point, _Given) else None


class GivenVecEnv(VecEnv):
    """The backend for a user's own SB3 `VecEnv`. It adds the episodes' scores if need be, and never closes the env."""

    def __init__(self, env: VecEnv) -> None:
        if unwrap_vec_normalize(env):
            raise InputError("its VecNormalize would not be saved with the agent; take it off, and set normalize")
        is_monitored = is_vecenv_wrapped(env, VecMonitor) or env.env_is_wrapped(Monitor)[0]
        self._env = env if is_monitored else VecMonitor(env)
        super().__init__(env.num_envs, env.observation_space, env.action_space)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return self._env.seed(seed)

    def reset(self) -> VecEnvObs:
        return self._env.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self._env.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        return self._env.step_wait()

    def close(self) -> None:
        pass

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self._env.get_images()

    def has_attr(self, attr_name: str) -> bool:
        return self._env.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._env.get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        self._env.set_attr(attr_name, value, indices)

    def env_method(self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object) -> list[Any]:
        return self._env.env_method(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return self._env.env_is_wrapped(wrapper_class, indices)
