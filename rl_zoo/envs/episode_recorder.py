"""A resumed run gets its envs back by replaying their unfinished episodes.

A recording holds the env's random generator as it was before the last reset, and the actions since. Pickling the env
would not do: MuJoCo's envs pickle without their state, and Box2D's not at all.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import TypedDict

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.backends.atari_native import NativeAtariEnv
from rl_zoo.envs.backends.groups import groups_of
from rl_zoo.envs.gym_types import ResetOptions, ResetResult, StepResult

# Recording stops here, so that an env whose episodes never end does not fill the memory.
MAX_STEPS = 100_000


class EpisodeRecording(TypedDict):
    """This is all that it takes to replay an episode so far. It is stored in resume state, so the keys are fixed."""

    seed: int | None  # The arguments of the last reset.
    options: ResetOptions | None
    generator: Mapping[str, object] | None  # The state of the env's `np_random` before that reset.
    actions: np.ndarray | list[object]  # (n_steps, *action_shape), or a list for Dict and Tuple actions.
    outcome: list[object]  # The observation, the score and the state of `np_random` that a replay has to arrive at.


class EpisodeRecorder(gym.Wrapper):
    """Records the current episode of a training env, and can replay one that was recorded in another process."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._reset_seed: int | None = None
        self._reset_options: ResetOptions | None = None
        self._generator_before_reset: Mapping[str, object] | None = None
        self._actions: list[object] = []
        self._observation: object = None

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        self._reset_seed = seed
        self._reset_options = options
        self._generator_before_reset = self._generator_state()
        self._actions = []
        self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: object) -> StepResult:
        if len(self._actions) < MAX_STEPS:
            # An array may be a view of a buffer that the caller will overwrite.
            self._actions.append(action.copy() if isinstance(action, np.ndarray) else action)
        result = self.env.step(action)
        self._observation = result[0]
        return result

    def episode_recording(self) -> EpisodeRecording | None:
        """Return the recording of the current episode, or None if the episode has outgrown `MAX_STEPS`."""
        if len(self._actions) == MAX_STEPS:
            return None
        actions: np.ndarray | list[object]
        if isinstance(self.action_space, gym.spaces.Dict | gym.spaces.Tuple):
            actions = list(self._actions)
        else:
            actions = np.array(self._actions)
        return EpisodeRecording(
            seed=self._reset_seed,
            options=self._reset_options,
            generator=self._generator_before_reset,
            actions=actions,
            outcome=copy.deepcopy(self._outcome()),
        )

    def replay_episode(self, recording: EpisodeRecording) -> bool:
        """Replay a recording, and return whether the env arrived where it was when the recording was taken."""
        if recording["generator"]:
            self.unwrapped.np_random.bit_generator.state = recording["generator"]
        self.reset(seed=recording["seed"], options=recording["options"])
        for action in recording["actions"]:
            _, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:  # The recorded episode was still going on.
                return False
        return _deep_equal(self._outcome(), recording["outcome"])

    def _outcome(self) -> list[object]:
        return [self._observation, self.get_wrapper_attr("running_score"), self._generator_state()]

    def _generator_state(self) -> Mapping[str, object] | None:
        generator = self.unwrapped.np_random
        if isinstance(generator, np.random.Generator):
            return generator.bit_generator.state
        return None  # An old env may have put a `RandomState` there.


def episode_recordings(env: VecEnv) -> list[EpisodeRecording | None]:
    """Return the recording of each env's current episode.

    The list is empty for Atari, whose emulator carries state from one episode into the next.
    """
    backends = _backends(env)
    if isinstance(backends[0], NativeAtariEnv) or backends[0].has_attr("ale"):
        return []
    recordings = []
    for backend in backends:
        recordings += backend.env_method("episode_recording")
    return recordings


def replay_episodes(env: VecEnv, saved: Sequence[EpisodeRecording | None]) -> str | None:
    """Bring each env back to where `episode_recordings` found it. Return why that failed, or None if it worked."""
    if not saved:
        return "an Atari game cannot be replayed"
    if None in saved:
        return f"an episode had gone on for over {MAX_STEPS:,} steps"
    locations = [(backend, index) for backend in _backends(env) for index in range(backend.num_envs)]
    for (backend, index), recording in zip(locations, saved, strict=True):
        (has_arrived,) = backend.env_method("replay_episode", recording, indices=index)
        if not has_arrived:
            return "replaying the env's episode gave another outcome"
    return None


def _backends(env: VecEnv) -> list[VecEnv]:
    """Return the bare vector env of each group. A replay goes through these, so that no vector wrapper sees it."""
    return [group.unwrapped for group in groups_of(env)]


def _deep_equal(actual: object, expected: object) -> bool:
    """Compare two nests of mappings, lists and tuples whose leaves may be arrays."""
    if isinstance(actual, Mapping):
        if not isinstance(expected, Mapping) or actual.keys() != expected.keys():
            return False
        return all(_deep_equal(actual[key], expected[key]) for key in actual)
    if isinstance(actual, list | tuple):
        if not isinstance(expected, list | tuple | np.ndarray) or len(actual) != len(expected):
            return False
        return all(map(_deep_equal, actual, expected))
    return np.array_equal(np.asarray(actual), np.asarray(expected))
