"""This frame stack gives the same results as SB3's, with less copying."""

import numpy as np
from stable_baselines3.common.vec_env import VecFrameStack

from rl_zoo.envs.gym_types import Info


class VecLeanFrameStack(VecFrameStack):
    """Stacks frames on their last axis by one shift of the whole memory. SB3's `np.roll` copies pixel by pixel."""

    def step_wait(self) -> tuple[np.ndarray | dict[str, np.ndarray], np.ndarray, np.ndarray, list[Info]]:
        stacker = self.stacked_obs
        is_dict_space = not hasattr(stacker, "stacked_obs")
        if is_dict_space or stacker.channels_first:
            return super().step_wait()

        frames, rewards, dones, infos = self.venv.step_wait()
        assert isinstance(frames, np.ndarray)  # (n_envs, ..., channels)
        channels = frames.shape[-1]
        old_stacks = stacker.stacked_obs  # (n_envs, ..., n_stack * channels), oldest frame first
        stacks = np.empty(old_stacks.shape, old_stacks.dtype)
        # Shifting the flat memory by one frame's channels drops the oldest frame of every pixel. What spills in from
        # the next pixel lands where the new frame goes, and is overwritten below.
        stacks.reshape(-1)[:-channels] = old_stacks.reshape(-1)[channels:]

        for index in dones.nonzero()[0].tolist():
            last_frame = infos[index].get("terminal_observation")
            if last_frame is not None:
                earlier_frames = stacks[index, ..., :-channels]
                infos[index]["terminal_observation"] = np.concatenate([earlier_frames, last_frame], axis=-1)
            stacks[index] = 0

        stacks[..., -channels:] = frames
        stacker.stacked_obs = stacks
        return stacks, rewards, dones, infos
