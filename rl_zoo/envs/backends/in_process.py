"""This backend steps its envs one after another in this process, as SB3's `DummyVecEnv` does, with less copying."""

from copy import deepcopy

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

_IMMUTABLE_TYPES = frozenset([bool, int, float, str, type(None), np.bool_, np.int32, np.int64, np.float32, np.float64])


class LeanVecEnv(DummyVecEnv):
    """Steps as `DummyVecEnv` does, which spends much of a step on deep copies of plain numbers.

    Unlike that, it copies an episode's last observation before the reset, which may overwrite the env's arrays.
    """

    def step_wait(self) -> VecEnvStepReturn:
        # SB3 has a buffer for each key of a Dict or Tuple space, and one under the key None for any other space.
        observations = self.buf_obs.get(None)  # type: ignore[call-overload]  # (n_envs, *observation_shape)
        rewards = self.buf_rews  # (n_envs,)
        dones = self.buf_dones  # (n_envs,)
        infos = []
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = env.step(self.actions[index])
            done = terminated or truncated
            rewards[index] = reward
            dones[index] = done
            # An env may go on changing what it has returned, so whatever can change is copied.
            info = {key: value if type(value) in _IMMUTABLE_TYPES else deepcopy(value) for key, value in info.items()}
            info["TimeLimit.truncated"] = truncated and not terminated
            if done:
                info["terminal_observation"] = deepcopy(observation)
                observation, self.reset_infos[index] = env.reset()
            if observations is None:
                self._save_obs(index, observation)
            else:
                observations[index] = observation
            infos.append(info)
        self.buf_infos = infos
        batch = self._obs_from_buf() if observations is None else observations.copy()
        return batch, rewards.copy(), dones.copy(), infos
