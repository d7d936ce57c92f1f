"""Draws batches for a GPU, on which it keeps a copy of the replay buffer's observations where they fit.

SB3's buffer stays the truth, and its own `sample` draws every batch. That method is shown row numbers in place of the
observations, so the batch names the rows to gather on the device. Actions, rewards and ends, which are a few numbers
for each sample, come from the host as they are now. So random numbers, n-step returns and time limits are SB3's.
"""

import math
import sys
import warnings
from contextlib import suppress

import numpy as np
import torch
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from torch import Tensor

from rl_zoo.algorithms.off_policy.update import Batch
from rl_zoo.compute.batches import to_device

# The rest is for the graphs, and for other runs on the same GPU.
_SHARE_OF_FREE_MEMORY = 0.5
_BYTES_UPLOADED_AT_ONCE = 2**24
_HOST = torch.device("cpu")


class DeviceSampler:
    """Gives the batches that the model's buffer would, from the same random numbers."""

    def __init__(self, model: OffPolicyAlgorithm) -> None:
        self._model = model
        self._mirror = _mirror_if_it_fits(model) if _samples_stored_rows(model) else None

    def catch_up(self) -> None:
        """Call this before each update, for the transitions that were added since the last."""
        if self._mirror and not (_samples_stored_rows(self._model) and self._mirror.catch_up()):
            self._mirror = None
            warnings.warn("sampling on the host from here, because other code changed the replay buffer", stacklevel=2)

    def sample(self, batch_size: int) -> Batch:
        if self._mirror:
            return self._mirror.sample(batch_size)
        model = self._model
        assert model.replay_buffer is not None
        return Batch.of(model.replay_buffer.sample(batch_size, env=model.get_vec_normalize_env()), model.gamma)


class _Mirror:
    """The observations of the model's buffer on its device, as (positions, columns, envs, *observation shape)."""

    def __init__(self, model: OffPolicyAlgorithm) -> None:
        assert model.replay_buffer is not None
        self._model = model
        self._buffer = model.replay_buffer
        self._columns = _observation_columns(self._buffer)
        first = torch.from_numpy(self._read(0, 1))
        self._copy = torch.zeros((self._buffer.buffer_size, *first.shape[1:]), dtype=first.dtype, device=model.device)
        self._rows = self._copy.flatten(0, 2)
        self._positions_at_once = max(_BYTES_UPLOADED_AT_ONCE // first.nbytes, 1)

        row_numbers = np.arange(len(self._rows)).reshape(*self._copy.shape[:3], 1)
        self._stand_ins = {name: row_numbers[:, column] for column, name in enumerate(self._columns)}
        # Not NumPy's global generator, from which the batches are drawn.
        self._spot_checks = np.random.default_rng(0)

        self._upload(0, self._buffer.size())
        self._position = self._buffer.pos
        self._timesteps = model.num_timesteps

    def catch_up(self) -> bool:
        """Upload what the env steps have added. Returns False if anything else is seen to have happened."""
        buffer = self._buffer
        has_the_same_arrays = all(getattr(buffer, name) is array for name, array in self._columns.items())
        if self._model.replay_buffer is not buffer or not has_the_same_arrays:
            return False
        n_added = (self._model.num_timesteps - self._timesteps) // buffer.n_envs
        if n_added < 0 or buffer.pos != (self._position + n_added) % buffer.buffer_size:
            return False
        self._upload(self._position, n_added)
        self._position = buffer.pos
        self._timesteps = self._model.num_timesteps

        # Nothing tells of a write to a NumPy array, so each update compares one position.
        position = int(self._spot_checks.integers(buffer.size()))
        return self._copy[position].cpu().numpy().tobytes() == self._read(position, position + 1).tobytes()

    def sample(self, batch_size: int) -> Batch:
        attributes = vars(self._buffer)
        usual = {**self._columns, "device": self._buffer.device}
        attributes.update(self._stand_ins, device=_HOST)
        try:
            samples = self._buffer.sample(batch_size)
        finally:
            attributes.update(usual)

        on_host = Batch.of(samples, self._model.gamma)
        row_numbers = self._to_device(torch.cat([samples.observations, samples.next_observations]).flatten())
        observations, next_observations = self._rows.index_select(0, row_numbers).chunk(2)
        return Batch(
            observations=observations,
            actions=self._to_device(on_host.actions),
            rewards=self._to_device(on_host.rewards),
            next_observations=next_observations,
            discounts=self._to_device(on_host.discounts),
        )

    def _upload(self, start: int, n_positions: int) -> None:
        """Copy `n_positions` from `start` on, which may wrap around the buffer's end."""
        capacity = self._buffer.buffer_size
        if self._buffer.optimize_memory_usage:
            n_positions += 1  # The last transition's next observation lies one further.
        n_left = min(n_positions, capacity)
        while n_left:
            stop = min(start + n_left, start + self._positions_at_once, capacity)
            self._copy[start:stop] = to_device(self._read(start, stop), self._copy.device)
            n_left -= stop - start
            start = stop % capacity

    def _read(self, start: int, stop: int) -> np.ndarray:
        return np.stack([array[start:stop] for array in self._columns.values()], axis=1)

    def _to_device(self, tensor: Tensor) -> Tensor:
        return to_device(tensor.numpy(), self._copy.device)


def _samples_stored_rows(model: OffPolicyAlgorithm) -> bool:
    """Whether a batch's observations are rows of one array, unchanged. HER and `VecNormalize` compute theirs."""
    buffer = model.replay_buffer
    if type(buffer) not in (ReplayBuffer, NStepReplayBuffer) or vars(buffer).keys() & {"sample", "_get_samples"}:
        return False
    return model.get_vec_normalize_env() is None


def _observation_columns(buffer: ReplayBuffer) -> dict[str, np.ndarray]:
    if buffer.optimize_memory_usage:
        return {"observations": buffer.observations}
    return {"observations": buffer.observations, "next_observations": buffer.next_observations}


def _mirror_if_it_fits(model: OffPolicyAlgorithm) -> _Mirror | None:
    buffer = model.replay_buffer
    assert buffer is not None
    n_bytes = (
        len(_observation_columns(buffer)) * math.prod(buffer.observations.shape) * buffer.observations[:1].itemsize
    )
    if n_bytes <= _SHARE_OF_FREE_MEMORY * _free_bytes(model.device):
        with suppress(torch.OutOfMemoryError):  # Another run may just have taken that memory.
            return _Mirror(model)
    warnings.warn(f"sampling on the host, because the GPU cannot spare {n_bytes / 1e9:.1f} GB for replay", stacklevel=2)
    return None


def _free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return sys.maxsize
    torch.cuda.empty_cache()  # Or the copy of an earlier run in this process would count as taken.
    return torch.cuda.mem_get_info(device)[0]
