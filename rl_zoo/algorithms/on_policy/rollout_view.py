"""What a user's callback finds at `model.rollout_buffer`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import DictRolloutBufferSamples, RolloutBufferSamples
from torch import Tensor

from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.arrays import to_numpy
from rl_zoo.compute.batches import copy_batch, map_batch

_HOST_COLUMNS = ("rewards", "episode_starts", "advantages", "returns")
_DEVICE_COLUMNS = ("observations", "values", "log_probs")
_MODEL_ATTRIBUTES = ("n_envs", "gamma", "gae_lambda", "device", "observation_space", "action_space")


class RolloutView:
    """The rollout as NumPy arrays, under the names and in the shapes of SB3's `RolloutBuffer`.

    A column that is assigned to reaches the learner on any device. So do changes in place to the rewards, advantages
    and returns, and on a CPU to all columns.
    """

    _rollout: Rollout
    _model: OnPolicyAlgorithm

    def __init__(self, rollout: Rollout, model: OnPolicyAlgorithm) -> None:
        # Past our own `__setattr__`, which takes only columns.
        object.__setattr__(self, "_rollout", rollout)
        object.__setattr__(self, "_model", model)

    @property
    def buffer_size(self) -> int:
        return self._rollout.n_steps

    @property
    def pos(self) -> int:
        return self._rollout.steps_filled

    @property
    def full(self) -> bool:
        return self.pos == self.buffer_size

    def size(self) -> int:
        return self.pos

    @property
    def reset_steps(self) -> np.ndarray | None:
        """(steps, envs), for a batched env with next-step autoreset: the rows that are not learned from."""
        return self._rollout.reset_steps

    @property
    def actions(self) -> np.ndarray:
        """(steps, envs, action size), even for a `Discrete` space."""
        return np.atleast_3d(to_numpy(self._rollout.actions))

    @property
    def action_masks(self) -> np.ndarray:
        """(steps, envs, flags), for MaskablePPO."""
        if self._rollout.action_masks is None:
            raise AttributeError("action_masks")
        return to_numpy(self._rollout.action_masks)

    def __getattr__(self, name: str) -> Any:
        if name in _HOST_COLUMNS:
            return getattr(self._rollout, name)
        if name in _DEVICE_COLUMNS:
            return map_batch(to_numpy, getattr(self._rollout, name))
        if name in _MODEL_ATTRIBUTES:
            return getattr(self._model, name)
        raise AttributeError(f"the rollout of rl_zoo's core has no {name}; train with --core sb3 to get SB3's buffer")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _HOST_COLUMNS:
            getattr(self._rollout, name)[:] = value
        elif name == "observations":
            copy_batch(self._rollout.observations, map_batch(torch.as_tensor, value))
        elif name in ("actions", *_DEVICE_COLUMNS):
            column = getattr(self._rollout, name)
            column.copy_(torch.as_tensor(value).reshape(column.shape))
        elif name in ("gamma", "gae_lambda"):  # SB3 keeps a copy of these in its buffer, and we do not.
            setattr(self._model, name, value)
        else:
            raise AttributeError(f"the rollout of rl_zoo's core has no {name} to set; train with --core sb3 for that")

    def get(self, batch_size: int | None = None) -> Iterator[RolloutBufferSamples | DictRolloutBufferSamples]:
        """Shuffled minibatches of the full rollout, as SB3's buffer yields them."""
        is_dict = isinstance(self._model.observation_space, spaces.Dict)
        buffer = (DictRolloutBuffer if is_dict else RolloutBuffer)(
            self.buffer_size, self.observation_space, self.action_space, self.device, n_envs=self.n_envs
        )
        if isinstance(buffer, DictRolloutBuffer):
            for key, column in buffer.observations.items():
                column[:] = self.observations[key].reshape(column.shape)
        else:
            buffer.observations[:] = self.observations.reshape(buffer.observations.shape)
        for name in ("actions", "values", "log_probs", "advantages", "returns"):
            getattr(buffer, name)[:] = getattr(self, name)
        buffer.full = self.full
        return buffer.get(batch_size)

    def compute_returns_and_advantage(self, last_values: Tensor, dones: np.ndarray) -> None:
        """Estimate them again, as a callback does after it has changed the rewards."""
        values = to_numpy(last_values.detach().flatten())
        self._rollout.estimate_advantages(values, to_numpy(dones), self._model.gamma, self._model.gae_lambda)
