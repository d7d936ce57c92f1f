"""This backend steps Atari games in the threads of ale-py's vector env, and shows them as an SB3 `VecEnv`.

Lives, reward clipping and the frame cap are handled here. Left to itself, ale-py's env restarts the whole game at a
lost life, hides the raw score, never presses FIRE again, and ends a capped game on a stale frame.
"""

import os
import sys
import time
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from ale_py import Action
from ale_py.vector_env import AtariVectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rl_zoo.envs.atari_protocol import NO_FRAME_CAP, AtariProtocol
from rl_zoo.envs.backends.atari_separate import SeparateEmulators
from rl_zoo.envs.gym_types import Info, ResetOptions

_FRAMES_PER_SECOND = 60
_SCREEN_SHAPE = (210, 160)
_UNPINNED = -1


class NativeAtariEnv(VecEnv):
    """Plays `n_envs` games under `protocol`.

    An observation is one grey frame of shape (screen_size, screen_size, 1), as `AtariWrapper` gives, so the vector
    wrappers on top are the same for both Atari backends. With `may_rest`, a game can be left out of further steps.
    """

    def __init__(
        self, protocol: AtariProtocol, n_envs: int, n_threads: int, render: bool = False, may_rest: bool = False
    ) -> None:
        self.protocol = protocol
        frame_shape = (protocol.screen_size, protocol.screen_size)
        self._emulators: AtariVectorEnv | SeparateEmulators
        if may_rest and n_envs > 1 and not render:
            singles = [_make_emulators(protocol, 1, 1, frame_shape, grayscale=True) for _ in range(n_envs)]
            self._emulators = SeparateEmulators(singles, n_threads)
        else:
            self._emulators = _make_emulators(protocol, n_envs, n_threads, frame_shape, grayscale=True)

        # ale-py's env cannot render. A second one in colour, given the same seeds and actions, stays in step with it.
        self._render_emulators: AtariVectorEnv | None = None
        self._screens: np.ndarray | None = None  # (n_envs, 1, 210, 160, 3)
        self.render_mode = None
        if render:
            self._render_emulators = _make_emulators(protocol, n_envs, n_threads, _SCREEN_SHAPE, grayscale=False)
            self.render_mode = "rgb_array"

        action_set = self._emulators.ale.get_action_set()
        self._n_actions = len(action_set)
        self._fire_action = action_set.index(Action.FIRE) if Action.FIRE in action_set else None
        self._start_time = time.time()

        # These are all (n_envs,), and describe each env's current game.
        self._scores = np.zeros(n_envs)
        self._lengths = np.zeros(n_envs, dtype=int)
        self._lives = np.zeros(n_envs, dtype=int)
        self._must_fire = np.zeros(n_envs, dtype=bool)

        observation_space = gym.spaces.Box(0, 255, (*frame_shape, 1), np.uint8)
        super().__init__(n_envs, observation_space, self._emulators.single_action_space)
        self.metadata["render_fps"] = _FRAMES_PER_SECOND / protocol.frame_skip  # type: ignore[assignment]

    def reset(self) -> VecEnvObs:
        seeds = None
        if self._seeds[0] is not None:
            # SB3's consecutive seeds would give the runs with seeds 1 and 2 mostly the same games.
            seeds = np.random.default_rng(self._seeds[0]).integers(2**31, size=self.num_envs)
        self._reset_seeds()
        self._must_fire[:] = False
        self._scores[:] = 0
        self._lengths[:] = 0
        return self._reset_emulators(seeds=seeds)

    def step_async(self, actions: np.ndarray) -> None:
        actions = np.asarray(actions).astype(np.int64).reshape(self.num_envs)  # A copy, which may be changed below.
        # A single bad action would hang the native step for good.
        if actions.min() < 0 or actions.max() >= self._n_actions:
            raise ValueError(f"actions {actions.tolist()} are not all in {self.action_space}")
        # After a lost life, games such as Breakout wait for FIRE, and an agent that has not learned to press it would
        # stall until the frame cap. So FIRE replaces the agent's first action of each further life. SB3's wrappers take
        # an extra step for it, which one env of a batch cannot do. At the start of a game, ale-py presses it itself.
        if self._fire_action is not None:
            actions[self._must_fire] = self._fire_action
        self._emulators.send(actions)
        if self._render_emulators is not None:
            self._render_emulators.send(actions)

    def step_wait(self) -> VecEnvStepReturn:
        # Where a game is over, the emulator has reset itself: the frame and the lives are those of the next game.
        observations, rewards, game_over, _, ale_info = self._emulators.recv()
        if self._render_emulators is not None:
            self._screens = self._render_emulators.recv()[0]
        frames = _to_frames(observations)
        lives = ale_info["lives"]
        frame_numbers = ale_info["episode_frame_number"]

        # These are all (n_envs,) of bool.
        capped = ~game_over & (frame_numbers > self.protocol.last_frame_to_step_from)
        lost_life = ~game_over & (lives > 0) & (lives < self._lives)
        terminated = game_over | (lost_life & self.protocol.terminal_on_life_loss)
        dones = terminated | capped

        self._lives = lives
        self._must_fire = lost_life & ~capped  # A capped game is reset below, and so has no further life.
        self._scores += rewards
        self._lengths += 1

        infos = _step_infos(
            lives=np.where(game_over, 0, lives),
            episode_frame_numbers=frame_numbers,
            total_frame_numbers=ale_info["frame_number"],
            truncated=capped & ~terminated,
        )
        for index in np.flatnonzero(dones).tolist():
            last_frames = _to_frames(ale_info["final_obs"]) if game_over[index] else frames
            infos[index]["terminal_observation"] = last_frames[index].copy()
            if game_over[index] or capped[index]:
                infos[index]["episode"] = self._finish_game(index)
                infos[index]["episode_truncated"] = bool(capped[index])

        if capped.any():
            frames = self._reset_emulators(options={"reset_mask": capped})
        if self.protocol.clip_reward:
            rewards = np.sign(rewards)
        return frames, rewards.astype(np.float32), dones, infos

    def rest_env(self, index: int) -> None:
        """Leave one game as it stands until the next reset, if its emulator can be stopped alone."""
        if isinstance(self._emulators, SeparateEmulators):
            self._emulators.rest(index)

    def _reset_emulators(self, seeds: np.ndarray | None = None, options: ResetOptions | None = None) -> np.ndarray:
        """Start new games, in all envs or in those of a `reset_mask`, and return the frames of all envs."""
        observations, ale_info = self._emulators.reset(seed=seeds, options=options)
        if self._render_emulators is not None:
            self._screens = self._render_emulators.reset(seed=seeds, options=options)[0]
        self._lives = ale_info["lives"]
        return _to_frames(observations)

    def _finish_game(self, index: int) -> dict[str, float]:
        """Return `Monitor`'s summary of the game that has ended in one env, and start counting the next."""
        summary = {
            "r": float(self._scores[index]),
            "l": int(self._lengths[index]),
            "t": round(time.time() - self._start_time, 6),
        }
        self._scores[index] = 0
        self._lengths[index] = 0
        return summary

    def get_images(self) -> list[np.ndarray | None]:
        if self._screens is None:
            return [None] * self.num_envs
        return list(self._screens[:, 0])

    def close(self) -> None:
        self._emulators.close()

    def __getattr__(self, name: str) -> NoReturn:
        """Python calls this for an attribute that does not exist, such as the `envs` or `ale` that a callback wants."""
        raise _no_single_envs_error(name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "running_score":  # On the other backends, each env's `EpisodeReporter` answers this.
            return [float(self._scores[index]) for index in self._get_indices(indices)]
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        raise _no_single_envs_error(attr_name)

    def env_method(self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object) -> list[Any]:
        raise _no_single_envs_error(method_name)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        # SB3 asks this to learn whether `info["episode"]` holds the true scores. It does.
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def _make_emulators(
    protocol: AtariProtocol, n_envs: int, n_threads: int, frame_shape: tuple[int, int], grayscale: bool
) -> AtariVectorEnv:
    """Make ale-py's vector env, with all that `NativeAtariEnv` or the frame stack does turned off."""
    # The constructor writes into the `metadata` that all of Gymnasium's vector envs share, so give it its own first.
    emulators = AtariVectorEnv.__new__(AtariVectorEnv)
    emulators.metadata = {}
    n_threads = min(n_threads, n_envs)
    AtariVectorEnv.__init__(
        emulators,
        protocol.game,
        n_envs,
        num_threads=n_threads,
        thread_affinity_offset=0 if _has_a_thread_for_each_core(n_threads) else _UNPINNED,
        autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
        repeat_action_probability=protocol.sticky_actions,
        full_action_space=protocol.full_action_space,
        frameskip=protocol.frame_skip,
        maxpool=protocol.frame_skip > 1,
        noop_max=protocol.noop_max,
        img_height=frame_shape[0],
        img_width=frame_shape[1],
        grayscale=grayscale,
        max_num_frames_per_episode=NO_FRAME_CAP,
        stack_num=1,
        episodic_life=False,
        life_loss_info=False,
        reward_clipping=False,
    )
    return emulators


def _has_a_thread_for_each_core(n_threads: int) -> bool:
    """Only then are the threads pinned, which keeps Linux from waking two on one core.

    ale-py pins them to the first cores. With fewer threads than cores, every run on the machine would share those.
    """
    return sys.platform == "linux" and os.sched_getaffinity(0) == set(range(n_threads))


def _to_frames(observations: np.ndarray) -> np.ndarray:
    """View ale-py's stacks of one frame, (n_envs, 1, height, width), as (n_envs, height, width, 1)."""
    return observations[:, 0, :, :, None]


def _step_infos(
    lives: np.ndarray, episode_frame_numbers: np.ndarray, total_frame_numbers: np.ndarray, truncated: np.ndarray
) -> list[Info]:
    """Turn arrays of shape (n_envs,) into a dict for each env, with the keys that ale-py's single env and SB3 give."""
    columns = (lives.tolist(), episode_frame_numbers.tolist(), total_frame_numbers.tolist(), truncated.tolist())
    return [
        {"lives": n_lives, "episode_frame_number": in_game, "frame_number": in_all, "TimeLimit.truncated": is_truncated}
        for n_lives, in_game, in_all, is_truncated in zip(*columns, strict=True)
    ]


def _no_single_envs_error(name: str) -> AttributeError:
    return AttributeError(
        f"the native Atari env has no single envs to reach {name} on; "
        "--env-kwargs obs_type:rgb gives each env its own emulator, which is slower"
    )
