"""SB3's in-process vector env, with the same results and less copying."""

from copy import deepcopy

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

_IMMUTABLE = frozenset([bool, int, float, str, type(None), np.bool_, np.int32, np.int64, np.float32, np.float64])


class LeanVecEnv(DummyVecEnv):
    def step_wait(self) -> VecEnvStepReturn:
        buffer = self.buf_obs.get(None)  # type: ignore[call-overload]
        if buffer is None:  # A Dict or Tuple space.
            return super().step_wait()
        rewards, dones, infos = self.buf_rews, self.buf_dones, []
        for index, env in enumerate(self.envs):
            observation, rewards[index], terminated, truncated, info = env.step(self.actions[index])
            # An env may go on changing what it has returned.
            info = {key: value if type(value) in _IMMUTABLE else deepcopy(value) for key, value in info.items()}
            info["TimeLimit.truncated"] = truncated and not terminated
            dones[index] = done = terminated or truncated
            if done:
                info["terminal_observation"] = deepcopy(observation)
                observation, self.reset_infos[index] = env.reset()
            buffer[index] = observation
            infos.append(info)
        self.buf_infos = infos
        return buffer.copy(), rewards.copy(), dones.copy(), infos
