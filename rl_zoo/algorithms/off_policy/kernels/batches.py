"""Draws the batches for a run of gradient steps from the replay buffer, into arrays that the kernels read."""

from typing import NamedTuple

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import get_action_dim

from rl_zoo.algorithms.off_policy.update import Batch
from rl_zoo.compute.flat_features import FeatureFunction, are_features_already
from rl_zoo.compute.kernels.compiling import kernel, kernel_part

# A longer run of gradient steps is cut into several calls of the kernel.
_MAX_STEPS = 128
_MAX_FLOATS = 2**20


class Batches(NamedTuple):
    """The fields of `Batch` for each step, all float32, with features in place of observations."""

    features: np.ndarray  # (steps, batch, features)
    actions: np.ndarray  # (steps, batch, action size)
    rewards: np.ndarray  # (steps, batch)
    next_features: np.ndarray  # (steps, batch, features)
    discounts: np.ndarray  # (steps, batch)
    part_bounds: np.ndarray  # (parts + 1,): where each thread's part of a batch begins


class BatchPart(NamedTuple):
    """One part of one step's batch. The arrays are views of those in `Batches`, with a row for each sample."""

    features: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_features: np.ndarray
    discounts: np.ndarray
    start: int  # The number of its first sample in the whole batch.
    size: int
    sample_weight: float  # 1 / the size of the whole batch, since each loss is a mean over that


@kernel_part
def batch_part(batches: Batches, step: int, part: int) -> BatchPart:
    start = batches.part_bounds[part]
    stop = batches.part_bounds[part + 1]
    return BatchPart(
        batches.features[step, start:stop],
        batches.actions[step, start:stop],
        batches.rewards[step, start:stop],
        batches.next_features[step, start:stop],
        batches.discounts[step, start:stop],
        start,
        stop - start,
        1 / batches.rewards.shape[1],
    )


class Sampler:
    """Fills `batches` with what the buffer's own `sample` would give, from the same random numbers."""

    def __init__(
        self, model: OffPolicyAlgorithm, features_of: FeatureFunction, n_features: int, part_bounds: np.ndarray
    ) -> None:
        self._model = model
        self._features_of = features_of
        self._batch_size = int(part_bounds[-1])
        space = model.observation_space
        self._stores_features = are_features_already(space) and space.dtype in (np.float32, np.float64)
        self.max_steps = min(max(_MAX_FLOATS // (self._batch_size * n_features), 1), _MAX_STEPS)

        def room(*shape: int) -> np.ndarray:
            return np.zeros((self.max_steps, self._batch_size, *shape), np.float32)

        self.batches = Batches(
            features=room(n_features),
            actions=room(get_action_dim(model.action_space)),
            rewards=room(),
            next_features=room(n_features),
            discounts=room(),
            part_bounds=part_bounds,
        )

    def fill(self, n_steps: int) -> None:
        model = self._model
        buffer = model.replay_buffer
        assert buffer is not None
        is_plain = type(buffer) is ReplayBuffer and not buffer.optimize_memory_usage and "sample" not in vars(buffer)
        if is_plain and self._stores_features and model.get_vec_normalize_env() is None:
            self._gather(buffer, n_steps)
        else:
            for step in range(n_steps):
                self._ask_buffer(buffer, step)

    def _gather(self, buffer: ReplayBuffer, n_steps: int) -> None:
        """Read the buffer's arrays directly, which takes a tenth of the time of its `sample`."""
        if buffer.n_envs == 1:
            rows = np.random.randint(buffer.size(), size=(n_steps, self._batch_size))
        else:
            rows = np.empty((n_steps, self._batch_size), np.int64)
            for step in range(n_steps):
                rows[step] = buffer.n_envs * np.random.randint(buffer.size(), size=self._batch_size)
                rows[step] += np.random.randint(buffer.n_envs, size=self._batch_size)
        columns = (buffer.observations, buffer.actions, buffer.rewards, buffer.next_observations)
        _copy_rows(self.batches, rows, *columns, buffer.dones, buffer.timeouts, float(self._model.gamma))

    def _ask_buffer(self, buffer: ReplayBuffer, step: int) -> None:
        model = self._model
        batch = Batch.of(buffer.sample(self._batch_size, env=model.get_vec_normalize_env()), model.gamma)
        self.batches.features[step] = self._features_of(batch.observations)
        self.batches.actions[step] = batch.actions.numpy()
        self.batches.rewards[step] = batch.rewards.numpy().ravel()
        self.batches.next_features[step] = self._features_of(batch.next_observations)
        self.batches.discounts[step] = batch.discounts.numpy().ravel()


@kernel
def _copy_rows(
    batches: Batches,
    rows: np.ndarray,
    observations: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    next_observations: np.ndarray,
    dones: np.ndarray,
    timeouts: np.ndarray,
    gamma: float,
) -> None:
    """`rows` is (steps, batch), with row = position * n_envs + env. The buffer's arrays are (positions, envs, ...)."""
    n_features = batches.features.shape[2]
    action_size = batches.actions.shape[2]
    for step in range(len(rows)):
        for sample in range(rows.shape[1]):
            row = rows[step, sample]
            for i in range(n_features):
                batches.features[step, sample, i] = observations.flat[row * n_features + i]
                batches.next_features[step, sample, i] = next_observations.flat[row * n_features + i]
            for i in range(action_size):
                batches.actions[step, sample, i] = actions.flat[row * action_size + i]
            batches.rewards[step, sample] = rewards.flat[row]
            # An episode that only met its time limit would have gone on, so its last state keeps its value.
            is_terminal = dones.flat[row] * (1 - timeouts.flat[row])
            batches.discounts[step, sample] = (1 - is_terminal) * gamma
