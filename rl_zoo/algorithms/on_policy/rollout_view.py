"""What a user's callback finds at `model.rollout_buffer`."""

from typing import Any

import numpy as np
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch import Tensor

from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.batches import map_batch

_HOST_COLUMNS = ("rewards", "episode_starts", "advantages", "returns")
_DEVICE_COLUMNS = ("observations", "values", "log_probs")
_MODEL_ATTRIBUTES = ("n_envs", "gamma", "gae_lambda", "device", "observation_space", "action_space")


class RolloutView:
    """The rollout as NumPy arrays, under the names and in the shapes of SB3's `RolloutBuffer`.

    Writes to the rewards, advantages and returns reach the learner on any device.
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

    @property
    def actions(self) -> np.ndarray:
        """(steps, envs, action size), even for a `Discrete` space."""
        return np.atleast_3d(_to_numpy(self._rollout.actions))

    def __getattr__(self, name: str) -> Any:
        if name in _HOST_COLUMNS:
            return getattr(self._rollout, name)
        if name in _DEVICE_COLUMNS:
            return map_batch(_to_numpy, getattr(self._rollout, name))
        if name in _MODEL_ATTRIBUTES:
            return getattr(self._model, name)
        raise AttributeError(f"the rollout of rl_zoo's core has no {name}; train with --core sb3 to get SB3's buffer")

    def __setattr__(self, name: str, value: np.ndarray) -> None:
        if name not in _HOST_COLUMNS:
            settable = ", ".join(_HOST_COLUMNS)
            raise AttributeError(f"only {settable} can be set here; train with --core sb3 to set {name}")
        getattr(self._rollout, name)[:] = value

    def compute_returns_and_advantage(self, last_values: Tensor, dones: np.ndarray) -> None:
        """Estimate them again, as a callback does after it has changed the rewards."""
        values = _to_numpy(last_values.detach().flatten())
        self._rollout.estimate_advantages(values, dones, self._model.gamma, self._model.gae_lambda)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()
