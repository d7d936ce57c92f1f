"""Several vector envs that act as one, and that a collector may also step one by one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rl_zoo.compute.batches import concatenate_batches


class GroupedVecEnv(VecEnv):
    """Its envs are those of `groups`, numbered through in their order."""

    def __init__(self, groups: Sequence[VecEnv]) -> None:
        self.groups = groups
        sizes = [group.num_envs for group in groups]
        self._first_indices = list(accumulate(sizes[:-1], initial=0))
        super().__init__(sum(sizes), groups[0].observation_space, groups[0].action_space)

    def env_groups(self) -> Sequence[VecEnv]:
        """The groups, for a collector that lets one step while the policy decides for another."""
        return self.groups

    @property
    def envs(self) -> list[gym.Env]:
        """The single envs of all groups, where their backend has such a list. Callbacks reach an env through it."""
        return [env for group in self.groups for env in group.envs]  # type: ignore[attr-defined]

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Env i gets `seed + i`, as it would without groups."""
        seeds: list[int | None] = []
        for group, first_index in zip(self.groups, self._first_indices, strict=True):
            seeds += group.seed(None if seed is None else seed + first_index)
        return seeds

    def reset(self) -> VecEnvObs:
        return concatenate_batches([group.reset() for group in self.groups])

    def step_async(self, actions: np.ndarray) -> None:
        actions_of_groups = np.split(actions, self._first_indices[1:])
        for group, group_actions in zip(self.groups, actions_of_groups, strict=True):
            group.step_async(group_actions)

    def step_wait(self) -> VecEnvStepReturn:
        results = [group.step_wait() for group in self.groups]
        observations, rewards, dones, infos = map(concatenate_batches, zip(*results, strict=True))
        return observations, rewards, dones, infos

    def close(self) -> None:
        with ExitStack() as stack:  # So that all are closed even if one raises.
            for group in self.groups:
                stack.callback(group.close)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [group.get_attr(attr_name, index)[0] for group, index in self._locate(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        for group, index in self._locate(indices):
            group.set_attr(attr_name, value, index)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        results = []
        for group, index in self._locate(indices):
            results += group.env_method(method_name, *args, indices=index, **kwargs)
        return results

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [group.env_is_wrapped(wrapper_class, index)[0] for group, index in self._locate(indices)]

    def _locate(self, indices: VecEnvIndices) -> Iterator[tuple[VecEnv, int]]:
        """For each env that `indices` names, its group and its index within that group."""
        locations = [(group, index) for group in self.groups for index in range(group.num_envs)]
        return (locations[index] for index in self._get_indices(indices))


def groups_of(env: VecEnv) -> Sequence[VecEnv]:
    """The groups of `env`, or `env` itself as the only one."""
    return env.groups if isinstance(env, GroupedVecEnv) else [env]
