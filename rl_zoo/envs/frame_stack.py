"""SB3's frame stack, with the same results and less copying."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecFrameStack


class VecLeanFrameStack(VecFrameStack):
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
