"""The Atari protocol on one emulator, for settings that the native env cannot honour."""

from typing import Any, SupportsFloat

import gymnasium as gym
from stable_baselines3.common.atari_wrappers import AtariWrapper

from rl_zoo.envs.atari_protocol import AtariProtocol


def emulator_kwargs(protocol: AtariProtocol, kwargs: dict[str, Any]) -> dict[str, Any]:
    """`gym.make`'s arguments, less the skipping and the cap that `AtariGame` takes over."""
    kept = {name: value for name, value in kwargs.items() if name != "max_episode_steps" or protocol.emulator_skip != 1}
    return kept | {"frameskip": protocol.emulator_skip, "max_num_frames_per_episode": None}


class AtariGame(gym.Wrapper):
    """SB3's `AtariWrapper`, plus the cap, a true restart, and FIRE where a lost life ends no episode."""

    def __init__(self, env: gym.Env, protocol: AtariProtocol, **kwargs: Any) -> None:
        kwargs["frame_skip"] = protocol.wrapper_skip
        super().__init__(AtariWrapper(env, **kwargs))
        self._protocol = protocol
        self._ale = env.get_wrapper_attr("ale")
        meanings = env.get_wrapper_attr("get_action_meanings")()
        self._fire = meanings.index("FIRE") if "FIRE" in meanings else None
        self._lost_life = self._stepping = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        # `AtariWrapper` plays on unless the game is over, which would carry lost lives into the next evaluation.
        if seed is not None or self._stepping:
            self._end_game()
        self._lost_life = self._stepping = False
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        lives = self._ale.lives()
        if self._lost_life and self._fire is not None:
            action = self._fire
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._lost_life = 0 < self._ale.lives() < lives
        if not self._ale.game_over() and self._protocol.is_capped(self._ale.getEpisodeFrameNumber()):
            truncated = True
            self._end_game()
        self._stepping = not (terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _end_game(self) -> None:
        self.env.set_wrapper_attr("was_real_done", True, force=False)
