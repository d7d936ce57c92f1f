"""This backend has no env. Its caller feeds it observations, and collects the actions that reach it."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn


class FedVecEnv(VecEnv):
    """Lets an agent's vector wrappers work on the observations of one env that somebody else steps.

    There are no rewards or infos, and an episode lasts until the next `reset`.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        super().__init__(1, observation_space, action_space)
        self.actions = np.empty(0)  # The last ones that it was given.
        self._observations: VecEnvObs = np.empty(0)

    def feed(self, observation: Any) -> None:
        """Have the next `reset` or `step_wait` return `observation`. Raise ValueError if it does not fit the space."""
        self._observations = _batch_of_one(observation, self.observation_space, "the observation")

    def reset(self) -> VecEnvObs:
        return self._observations

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        return self._observations, np.zeros(1, np.float32), np.zeros(1, bool), [{}]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "render_mode":
            return [None]
        raise AttributeError(f"there is no env to ask for {attr_name}")

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"there is no env on which to set {attr_name}")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        raise AttributeError(f"there is no env on which to call {method_name}")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False]

    def close(self) -> None:
        pass


def _batch_of_one(value: Any, space: spaces.Space, name: str) -> Any:
    """Copy `value` into the arrays that a vector env with one env of `space` would return."""
    if isinstance(space, spaces.Dict):
        if not isinstance(value, dict) or not value.keys() >= space.keys():
            raise ValueError(f"{name} must be a dict with the keys {', '.join(map(str, space))}, not {_kind_of(value)}")
        return {key: _batch_of_one(value[key], part, f"{name}'s {key}") for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_batch_of_one(item, part, name) for item, part in zip(value, space, strict=True))

    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of shape {space.shape}, not {_kind_of(value)}") from None
    if array.size == 1 == np.prod(space.shape or ()):  # A vector env takes a bare number for one too.
        array = array.reshape(space.shape or ())
    if array.shape != space.shape:
        raise ValueError(f"{name} has shape {array.shape}, but the agent takes {space.shape}")
    if np.isnan(array).any():
        raise ValueError(f"{name} holds NaN")
    converted = array.astype(space.dtype)
    # Casting would turn an image that was scaled to [0, 1] black.
    if converted.dtype.kind != "f" and (converted != array).any():
        raise ValueError(f"{name} has values that are not {space.dtype}, which the agent takes")
    return converted[None]


def _kind_of(value: object) -> str:
    if isinstance(value, dict):
        return f"a dict with {', '.join(map(str, value))}"
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], dict):
        return "the pair (observation, info) that reset returns"
    return f"a {type(value).__name__}"
