"""Does in torch what the vector wrappers around an agent's env do to its observations."""

from typing import Any, TypeAlias

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize, VecTransposeImage
from torch import Tensor

from rl_zoo.workflows.exporting.naming import OBSERVATION, by_name

Parts: TypeAlias = dict[str, Tensor]
"""A batch of observations, with an item for each key of a Dict, or with one item for any other space."""


class Preprocessing:
    """The outermost wrappers of `env` that a graph can stand in for: `VecNormalize`, a frame stack and a transposition.

    `source` is the env inside them, which may have wrappers of the user's. A graph has no memory, so it is given the
    frames of `source` already stacked.
    """

    def __init__(self, env: VecEnv) -> None:
        self.layers: list[VecEnvWrapper] = []  # From the inside out.
        self.stack: VecFrameStack | None = None
        while isinstance(env, VecNormalize | VecTransposeImage) or (isinstance(env, VecFrameStack) and not self.stack):
            if isinstance(env, VecFrameStack):
                self.stack = env
            self.layers.insert(0, env)
            env = env.venv
        self.source = env

    @property
    def n_stack(self) -> int:
        return self.stack.stacked_obs.n_stack if self.stack else 1

    @property
    def stack_axes(self) -> dict[str, int]:
        """For each part, the axis of one observation along which its frames are joined: 0 or -1."""
        if self.stack is None:
            return {}
        stacker = self.stack.stacked_obs
        stackers = by_name(OBSERVATION, getattr(stacker, "sub_stacked_observations", stacker))
        return {name: 0 if part.channels_first else -1 for name, part in stackers.items()}

    @property
    def stacks_normalised_frames(self) -> bool:
        """If so, the blank frames before an episode's first are zero after normalisation, and not before it."""
        inner_layers = self.layers[: self.layers.index(self.stack)] if self.stack else []
        return self.n_stack > 1 and any(isinstance(layer, VecNormalize) and layer.norm_obs for layer in inner_layers)

    @property
    def input_spaces(self) -> dict[str, spaces.Space]:
        """The space of each part that the graph takes."""
        parts = by_name(OBSERVATION, self.source.observation_space)
        for name, axis in self.stack_axes.items():
            low = np.concatenate([parts[name].low] * self.n_stack, axis)
            high = np.concatenate([parts[name].high] * self.n_stack, axis)
            parts[name] = spaces.Box(low, high, dtype=parts[name].dtype)
        return parts

    def __call__(self, parts: Parts, n_frames: Tensor | None) -> Parts:
        """Return what the policy sees. `n_frames`, (batch,), is how many of each stack's frames are not blank."""
        frames = self._split(parts)  # Oldest first.
        are_real = self._which_are_real(frames, n_frames) if self.stacks_normalised_frames else None
        for layer in self.layers:
            if isinstance(layer, VecNormalize):
                frames = [_normalize(frame, layer) for frame in frames]
            elif isinstance(layer, VecTransposeImage):
                frames = [_channels_first(frame, layer) for frame in frames]
            else:
                if are_real:
                    frames = [_blank_unless(is_real, frame) for is_real, frame in zip(are_real, frames, strict=True)]
                frames = [self._join(frames)]
        return frames[0]

    def _split(self, parts: Parts) -> list[Parts]:
        if self.stack is None:
            return [parts]
        chunks = {name: parts[name].chunk(self.n_stack, _in_batch(axis)) for name, axis in self.stack_axes.items()}
        return [{name: chunks[name][index] for name in parts} for index in range(self.n_stack)]

    def _join(self, frames: list[Parts]) -> Parts:
        return {
            name: torch.cat([frame[name] for frame in frames], _in_batch(axis))
            for name, axis in self.stack_axes.items()
        }

    def _which_are_real(self, frames: list[Parts], n_frames: Tensor | None) -> list[Tensor]:
        """For each frame, (batch,) bools. Without `n_frames`, the frames of zeros that lead a stack are blank."""
        if n_frames is not None:
            return [n_frames >= self.n_stack - index for index in range(self.n_stack)]
        are_real = []
        total_so_far: Any = 0
        for frame in frames:
            total_so_far = total_so_far + sum(part.float().abs().flatten(1).sum(1) for part in frame.values())
            are_real.append(total_so_far > 0)
        return [*are_real[:-1], torch.ones_like(are_real[-1])]  # The newest frame is never blank.


def _in_batch(axis: int) -> int:
    return 1 if axis == 0 else -1


def _blank_unless(is_real: Tensor, frame: Parts) -> Parts:
    return {name: part.float() * is_real.reshape(-1, *[1] * (part.ndim - 1)) for name, part in frame.items()}


def _normalize(parts: Parts, normalizer: VecNormalize) -> Parts:
    if not normalizer.norm_obs:
        return parts
    trackers = by_name(OBSERVATION, normalizer.obs_rms)
    return parts | {name: _standardize(parts[name], tracker, normalizer) for name, tracker in trackers.items()}


def _standardize(values: Tensor, tracker: RunningMeanStd, normalizer: VecNormalize) -> Tensor:
    """clip((x - mean) / sqrt(var + epsilon)). It uses doubles only for doubles, since many runtimes have none."""
    dtype: type[np.floating] = np.float64 if values.dtype == torch.float64 else np.float32
    # Rounding a large mean to a float can shift it by many standard deviations, so the rest is subtracted apart.
    rounded_mean = tracker.mean.astype(dtype)
    rest_of_mean = torch.tensor((tracker.mean - rounded_mean).astype(dtype))
    std = torch.tensor(np.sqrt(tracker.var + normalizer.epsilon).astype(dtype))
    deviations = values.to(std.dtype) - torch.tensor(rounded_mean) - rest_of_mean
    return (deviations / std).float().clamp(-normalizer.clip_obs, normalizer.clip_obs)


def _channels_first(parts: Parts, transposer: VecTransposeImage) -> Parts:
    if transposer.skip:
        return parts
    is_dict = isinstance(transposer.observation_space, spaces.Dict)
    images = [f"{OBSERVATION}.{key}" for key in transposer.image_space_keys] if is_dict else [OBSERVATION]
    return parts | {name: parts[name].permute(0, 3, 1, 2) for name in images}
