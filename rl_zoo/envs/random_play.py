"""Random actions for a single env, within its action mask if it has one, since it may raise on any other."""

import copy
from typing import Any

import gymnasium as gym

from rl_zoo.envs.action_masks import MaskError, MaskLayout, present_mask
from rl_zoo.envs.gym_types import Info


class RandomActions:
    """Unless masks are `required`, one that cannot be followed is ignored, as an agent without masks would."""

    def __init__(self, env: gym.Env, seed: int, required: bool = False) -> None:
        self.has_seen_mask = False
        self._env = env
        self._are_masks_required = required
        self._space = copy.deepcopy(env.action_space)  # A copy, so that seeding it leaves the env's alone.
        self._space.seed(seed)

    def draw(self, info: Info) -> Any:
        """Return an action for the env's present state. `info` is the one that it returned last."""
        try:
            mask = present_mask(self._env, info)
        except MaskError:
            if self._are_masks_required:
                raise
            mask = None
        if mask is None:
            return self._space.sample()
        self.has_seen_mask = True
        return MaskLayout(self._space).sample(mask, self._space.np_random)
