"""Plays a single env with random actions, and keeps what `check_env` judges it by."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_zoo.envs.checking import checked_call
from rl_zoo.envs.metrics import numeric_keys
from rl_zoo.envs.random_play import RandomActions
from rl_zoo.errors import InputError

_ACTION_SEED = 0


class Step(NamedTuple):
    """What a step has returned. For a reset, `reward` is None."""

    observation: Any
    reward: float | None = None
    terminated: bool = False
    truncated: bool = False


@dataclass
class SeenValues:
    """The values that one Box of the observations has had."""

    space: spaces.Box
    lowest: float = math.inf
    highest: float = -math.inf
    outside_bounds: float | None = None  # The first that the space does not allow.
    has_fractions: bool = False

    def add(self, values: np.ndarray) -> None:
        self.lowest = min(self.lowest, float(values.min()))
        self.highest = max(self.highest, float(values.max()))
        if np.issubdtype(self.space.dtype, np.floating):
            values = values.astype(self.space.dtype)  # A bound of float32 may lie just inside the float64 that it was.
        elif values.dtype.kind == "f":
            self.has_fractions |= bool(np.any(values % 1))
        is_outside = (values < self.space.low) | (values > self.space.high)
        if self.outside_bounds is None and is_outside.any():
            self.outside_bounds = float(values[is_outside][0])


@dataclass
class Playthrough:
    """What random play has shown of an env."""

    boxes: dict[str, SeenValues]  # By a name for messages, such as "observation['stock']".
    rewards: list[float] = field(default_factory=list)
    episode_returns: list[float] = field(default_factory=list)
    episode_lengths: list[int] = field(default_factory=list)
    n_truncated: int = 0
    info_keys: dict[str, None] = field(default_factory=dict)  # A set that keeps its order.
    has_masks: bool = False
    seconds_in_env: float = 0

    @property
    def n_steps(self) -> int:
        return len(self.rewards)


class RandomPlay:
    """Plays `env` from `seed` while it is iterated over, and checks each result. A seed fixes the actions too."""

    def __init__(self, env: gym.Env, seed: int) -> None:
        self.actions = RandomActions(env, _ACTION_SEED, required=True)
        self.info: dict[str, Any] = {}
        self.seconds_in_env = 0.0
        self._env = env
        self._seed = seed

    def __iter__(self) -> Iterator[Step]:
        env = self._env
        seed: int | None = self._seed
        while True:
            observation, self.info = checked_call(env, "reset", self._timed(partial(env.reset, seed=seed)))
            yield Step(observation)
            seed = None
            is_done = False
            while not is_done:
                step = self._timed(partial(env.step, self.actions.draw(self.info)))
                observation, reward, terminated, truncated, self.info = checked_call(env, "step", step)
                yield Step(observation, float(np.ravel(reward)[0]), bool(terminated), bool(truncated))
                is_done = terminated or truncated

    def _timed(self, call: Callable[[], Any]) -> Callable[[], Any]:
        def timed_call() -> Any:
            started_at = time.perf_counter()
            result = call()
            self.seconds_in_env += time.perf_counter() - started_at
            return result

        return timed_call


def play_through(env: gym.Env, seed: int, max_steps: int, max_seconds: float) -> Playthrough:
    """Play until either limit. Raise an `InputError` for a result that could not be trained on."""
    record = Playthrough({name: SeenValues(box) for name, box, _ in _boxes(env.observation_space, None)})
    deadline = time.monotonic() + max_seconds
    play = RandomPlay(env, seed)
    for step in play:
        if not step.terminated:  # Nothing follows a terminal state, so an env need not give its observation.
            for name, box, values in _boxes(env.observation_space, step.observation):
                values = np.asarray(values).reshape(box.shape)
                _check_finite(values, name, record.n_steps)
                record.boxes[name].add(values)
        if step.reward is None:
            continue
        _check_finite(np.asarray(step.reward), "reward", record.n_steps)
        record.rewards.append(step.reward)
        record.info_keys |= dict.fromkeys(numeric_keys(play.info))
        if "episode" in play.info:  # A lost Atari life is done too, but only a whole episode has this.
            record.episode_returns.append(play.info["episode"]["r"])
            record.episode_lengths.append(play.info["episode"]["l"])
            record.n_truncated += step.truncated
        if record.n_steps == max_steps or time.monotonic() > deadline:
            break
    record.has_masks = play.actions.has_seen_mask
    record.seconds_in_env = play.seconds_in_env
    return record


def first_steps(env: gym.Env, seed: int, count: int) -> list[Step]:
    """Return the first steps from `seed`. They are copies, since an env may write to the same arrays again."""
    return [copy.deepcopy(step) for _, step in zip(range(count), RandomPlay(env, seed), strict=False)]


def _boxes(space: spaces.Space, value: Any, name: str = "observation") -> Iterator[tuple[str, spaces.Box, Any]]:
    """Yield each Box of `space`, with its name and its part of `value`."""
    if isinstance(space, spaces.Box):
        yield name, space, value
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        subspaces = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, subspace in subspaces:
            yield from _boxes(subspace, None if value is None else value[key], f"{name}[{key!r}]")


def _check_finite(values: np.ndarray, name: str, n_steps: int) -> None:
    is_finite = np.isfinite(values)
    if not is_finite.all():
        raise InputError(f"after {n_steps:,} random steps, the {name} has the value {values[~is_finite][0]}")
