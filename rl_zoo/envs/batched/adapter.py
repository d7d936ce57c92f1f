"""Shows a Gymnasium `VectorEnv` as an SB3 `VecEnv`, whichever way it resets.

With *same-step* autoreset, the step that ends an episode returns the first observation of the next, as in SB3. With
autoreset *disabled*, the adapter resets the ended envs at once, which comes to the same. With *next-step* autoreset,
that step returns the episode's last observation, and a *reset step* follows, which ignores its action and returns the
first observation of the next episode. A reset step is no transition. `BatchInfos.reset_steps` marks it.
"""

import math
import time
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
from torch import Tensor

from rl_zoo.compute.arrays import Array, Batch, copy_of, like, parts_of, to_numpy, where_batches, where_rows
from rl_zoo.compute.batches import map_batch
from rl_zoo.console import warn
from rl_zoo.envs.action_masks import MASK_METHOD
from rl_zoo.envs.backends.reporting import BatchReporter, ReportingBackend
from rl_zoo.envs.batched.episode_log import EpisodeLog
from rl_zoo.envs.batched.infos import FINAL_OBSERVATION_KEYS, BatchInfos
from rl_zoo.envs.batched.interface import autoreset_mode_of, check_spaces, name_of
from rl_zoo.envs.batched.masks import BatchedMasks
from rl_zoo.errors import TrainingError

# A collector asks for a report after each rollout. This bounds the memory if nobody asks.
_MAX_UNREPORTED_STEPS = 4096


