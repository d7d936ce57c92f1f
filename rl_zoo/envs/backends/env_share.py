"""The envs that one process steps for a `WorkerVecEnv`, be it a worker or the main process."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs

from rl_zoo.envs.backends.in_process import LeanVecEnv
from rl_zoo.envs.backends.step_arrays import EnvSpaces, StepArrays, can_be_shared
from rl_zoo.envs.gym_types import Info, ResetOptions

MakeEnv = Callable[[], gym.Env]


class Extras(NamedTuple):
    """What a step or a reset gives beside the shared arrays. The keys count the envs of all shares."""

    infos: dict[int, Info]  # Only those that say more than that the episode goes on.
    reset_infos: dict[int, Info]
    observations: list[object]  # Only if they cannot be shared.


class EnvShare(LeanVecEnv):
    """Steps the envs `rows` just as `--vec-env dummy` does, and writes their results into the shared arrays."""

    _arrays: StepArrays

    def __init__(self, make_env: MakeEnv, rows: slice) -> None:
        envs = [make_env() for _ in range(rows.start, rows.stop)]
        self.rows = rows
        self.env_spaces = EnvSpaces(envs[0].observation_space, envs[0].action_space)
        self._shares_observations = can_be_shared(self.env_spaces.observation)
        # SB3 shapes its buffers after the envs that it is shown. It steps those in `self.envs`.
        show = gym.Wrapper if self._shares_observations else _ObservedAsObject
        super().__init__([partial(show, env) for env in envs])
        self.envs = envs

    def describe(self) -> tuple[EnvSpaces, dict[str, Any]]:
        """Return the spaces and the metadata of one env."""
        return self.env_spaces, self.metadata

    def use_arrays(self, arrays: StepArrays) -> None:
        self._arrays = arrays

    def reset_share(self, seeds: Sequence[int | None], options: Sequence[ResetOptions]) -> Extras:
        self._seeds = list(seeds)
        self._options = list(options)
        unshared_observations = self._share(self.reset())
        return Extras({}, dict(enumerate(self.reset_infos, self.rows.start)), unshared_observations)

    def step_share(self, actions: np.ndarray) -> Extras | None:
        """Take a step with the `actions` of these envs. Return None if the shared arrays say it all."""
        observations, rewards, dones, all_infos = self.step(actions)
        self._arrays.rewards[self.rows] = rewards
        self._arrays.dones[self.rows] = dones
        unshared_observations = self._share(observations)

        # Every info has "TimeLimit.truncated". At the end of an episode it has the last observation too.
        first = self.rows.start
        infos = {index: info for index, info in enumerate(all_infos, first) if len(info) > 1}
        if not infos and not unshared_observations:
            return None
        reset_infos = {first + index: self.reset_infos[index] for index in dones.nonzero()[0].tolist()}
        return Extras(infos, reset_infos, unshared_observations)

    def _share(self, observations: VecEnvObs) -> list[object]:
        """Write observations into the shared arrays, or else return them."""
        if not self._shares_observations:
            return list(observations)
        self._arrays.write_observations(self.rows, observations)
        return []


class _ObservedAsObject(gym.Wrapper):
    """Makes SB3 keep observations in an array of objects, which holds anything."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = gym.Space(shape=(), dtype=object)
