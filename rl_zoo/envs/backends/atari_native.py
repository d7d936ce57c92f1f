"""ale-py's threaded vector env as an SB3 `VecEnv`, with lives, clipping and the frame cap kept here.

Left to itself, that env restarts the whole game at a lost life, hides the raw score, never presses FIRE
again, and ends a capped game on a stale frame.
"""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from ale_py import Action
from ale_py.vector_env import AtariVectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from rl_zoo.envs.atari_protocol import AtariProtocol

_NEVER = 2**31 - 1


class NativeAtariEnv(VecEnv):
    """Yields single grey frames, as `AtariWrapper` does, so that what is stacked on top is the same."""

    def __init__(self, protocol: AtariProtocol, n_envs: int, n_threads: int, render: bool = False) -> None:
        self.protocol = protocol
        size = protocol.screen_size
        self._ale = _emulators(protocol, n_envs, n_threads, img_height=size, img_width=size)
        # The native env cannot render, but a twin with the same seeds and actions stays in step.
        self._twin = (
            _emulators(protocol, n_envs, n_threads, img_height=210, img_width=160, grayscale=False) if render else None
        )
        self.render_mode = "rgb_array" if render else None
        actions = self._ale.ale.get_action_set()
        self._fire = actions.index(Action.FIRE) if Action.FIRE in actions else None
        self._start = time.time()
        self._scores, self._lengths = np.zeros(n_envs), np.zeros(n_envs, dtype=int)
        self._lives, self._lost_life = np.zeros(n_envs, dtype=int), np.zeros(n_envs, dtype=bool)
        super().__init__(n_envs, gym.spaces.Box(0, 255, (size, size, 1), np.uint8), self._ale.single_action_space)
        self.metadata["render_fps"] = 60 / protocol.frame_skip  # type: ignore[assignment]

    def reset(self) -> np.ndarray:
        # Consecutive seeds would give the runs with seeds 1 and 2 mostly the same games.
        seed = self._seeds[0]
        seeds = None if seed is None else np.random.default_rng(seed).integers(2**31, size=self.num_envs)
        self._reset_seeds()
        self._lost_life[:] = False
        self._scores[:], self._lengths[:] = 0, 0
        return self._restart(seed=seeds)

    def step_async(self, actions: np.ndarray) -> None:
        actions = np.asarray(actions).astype(np.int64).reshape(self.num_envs)
        # A single bad action would hang the native step for good.
        if actions.min() < 0 or actions.max() >= self.action_space.n:  # type: ignore[attr-defined]
            raise ValueError(f"actions {actions.tolist()} are not all in {self.action_space}")
        if self._fire is not None:
            actions[self._lost_life] = self._fire
        self._ale.send(actions)
        if self._twin:
            self._twin.send(actions)

    def step_wait(self) -> VecEnvStepReturn:
        stacks, rewards, game_over, _, info = self._ale.recv()
        if self._twin:
            self._screens = self._twin.recv()[0]
        frames, lives = _frames(stacks), info["lives"]
        # Where a game is over, the frame and the lives are already those of the next one.
        capped = ~game_over & self.protocol.is_capped(info["episode_frame_number"])
        ended = game_over | capped
        lost_life = ~game_over & (lives > 0) & (lives < self._lives)
        terminated = game_over | (lost_life & self.protocol.terminal_on_life_loss)
        self._lives, self._lost_life = lives, lost_life & ~capped
        self._scores += rewards
        self._lengths += 1

        infos: list[dict[str, Any]] = [
            {"lives": count, "episode_frame_number": frame, "TimeLimit.truncated": cut}
            for count, frame, cut in zip(
                np.where(game_over, 0, lives).tolist(),
                info["episode_frame_number"].tolist(),
                (capped & ~terminated).tolist(),
                strict=True,
            )
        ]
        for index in np.flatnonzero(terminated | capped).tolist():
            last = _frames(info["final_obs"]) if game_over[index] else frames
            infos[index]["terminal_observation"] = last[index].copy()
            if ended[index]:
                infos[index] |= self._close_game(index, capped=bool(capped[index]))
        if capped.any():
            frames = self._restart(options={"reset_mask": capped})
        rewards = np.sign(rewards) if self.protocol.clip_reward else rewards
        return frames, rewards.astype(np.float32), terminated | capped, infos

    def _restart(self, **how: Any) -> np.ndarray:
        stacks, info = self._ale.reset(**how)
        if self._twin:
            self._screens = self._twin.reset(**how)[0]
        self._lives = info["lives"]
        return _frames(stacks)

    def _close_game(self, index: int, capped: bool) -> dict[str, Any]:
        episode = {
            "r": float(self._scores[index]),
            "l": int(self._lengths[index]),
            "t": round(time.time() - self._start, 6),
        }
        self._scores[index], self._lengths[index] = 0, 0
        return {"episode": episode, "episode_truncated": capped}

    def get_images(self) -> list[np.ndarray | None]:
        return list(self._screens[:, 0]) if self._twin else [None] * self.num_envs

    def close(self) -> None:
        self._ale.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "running_score":
            return [float(self._scores[index]) for index in self._get_indices(indices)]
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise _no_single_envs(attr_name)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        raise _no_single_envs(method_name)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        # SB3 asks this to learn whether `info["episode"]` holds the true scores. It does.
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def _emulators(protocol: AtariProtocol, n_envs: int, n_threads: int, **screen: Any) -> AtariVectorEnv:
    # The constructor writes into the `metadata` that all of Gymnasium's vector envs share; give it its own.
    emulators = AtariVectorEnv.__new__(AtariVectorEnv)
    emulators.metadata = {}
    AtariVectorEnv.__init__(
        emulators,
        protocol.game,
        n_envs,
        num_threads=min(n_threads, n_envs),
        autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
        max_num_frames_per_episode=_NEVER,
        repeat_action_probability=protocol.sticky_actions,
        full_action_space=protocol.full_action_space,
        frameskip=protocol.frame_skip,
        maxpool=protocol.frame_skip > 1,
        noop_max=protocol.noop_max,
        stack_num=1,
        episodic_life=False,
        life_loss_info=False,
        reward_clipping=False,
        **screen,
    )
    return emulators


def _frames(stacks: np.ndarray) -> np.ndarray:
    return stacks[:, 0, :, :, None]


def _no_single_envs(name: str) -> AttributeError:
    return AttributeError(
        f"the native Atari env has no single envs to reach {name} on; add any env_wrapper to step per env"
    )
