"""An env's state, had by replay: its random generator before the last reset, and the actions since.

Pickling is no way to get it: MuJoCo's envs pickle without their state, and Box2D's not at all.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.backends.atari_native import NativeAtariEnv
from rl_zoo.envs.backends.groups import groups_of

MAX_STEPS = 100_000


class EpisodeRecorder(gym.Wrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._start: dict[str, Any] = {}
        self._actions: list[Any] = []
        self._observation: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._start, self._actions = {"seed": seed, "options": options, "generator": self._generator_state()}, []
        self._observation, _ = result = self.env.reset(seed=seed, options=options)
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if len(self._actions) < MAX_STEPS:
            self._actions.append(action.copy() if isinstance(action, np.ndarray) else action)
        result = self.env.step(action)
        self._observation = result[0]
        return result

    def episode_journal(self) -> dict[str, Any] | None:
        if len(self._actions) == MAX_STEPS:
            return None
        has_parts = isinstance(self.action_space, gym.spaces.Dict | gym.spaces.Tuple)
        actions = list(self._actions) if has_parts else np.array(self._actions)
        return {**self._start, "actions": actions, "outcome": copy.deepcopy(self._outcome())}

    def replay_episode(self, journal: Mapping[str, Any]) -> bool:
        """Whether it came out as it did then."""
        if journal["generator"]:
            self.unwrapped.np_random.bit_generator.state = journal["generator"]
        self.reset(seed=journal["seed"], options=journal["options"])
        for action in journal["actions"]:
            if any(self.step(action)[2:4]):
                return False
        return _same(self._outcome(), journal["outcome"])

    def _outcome(self) -> list[Any]:
        return [self._observation, self.get_wrapper_attr("running_score"), self._generator_state()]

    def _generator_state(self) -> Any:
        generator = self.unwrapped.np_random
        return generator.bit_generator.state if isinstance(generator, np.random.Generator) else None


def episode_recordings(env: VecEnv) -> list[Any]:
    """Empty for Atari, whose emulator carries state from one episode into the next."""
    bare = [group.unwrapped for group in groups_of(env)]
    if isinstance(bare[0], NativeAtariEnv) or bare[0].has_attr("ale"):
        return []
    return [journal for group in bare for journal in group.env_method("episode_journal")]


def replay_episodes(env: VecEnv, saved: Sequence[Any]) -> str | None:
    """Bring each env to where it was, unseen by the vector wrappers. Returns why that failed, if it did."""
    if not saved:
        return "an Atari game cannot be replayed"
    if None in saved:
        return f"an episode had gone on for over {MAX_STEPS:,} steps"
    places = [(group.unwrapped, index) for group in groups_of(env) for index in range(group.num_envs)]
    for (group, index), journal in zip(places, saved, strict=True):
        if not group.env_method("replay_episode", journal, indices=index)[0]:
            return "replaying the env's episode gave another outcome"
    return None


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return np.array_equal(one, other)
