"""SB3's normalisation, frame stack and transposition, for a `BatchedVecEnv`.

They give SB3's numbers. But they work on whole batches, leave tensors on their device, and know of reset steps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import (
    StackedObservations,
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
    VecTransposeImage,
)
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rl_zoo.compute.arrays import Array, Batch, concatenate, copy_of, like, parts_of, where_rows, zeros_like
from rl_zoo.envs.batched.infos import BatchInfos


class BatchedNormalize(VecNormalize):
    """Its statistics take in just the samples that SB3's would. They become tensors if the env gives tensors."""

    def reset(self) -> Batch:
        observations: Batch = self.venv.reset()
        self.old_obs = observations
        self.returns = like(parts_of(observations)[0], np.zeros(self.num_envs))
        self._update_observation_moments(observations, counted=self.returns == 0)
        return self.normalize_obs(observations)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = _step(self.venv)
        self.old_obs = observations
        self.old_reward = rewards
        all_envs = ~zeros_like(dones)
        has_reset_steps = infos.reset_steps is not None

        # An episode's last observation is never acted on, and SB3 does not count it.
        self._update_observation_moments(observations, counted=~dones if has_reset_steps else all_envs)
        if self.training:
            self.returns = self.returns * self.gamma + rewards
            _update_moments(self.ret_rms, self.returns, counted=~infos.starts if has_reset_steps else all_envs)
        self.returns = where_rows(dones, 0, self.returns)
        return _changed(self.normalize_obs, self.normalize_reward(rewards), infos)

    def normalize_obs(self, obs: Batch) -> Batch:
        if not self.norm_obs:
            return obs
        if isinstance(self.obs_rms, dict):
            return obs | {key: self._normalize_part(obs[key], moments) for key, moments in self.obs_rms.items()}
        return self._normalize_part(obs, self.obs_rms)

    def normalize_reward(self, reward: Array) -> Array:
        if not self.norm_reward:
            return reward
        scaled = copy_of(reward, "float64") / (like(reward, self.ret_rms.var) + self.epsilon) ** 0.5
        return copy_of(scaled.clip(-self.clip_reward, self.clip_reward), "float32")

    def get_original_reward(self) -> Array:
        return copy_of(self.old_reward)

    def _normalize_part(self, part: Array, moments: RunningMeanStd) -> Array:
        normalized = (part - like(part, moments.mean)) / (like(part, moments.var) + self.epsilon) ** 0.5
        return copy_of(normalized.clip(-self.clip_obs, self.clip_obs), "float32")

    def _update_observation_moments(self, observations: Batch, counted: Array) -> None:
        if not (self.training and self.norm_obs):
            return
        if isinstance(self.obs_rms, dict):
            for key, moments in self.obs_rms.items():
                _update_moments(moments, observations[key], counted)
        else:
            _update_moments(self.obs_rms, observations, counted)


def _update_moments(moments: RunningMeanStd, batch: Array, counted: Array) -> None:
    """Add the rows of `batch` where `counted` is true. They are weighted, since picking them would wait for a GPU."""
    samples = copy_of(batch, "float64").reshape(len(batch), -1)
    weights = copy_of(counted, "float64")
    shape = tuple(batch.shape[1:])
    mean = like(samples, moments.mean).reshape(-1)
    variance = like(samples, moments.var).reshape(-1)

    # With deviations d from the old mean, and n the new count:
    #   mean <- mean + sum(d) / n
    #   var  <- (old count * var + sum(d^2)) / n - (sum(d) / n)^2
    count = weights.sum() + moments.count
    deviations = samples - mean
    shift = weights @ deviations / count
    moments.mean = (mean + shift).reshape(shape)
    moments.var = ((variance * moments.count + weights @ deviations**2) / count - shift**2).reshape(shape)
    moments.count = count


class BatchedFrameStack(VecEnvWrapper):
    """Stacks the last `n_stack` observations as `VecFrameStack` does, with zeros for those before the episode."""

    def __init__(self, venv: VecEnv, n_stack: int) -> None:
        space = venv.observation_space
        assert isinstance(space, spaces.Box | spaces.Dict), "frame_stack needs Box or Dict observations"
        super().__init__(venv, StackedObservations(1, n_stack, space).stacked_observation_space)
        self._n_stack = n_stack
        # For each key, or under None for a Box, the batch's axis along which frames are stacked.
        parts: dict[Any, Any] = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
        self._axes = {key: StackedObservations.compute_stacking(n_stack, part)[1] for key, part in parts.items()}
        self._stacks: dict[str | None, Array] = {}

    def reset(self) -> Batch:
        for key, frames in _by_key(self.venv.reset()).items():
            blank_frames = [zeros_like(frames)] * (self._n_stack - 1)
            self._stacks[key] = concatenate([*blank_frames, frames], self._axes[key])
        return _as_batch(self._stacks)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = _step(self.venv)
        final_stacks = {}
        for key, frames in _by_key(observations).items():
            axis = self._axes[key]
            frame_size = frames.shape[axis]
            stacks = self._stacks[key]
            earlier_frames = stacks[:, frame_size:] if axis == 1 else stacks[..., frame_size:]
            if infos.final_observations is not None:
                final_stacks[key] = concatenate([earlier_frames, _by_key(infos.final_observations)[key]], axis)
            self._stacks[key] = concatenate([where_rows(infos.starts, 0, earlier_frames), frames], axis)

        infos.observations = _as_batch(self._stacks)
        if final_stacks:
            infos.final_observations = _as_batch(final_stacks)
        return infos.observations, rewards, dones, infos  # type: ignore[return-value]


class BatchedTransposeImage(VecTransposeImage):
    """Puts the channels of images first."""

    def reset(self) -> Batch:
        return self.transpose_observations(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        _, rewards, _, infos = _step(self.venv)
        return _changed(self.transpose_observations, rewards, infos)

    def transpose_observations(self, observations: Batch) -> Batch:
        if isinstance(observations, dict):
            return observations | {key: _channels_first(observations[key]) for key in self.image_space_keys}
        return _channels_first(observations)


def with_channels_first(env: VecEnv) -> VecEnv:
    """`env`, transposed wherever SB3's models would transpose it."""
    needs_transposing = BaseAlgorithm._wrap_env(env) is not env
    return BatchedTransposeImage(env) if needs_transposing else env


def _channels_first(images: Array) -> Array:
    return images.swapaxes(-1, -2).swapaxes(-2, -3)


def _step(env: VecEnv) -> tuple[Batch, Array, Array, BatchInfos]:
    observations, rewards, dones, infos = env.step_wait()
    assert isinstance(infos, BatchInfos)
    return observations, rewards, dones, infos


def _changed(change: Callable[[Batch], Batch], rewards: Array, infos: BatchInfos) -> VecEnvStepReturn:
    """A step's result, with `change` applied to its observations and to the last ones of its episodes."""
    infos.observations = change(infos.observations)
    if infos.final_observations is not None:
        infos.final_observations = change(infos.final_observations)
    return infos.observations, rewards, infos.dones, infos  # type: ignore[return-value]


def _by_key(batch: Batch) -> dict[Any, Array]:
    return batch if isinstance(batch, dict) else {None: batch}


def _as_batch(parts: dict[Any, Array]) -> Batch:
    return parts[None] if None in parts else dict(parts)
