"""Has a model act on raw observations, one at a time, in a loop that is not ours."""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.action_masks import MaskError, MaskLayout
from rl_zoo.envs.backends.fed import FedVecEnv
from rl_zoo.errors import InputError


class Actor:
    """Passes observations and actions through `env`, which has the agent's vector wrappers around a `FedVecEnv`.

    These are the very wrappers of training and play, so there is no second way to normalise or to stack frames.
    """

    def __init__(self, model: BaseAlgorithm, env: VecEnv, uses_masks: bool) -> None:
        backend = env.unwrapped
        assert isinstance(backend, FedVecEnv)
        self._model = model
        self._env = env
        self.backend = backend
        self._mask_layout = MaskLayout(model.action_space) if uses_masks else None
        self.reset()

    def reset(self) -> None:
        """Take the next observation for the first of an episode."""
        self._is_first_step = True
        self.recurrent_state: tuple[np.ndarray, ...] | None = None

    def act(self, observation: Any, action_mask: Any, deterministic: bool) -> Any:
        """Return the env's action for `observation`. Bad input is refused before anything is remembered of it."""
        try:
            self.backend.feed(observation)
            masks = self._mask_arguments(action_mask)
        except (ValueError, MaskError) as error:
            raise InputError(str(error)) from None

        model_input: Any = self._env.reset() if self._is_first_step else self._env.step_wait()[0]
        episode_starts = np.array([self._is_first_step])
        actions, self.recurrent_state = self._model.predict(
            model_input, self.recurrent_state, episode_starts, deterministic, **masks
        )
        self._is_first_step = False
        self._env.step_async(actions)
        return self.backend.actions[0]

    def _mask_arguments(self, action_mask: Any) -> dict[str, np.ndarray]:
        if self._mask_layout is None:
            if action_mask is not None:
                raise ValueError("this agent cannot follow an action_mask; train one with maskable_ppo")
            return {}
        if action_mask is None:
            raise ValueError("this agent was trained with action masks; pass the env's as action_mask")
        return {"action_masks": self._mask_layout.stack([action_mask])}