class BatchedVecEnv(ReportingBackend):
    """Its `step` gives `BatchInfos`, and tensors if the env does. Only our own collector and wrappers expect those.

    With `on_host`, it gives NumPy arrays whatever the env does, and reports each episode as it ends. An episode of
    `max_steps` steps counts as cut off, though the env plays on.
    """

    episode_log: EpisodeLog

    def __init__(self, env: VectorEnv, on_host: bool = False, max_steps: float = math.inf) -> None:
        check_spaces(env)
        self.vector_env = env
        self.autoreset_mode = autoreset_mode_of(env)
        # That of the env's tensors, or None for NumPy arrays. It is known from the first reset.
        self.tensor_device: torch.device | None = None
        self.episode_log = EpisodeLog()
        self.reporter = BatchReporter(env.num_envs, role="training")
        self.masks = BatchedMasks(env)
        self.closes_env = True
        self._on_host = on_host
        self._max_steps = max_steps
        self._start_time = time.time()
        self._has_warned = False
        # These two stay on the device until the next report. The first is NaN once the env has returned a bad number.
        self._zero_if_finite: Array = 0.0
        self._lacked_final_observation: Array = False
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    @property
    def has_reset_steps(self) -> bool:
        return self.autoreset_mode is AutoresetMode.NEXT_STEP

    def reset(self) -> VecEnvObs:
        observations, env_info = self.vector_env.reset(seed=self._seeds[0], options=self._options[0] or None)
        self.masks.note(env_info)
        self.episode_log.start_episodes()
        self._reset_seeds()
        self._reset_options()
        self.note_device(observations)
        self._observations = self._take_observations(observations)
        self._check_finite(self._observations, "an observation")

        # These are all (n_envs,).
        any_part = parts_of(self._observations)[0]
        self._scores = like(any_part, np.zeros(self.num_envs))
        self._lengths = like(any_part, np.zeros(self.num_envs, np.int64))
        self._has_just_ended = like(any_part, np.zeros(self.num_envs, bool))
        return self._observations

    def note_device(self, observations: Batch) -> None:
        """Learn from the env's observations in which form it takes its actions."""
        any_part = parts_of(observations)[0]
        self.tensor_device = any_part.device if isinstance(any_part, Tensor) else None

    def to_env(self, array: Array) -> Array:
        """`array` in the form that the env takes."""
        if self.tensor_device is None:
            return to_numpy(array)
        return torch.as_tensor(array, device=self.tensor_device)

    def step_async(self, actions: Array) -> None:
        self._actions = self.to_env(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, env_info = self.vector_env.step(self._actions)
        self.masks.note(env_info)
        self.reporter.steps_seen += self.reporter.total_envs
        observations = self._take_observations(observations)
        rewards = self._take_column(rewards, "float32")
        terminated = self._take_column(terminated, "bool")
        dones = terminated | self._take_column(truncated, "bool")

        reset_steps = None
        final_observations = None
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            reset_steps = self._has_just_ended
            # Not every env clears these on a reset step.
            rewards = where_rows(reset_steps, 0, rewards)
            dones = dones & ~reset_steps
            self._has_just_ended = dones
        elif self.autoreset_mode is AutoresetMode.SAME_STEP:
            final_observations = self._final_observations(env_info, observations, dones, dones & ~terminated)
        elif dones.any():  # This waits for a GPU, but a reset of no env might cost more.
            final_observations = observations
            first_observations, reset_info = self.vector_env.reset(options={"reset_mask": self.to_env(dones)})
            self.masks.note_partial_reset(reset_info, dones)
            observations = where_batches(dones, self._take_observations(first_observations), observations)
        self._observations = observations
        self._check_finite(observations, "an observation")
        self._check_finite(final_observations, "an observation")
        self._check_finite(rewards, "a reward")

        scores = self._scores + rewards
        lengths = self._lengths + (1 if reset_steps is None else ~reset_steps)
        if self._max_steps < math.inf:
            dones = dones | (lengths >= self._max_steps)
        self._scores = where_rows(dones, 0, scores)
        self._lengths = where_rows(dones, 0, lengths)

        infos = BatchInfos(
            env_info=env_info,
            dones=dones,
            truncated=dones & ~terminated,
            reset_steps=reset_steps,
            final_observations=final_observations,
            scores=scores,
            lengths=lengths,
            seconds=time.time() - self._start_time,
            observations=observations,
        )
        self.episode_log.note(infos, self.reporter.steps_seen)
        if self._on_host or len(self.episode_log) >= _MAX_UNREPORTED_STEPS:
            self.report()
        return observations, rewards, dones, infos  # type: ignore[return-value]  # It reads as a list of dicts.

    def report(self) -> None:
        """Do all that has to wait for the env's device: check its numbers, and pass its episodes on."""
        name = name_of(self.vector_env)
        if math.isnan(self._zero_if_finite):
            raise TrainingError(f"{name} returned NaN or infinity by step {self.reporter.steps_seen}")
        if not self._has_warned and self._lacked_final_observation:
            self._has_warned = True
            warn(f'{name} gives no info["final_obs"], so the observation before stands in for it at a time limit')
        self.episode_log.flush()

    def _take_observations(self, observations: Batch) -> Batch:
        """A copy, since an env may go on writing to what it has returned."""
        if isinstance(self.observation_space, spaces.Dict):
            observations = {key: observations[key] for key in self.observation_space}
        if self._on_host:
            observations = map_batch(to_numpy, observations)
        return map_batch(copy_of, observations)

    def _take_column(self, values: Array, dtype: str) -> Array:
        return copy_of(like(self._scores, values), dtype)

    def _final_observations(
        self, env_info: Mapping[str, Any], observations: Batch, dones: Array, truncated: Array
    ) -> Batch | None:
        """With same-step autoreset: `observations`, with the rows of ended episodes replaced by their last ones."""
        if isinstance(dones, np.ndarray) and not dones.any():
            return None
        given = next((env_info[key] for key in FINAL_OBSERVATION_KEYS if key in env_info), None)
        if given is None:
            self._lacked_final_observation = truncated.any() | self._lacked_final_observation
            return where_batches(dones, self._observations, observations)
        if isinstance(given, np.ndarray) and given.dtype == object:
            return _with_rows(observations, dones, given)
        # The other rows may hold anything.
        return where_batches(dones, self._take_observations(given), observations)

    def _check_finite(self, batch: Batch | None, description: str) -> None:
        self.reporter.check_finite(batch, description)
        for part in parts_of(batch):
            if isinstance(part, Tensor) and part.is_floating_point():
                self._zero_if_finite = self._zero_if_finite + (part * 0).sum()

    def get_images(self) -> list[np.ndarray | None]:
        frames = self.vector_env.render()
        if frames is None:
            return [None] * self.num_envs
        return [to_numpy(frame) for frame in frames]

    def close(self) -> None:
        if self.closes_env:
            self.vector_env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """All envs have the batched env's own attribute."""
        if attr_name == "running_score":  # On other backends, each env's `EpisodeReporter` answers this.
            return to_numpy(self._scores)[list(self._get_indices(indices))].tolist()
        if attr_name == MASK_METHOD:  # Whether the env has masks shows only when they are read.
            return [self.masks.read] * len(list(self._get_indices(indices)))
        return [getattr(self._owner_of(attr_name), attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        self._check_is_for_all(attr_name, indices)
        setattr(self._owner_of(attr_name), attr_name, value)

    def env_method(self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object) -> Any:
        """The batched env's method is called once, and all envs have its result. Of masks, each has its own row."""
        if method_name == MASK_METHOD:
            masks = self.masks.read(ignores_action=self._has_just_ended)
            return masks if indices is None else masks[list(self._get_indices(indices))]
        self._check_is_for_all(method_name, indices)
        return [getattr(self._owner_of(method_name), method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        # SB3 asks this to learn whether `info["episode"]` holds the true scores. It does.
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _owner_of(self, name: str) -> VectorEnv:
        """The outermost layer that has the attribute `name`."""
        layer = self.vector_env
        while not hasattr(layer, name):
            if not isinstance(layer, gym.vector.VectorWrapper):
                raise AttributeError(f"the batched env has no {name}, and no single envs to reach it on")
            layer = layer.env
        return layer

    def _check_is_for_all(self, name: str, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) < self.num_envs:
            raise ValueError(f"a batched env has one {name} for all its envs; leave out `indices`")


class PlainBatchedVecEnv(BatchedVecEnv):
    """For an env without reset steps: a `VecEnv` like any other, on which all of SB3's algorithms and wrappers work."""

    def __init__(self, env: VectorEnv, max_steps: float = math.inf) -> None:
        super().__init__(env, on_host=True, max_steps=max_steps)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = super().step_wait()
        return observations, rewards, dones, list(infos)


def array_backend_of(env: VecEnv) -> BatchedVecEnv | None:
    """The backend of `env`, if its steps give `BatchInfos`."""
    backend = env.unwrapped
    if isinstance(backend, BatchedVecEnv) and not isinstance(backend, PlainBatchedVecEnv):
        return backend
    return None


def _with_rows(batch: Batch, mask: Array, rows: np.ndarray) -> Batch:
    """A copy of `batch` with `rows[mask]` put in. Gymnasium's own vector envs give one object for each ended env."""
    indices = np.flatnonzero(to_numpy(mask))
    result = map_batch(copy_of, batch)
    if isinstance(result, dict):
        for key, part in result.items():
            part[indices] = _stacked_like(part, [row[key] for row in rows[indices]])
    else:
        result[indices] = _stacked_like(result, list(rows[indices]))
    return result


def _stacked_like(model: Array, rows: list[Array]) -> Array:
    stacked = np.array([to_numpy(row) for row in rows]).reshape(len(rows), *model.shape[1:])
    return like(model, stacked).to(model.dtype) if isinstance(model, Tensor) else stacked
