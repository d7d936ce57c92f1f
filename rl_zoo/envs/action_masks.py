"""An env's *action mask* says which actions it allows in its present state.

An env gives it from a method `action_masks()`, as sb3-contrib expects, or else in `info["action_mask"]`. A mask has a
flag for each value of each *choice*: Discrete(n) is one choice of n values, MultiDiscrete is several choices one after
the other, and each bit of MultiBinary is a choice between 0 and 1.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.gym_types import Info, ResetOptions, ResetResult, StepResult
from rl_zoo.errors import TrainingError

MASK_METHOD = "action_masks"
MASK_KEY = "action_mask"
MASKABLE_SPACES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

MaskReader: TypeAlias = Callable[[], np.ndarray]
"""Returns the masks of a vector env's present states, as bools of shape (envs, flags)."""


class MaskError(TrainingError):
    """An env has given no mask, or one that no policy could follow."""


class NoMaskError(MaskError):
    def __init__(self) -> None:
        super().__init__(
            f'the env has no method {MASK_METHOD}, and no info["{MASK_KEY}"] from its last reset or step; '
            "add one, or the env_wrapper sb3_contrib.common.wrappers.ActionMasker"
        )


class MaskLayout:
    """Where the flags of each choice of an action space lie in a mask."""

    def __init__(self, space: spaces.Space) -> None:
        self._space = space
        if isinstance(space, spaces.Discrete):
            self.sizes = [int(space.n)]
        elif isinstance(space, spaces.MultiDiscrete):
            self.sizes = space.nvec.ravel().tolist()
        else:
            self.sizes = [2] * int(np.prod(space.shape or ()))
        self.n_flags = sum(self.sizes)
        # Choice j has the flags from bounds[j] to bounds[j + 1].
        self.bounds = np.cumsum([0, *self.sizes], dtype=np.int64)

    def stack(self, masks: Sequence[Any] | np.ndarray) -> np.ndarray:
        """Return one mask from each env as (envs, flags), or raise if any has the wrong size or allows nothing."""
        try:
            batch = np.asarray(masks, bool).reshape(len(masks), self.n_flags)
        except (TypeError, ValueError):
            batch = np.array([self._flatten(mask) for mask in masks])
        has_a_value = np.logical_or.reduceat(batch, self.bounds[:-1], axis=1)  # (envs, choices)
        if not has_a_value.all():
            choice = int(np.argwhere(~has_a_value)[0, 1])
            what = "no action" if len(self.sizes) == 1 else f"no value for action[{choice}]"
            raise MaskError(
                f"the env's action mask allows {what}; end the episode in such a state, or allow an action that waits"
            )
        return batch

    def sample(self, mask: np.ndarray, generator: np.random.Generator) -> Any:
        """Draw one of the actions that `mask`, of shape (flags,), allows."""
        values = [generator.choice(np.flatnonzero(flags)) for flags in np.split(mask, self.bounds[1:-1])]
        space = self._space
        action = np.array(values, space.dtype).reshape(space.shape or ()) + getattr(space, "start", 0)
        return action[()]  # A Discrete action is a number, and not an array without axes.

    def _flatten(self, mask: Any) -> np.ndarray:
        """A mask may have an array for each choice, as Gymnasium's `MultiDiscrete.sample` takes it."""
        if mask is None:
            raise MaskError("the env's action mask is None")
        pieces = mask if isinstance(mask, tuple | list) else [mask]
        flags = np.concatenate([np.empty(0), *map(np.ravel, pieces)]).astype(bool)
        if len(flags) != self.n_flags:
            advice = "one for each value of each action"
            if isinstance(self._space, spaces.MultiBinary):
                advice = "two for each bit: whether 0 is allowed, and whether 1 is"
            raise MaskError(
                f"the env's action mask has {len(flags)} flags, but {self._space} needs {self.n_flags}, {advice}"
            )
        return flags


class MaskFromInfo(gym.Wrapper):
    """Gives the method `action_masks` to an env that has its masks in `info`."""

    _mask: object = None

    def action_masks(self) -> object:
        if self._mask is None:
            raise NoMaskError
        return self._mask

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        observation, info = self.env.reset(seed=seed, options=options)
        self._mask = info.get(MASK_KEY)
        return observation, info

    def step(self, action: object) -> StepResult:
        result = self.env.step(action)
        self._mask = result[-1].get(MASK_KEY)
        return result


def with_mask_method(env: gym.Env) -> gym.Env:
    """Return `env`, wrapped if it has no method `action_masks` yet."""
    return env if env.has_wrapper_attr(MASK_METHOD) else MaskFromInfo(env)


def mask_reader(env: VecEnv) -> MaskReader:
    """Return the function that reads the masks of `env`, whose envs have the method `action_masks`."""
    layout = MaskLayout(env.action_space)
    return lambda: layout.stack(env.env_method(MASK_METHOD))


def present_mask(env: gym.Env, info: Info) -> np.ndarray | None:
    """Return the checked mask of a single env, given the `info` that it returned last. None if it gives no mask."""
    if not isinstance(env.action_space, MASKABLE_SPACES):
        return None
    if env.has_wrapper_attr(MASK_METHOD):
        mask = env.get_wrapper_attr(MASK_METHOD)()
    elif isinstance(info, Mapping) and MASK_KEY in info:
        mask = info[MASK_KEY]
    else:
        return None
    return MaskLayout(env.action_space).stack([mask])[0]
