"""SB3's in-process vector env and frame stack, with the same results and less copying."""

from copy import deepcopy
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack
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


class LeanFrameStack(VecFrameStack):
    """For frames stacked on their last axis, one shift of the whole memory replaces a copy per pixel."""

    def step_wait(self) -> Any:
        stacker = self.stacked_obs
        if not hasattr(stacker, "stacked_obs") or stacker.channels_first:
            return super().step_wait()
        frames: Any
        frames, rewards, dones, infos = self.venv.step_wait()
        depth, stack = frames.shape[-1], np.empty(stacker.stacked_obs.shape, stacker.stacked_obs.dtype)
        stack.reshape(-1)[:-depth] = stacker.stacked_obs.reshape(-1)[depth:]
        for index in dones.nonzero()[0].tolist():
            if (last := infos[index].get("terminal_observation")) is not None:
                infos[index]["terminal_observation"] = np.concatenate([stack[index, ..., :-depth], last], axis=-1)
            stack[index] = 0
        stack[..., -depth:] = frames
        stacker.stacked_obs = stack
        return stack, rewards, dones, infos
