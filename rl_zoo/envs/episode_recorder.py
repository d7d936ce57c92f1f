"""A resumed run gets its envs back by replaying their unfinished episodes.

A recording holds the env's random generator and its wrappers' state as they were before the last reset, and the actions
since. Pickling the env would not do: MuJoCo's envs pickle without their state, and Box2D's not at all.
"""

import copy
import pickle
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, NotRequired, TypedDict

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.backends.atari_native import NativeAtariEnv
from rl_zoo.envs.backends.reporting import backends_of
from rl_zoo.envs.batched.adapter import BatchedVecEnv
from rl_zoo.envs.batched.given import GivenVecEnv
from rl_zoo.envs.env_wrapper_state import WrapperSnapshots, WrapperStateKeeper
from rl_zoo.envs.gym_types import ResetOptions, ResetResult, StepResult

# Recording stops here, so that an env whose episodes never end does not fill the memory.
MAX_STEPS = 100_000

# Copying the wrappers' state at every reset would slow training where it is large, as a table of visit counts is. So
# beyond a small size, the next copy waits for some steps, and the recording goes back over several episodes.
_BYTES_COPIED_AT_EVERY_RESET = 8192
_BYTES_COPIED_PER_STEP = 20
# An array is copied about this many times faster than as many bytes of lists and dicts.
_SPEEDUP_OF_ARRAYS = 100


class _Episode(TypedDict):
    seed: int | None  # The arguments of its reset.
    options: ResetOptions | None
    generator: Mapping[str, object] | None  # The state of the env's `np_random` before that reset.
    actions: np.ndarray | list[object]  # (n_steps, *action_shape), or a list for Dict and Tuple actions.


class EpisodeRecording(_Episode):
    """This is all that it takes to replay an episode so far. It is stored in resume state, so the keys are fixed."""

    outcome: list[object]  # The observation, the score and the state of `np_random` that a replay has to arrive at.
    # These are for an env with wrappers, since format 3.
    wrapped_return: NotRequired[float]  # The sum of the episode's rewards as the wrappers gave them.
    earlier_episodes: NotRequired[list[_Episode]]  # Those that have to be replayed first.
    wrappers_before: NotRequired[WrapperSnapshots]  # The wrappers' state before the first of all these episodes.


class _Arrival(Enum):
    EXACT = auto()
    OTHER_REWARDS = auto()  # The env is where it was, but the wrappers have paid something else on the way.
    ELSEWHERE = auto()


class Replay(NamedTuple):
    """How the replay of all envs went."""

    obstacle: str | None = None  # Why the envs are not where they were, if they are not.
    gave_other_rewards: bool = False


