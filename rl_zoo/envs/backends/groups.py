"""Several vector envs that act as one, and that an actor may also step one by one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn


class GroupedVecEnv(VecEnv):
    def __init__(self, groups: Sequence[VecEnv]) -> None:
        self.groups = groups
        *self.starts, total = accumulate((group.num_envs for group in groups), initial=0)
        super().__init__(total, groups[0].observation_space, groups[0].action_space)

    def seed(self, seed: int | None = None) -> list[int | None]:
        return [
            each
            for group, start in zip(self.groups, self.starts, strict=True)
            for each in group.seed(None if seed is None else seed + start)
        ]

    def reset(self) -> VecEnvObs:
        return _join([group.reset() for group in self.groups])

    def step_async(self, actions: np.ndarray) -> None:
        for group, own in zip(self.groups, np.split(actions, self.starts[1:]), strict=True):
            group.step_async(own)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = zip(*(group.step_wait() for group in self.groups), strict=True)
        return _join(observations), _join(rewards), _join(dones), [info for part in infos for info in part]

    def close(self) -> None:
        with ExitStack() as stack:
            for group in self.groups:
                stack.callback(group.close)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [group.get_attr(attr_name, index)[0] for group, index in self._locate(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        for group, index in self._locate(indices):
            group.set_attr(attr_name, value, index)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return [
            group.env_method(method_name, *args, indices=index, **kwargs)[0] for group, index in self._locate(indices)
        ]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [group.env_is_wrapped(wrapper_class, index)[0] for group, index in self._locate(indices)]

    def _locate(self, indices: VecEnvIndices) -> Iterator[tuple[VecEnv, int]]:
        places = [(group, index) for group in self.groups for index in range(group.num_envs)]
        return (places[index] for index in self._get_indices(indices))


def groups_of(env: VecEnv) -> Sequence[VecEnv]:
    return env.groups if isinstance(env, GroupedVecEnv) else [env]


def _join(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return np.concatenate(parts)
