"""These emulators play side by side as those of ale-py's vector env do, but each of them can rest."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import numpy as np
from ale_py.vector_env import AtariVectorEnv

from rl_zoo.cpu_count import usable_cores
from rl_zoo.envs.gym_types import ResetOptions

AleInfo: TypeAlias = dict[str, np.ndarray]

_COUNTERS = ("lives", "episode_frame_number", "frame_number")


class SeparateEmulators:
    """Joins vector envs of one game each, and answers as a single one of ale-py's would.

    ale-py steps all of its games or none. When games are scored, most of them end long before the last one does.
    """

    def __init__(self, emulators: Sequence[AtariVectorEnv], n_threads: int) -> None:
        self._emulators = emulators
        # Where every core may be used, the system shares them out better than taking turns would.
        self._n_threads = len(emulators) if n_threads >= usable_cores() else n_threads
        self.ale = emulators[0].ale
        self.single_action_space = emulators[0].single_action_space

        n_envs = len(emulators)
        self._playing = list(range(n_envs))
        self._actions = np.zeros(n_envs, np.int64)
        # What each emulator last returned.
        self._frames = np.zeros((n_envs, *emulators[0].single_observation_space.shape), np.uint8)  # type: ignore[misc]
        self._counters = {key: np.zeros(n_envs, int) for key in _COUNTERS}

    def rest(self, index: int) -> None:
        """Until the next reset, this game stands still and gives no reward."""
        self._playing = [other for other in self._playing if other != index]

    def reset(self, seed: np.ndarray | None, options: ResetOptions | None) -> tuple[np.ndarray, AleInfo]:
        """Start new games, in all emulators or in those of a `reset_mask`, with a seed for each of those."""
        if options is None:
            self._playing = list(range(len(self._emulators)))
            indices = self._playing
        else:
            indices = np.flatnonzero(options["reset_mask"]).tolist()
        seeds = [None] * len(indices) if seed is None else seed.tolist()
        # A seed makes an emulator load its game again, which takes as long as hundreds of steps.
        with ThreadPoolExecutor(self._n_threads) as threads:
            list(threads.map(self._reset_one, indices, seeds))
        return self._frames.copy(), self._copy_counters()

    def send(self, actions: np.ndarray) -> None:
        """Start a step. Each emulator has a thread, so only as many start as may run at once."""
        self._actions = actions
        for index in self._playing[: self._n_threads]:
            self._start(index)

    def recv(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, AleInfo]:
        """Finish the step, and return the frames, rewards, terminations, truncations and counters of all games."""
        n_envs = len(self._emulators)
        rewards = np.zeros(n_envs, np.int32)
        game_over = np.zeros(n_envs, bool)
        final_frames = np.empty_like(self._frames)  # Only the rows of games that are over get a value.
        waiting = self._playing[self._n_threads :]
        for index in self._playing:
            frames, reward, terminated, _, info = self._emulators[index].recv()
            if waiting:
                self._start(waiting.pop(0))
            self._keep(index, frames, info)
            rewards[index] = reward[0]
            if terminated[0]:
                game_over[index] = True
                final_frames[index] = info["final_obs"][0]
        truncated = np.zeros(n_envs, bool)  # ale-py's own frame cap is off.
        return self._frames.copy(), rewards, game_over, truncated, self._copy_counters() | {"final_obs": final_frames}

    def close(self) -> None:
        for emulator in self._emulators:
            emulator.close()

    def _reset_one(self, index: int, seed: int | None) -> None:
        frames, info = self._emulators[index].reset(seed=seed)
        self._keep(index, frames, info)

    def _start(self, index: int) -> None:
        self._emulators[index].send(self._actions[index : index + 1])

    def _keep(self, index: int, frames: np.ndarray, info: AleInfo) -> None:
        self._frames[index] = frames[0]
        for key, counters in self._counters.items():
            counters[index] = info[key][0]

    def _copy_counters(self) -> AleInfo:
        return {key: counters.copy() for key, counters in self._counters.items()}