class EpisodeRecorder(gym.Wrapper):
    """Records the current episode of a training env, and can replay one that was recorded in another process."""

    def __init__(self, env: gym.Env, keeper: WrapperStateKeeper | None = None) -> None:
        super().__init__(env)
        self._keeper = keeper
        self._pickled_wrappers = b""  # Their state before the first of `_earlier_episodes`, or before this one.
        self._earlier_episodes: list[_Episode] = []
        self._steps_to_next_copy = 0
        self._wrapped_return: Any = 0.0
        self._reset_seed: int | None = None
        self._reset_options: ResetOptions | None = None
        self._generator_before_reset: Mapping[str, object] | None = None
        self._actions: list[object] = []
        self._observation: object = None

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        if self._keeper:
            self._note_wrappers(self._keeper)
        self._wrapped_return = 0.0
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
        if self._keeper:
            self._wrapped_return = self._wrapped_return + result[1]
        return result

    def episode_recording(self) -> EpisodeRecording | None:
        """Return the recording of the current episode, or None if the episode has outgrown `MAX_STEPS`."""
        if len(self._actions) == MAX_STEPS:
            return None
        recording = EpisodeRecording(**self._current_episode(), outcome=copy.deepcopy(self._outcome()))
        if self._keeper:
            recording["wrapped_return"] = self._wrapped_return
            recording["earlier_episodes"] = list(self._earlier_episodes)
            recording["wrappers_before"] = pickle.loads(self._pickled_wrappers)
        return recording

    def replay_episode(self, recording: EpisodeRecording) -> _Arrival:
        """Replay a recording, and return whether the env arrived where it was when the recording was taken."""
        if self._keeper:
            self._keeper.restore_wrappers(recording.get("wrappers_before", {}))
            self._steps_to_next_copy = 0
        for episode in recording.get("earlier_episodes", ()):
            self._replay(episode)
        has_ended = self._replay(recording)  # The recorded episode was still going on.
        if has_ended or not _deep_equal(self._outcome(), recording["outcome"]):
            return _Arrival.ELSEWHERE
        if not _deep_equal(self._wrapped_return, recording.get("wrapped_return", self._wrapped_return)):
            return _Arrival.OTHER_REWARDS
        return _Arrival.EXACT

    def _replay(self, episode: _Episode) -> bool:
        """Reset the env and take the actions of `episode`. Return whether the episode has ended."""
        if episode["generator"]:
            self.unwrapped.np_random.bit_generator.state = episode["generator"]
        self.reset(seed=episode["seed"], options=episode["options"])
        for action in episode["actions"]:
            _, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:
                return True
        return False

    def _note_wrappers(self, keeper: WrapperStateKeeper) -> None:
        """Before a reset, copy the wrappers' state, or else keep the episode that leads here from the last copy."""
        self._steps_to_next_copy -= len(self._actions)
        if self._steps_to_next_copy > 0:
            self._earlier_episodes.append(self._current_episode())
            return
        snapshots = keeper.capture_wrappers()
        self._pickled_wrappers = pickle.dumps(snapshots)  # The quickest way to a copy. It stays in this process.
        self._earlier_episodes = []
        size_without_arrays = len(pickle.dumps(snapshots, protocol=5, buffer_callback=lambda array: None))
        size = size_without_arrays + len(self._pickled_wrappers) // _SPEEDUP_OF_ARRAYS
        steps = (size - _BYTES_COPIED_AT_EVERY_RESET) // _BYTES_COPIED_PER_STEP
        self._steps_to_next_copy = min(steps, MAX_STEPS)

    def _current_episode(self) -> _Episode:
        actions: np.ndarray | list[object]
        if isinstance(self.action_space, gym.spaces.Dict | gym.spaces.Tuple):
            actions = list(self._actions)
        else:
            actions = np.array(self._actions)
        return _Episode(
            seed=self._reset_seed, options=self._reset_options, generator=self._generator_before_reset, actions=actions
        )

    def _outcome(self) -> list[object]:
        return [self._observation, self.get_wrapper_attr("running_score"), self._generator_state()]

    def _generator_state(self) -> Mapping[str, object] | None:
        generator = self.unwrapped.np_random
        if isinstance(generator, np.random.Generator):
            return generator.bit_generator.state
        return None  # An old env may have put a `RandomState` there.


def episode_recordings(env: VecEnv) -> list[EpisodeRecording | None]:
    """Return the recording of each env's current episode.

    The list is empty for Atari, whose emulator carries state from one episode into the next, and for a vector env
    whose single envs we have not made.
    """
    backends = backends_of(env)
    if isinstance(backends[0], NativeAtariEnv | BatchedVecEnv | GivenVecEnv) or backends[0].has_attr("ale"):
        return []
    recordings = []
    for backend in backends:
        recordings += backend.env_method("episode_recording")
    return recordings


def replay_episodes(env: VecEnv, saved: Sequence[EpisodeRecording | None]) -> Replay:
    """Bring each env back to where `episode_recordings` found it. No vector wrapper sees that happen."""
    if isinstance(backends_of(env)[0], BatchedVecEnv | GivenVecEnv):
        return Replay("a batched env cannot be replayed")
    if not saved:
        return Replay("an Atari game cannot be replayed")
    if None in saved:
        return Replay(f"an episode had gone on for over {MAX_STEPS:,} steps")
    locations = [(backend, index) for backend in backends_of(env) for index in range(backend.num_envs)]
    arrivals = []
    for (backend, index), recording in zip(locations, saved, strict=True):
        arrivals += backend.env_method("replay_episode", recording, indices=index)
        if arrivals[-1] is _Arrival.ELSEWHERE:
            return Replay("replaying the env's episode gave another outcome")
    return Replay(gave_other_rewards=_Arrival.OTHER_REWARDS in arrivals)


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
