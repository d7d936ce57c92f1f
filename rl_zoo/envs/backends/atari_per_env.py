"""This wrapper plays the Atari protocol on a single emulator, for settings that the native backend cannot honour."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from stable_baselines3.common.atari_wrappers import AtariWrapper

from rl_zoo.envs.atari_protocol import AtariProtocol
from rl_zoo.envs.gym_types import ResetOptions, ResetResult, StepResult


def emulator_kwargs(protocol: AtariProtocol, env_kwargs: Mapping[str, object]) -> dict[str, object]:
    """Return the arguments for `gym.make`, without the skipping and the cap that `AtariProtocolWrapper` takes over."""
    kwargs = {**env_kwargs, "frameskip": protocol.emulator_skip, "max_num_frames_per_episode": None}
    if protocol.emulator_skip == 1:
        # Gymnasium's time limit would count single frames. The protocol has it as a part of `max_frames`.
        kwargs.pop("max_episode_steps", None)
    return kwargs


class AtariProtocolWrapper(gym.Wrapper):
    """Stands in for SB3's `AtariWrapper`, and adds three things to it.

    It truncates a game at the frame cap, starts a new game when it is reset in the middle of one, and presses FIRE
    after a lost life that does not end the episode.
    """

    def __init__(self, env: gym.Env, protocol: AtariProtocol, **wrapper_kwargs: Any) -> None:
        wrapper_kwargs["frame_skip"] = protocol.wrapper_skip
        super().__init__(AtariWrapper(env, **wrapper_kwargs))
        self._last_frame_to_step_from = protocol.last_frame_to_step_from
        self._ale = env.get_wrapper_attr("ale")
        action_names = env.get_wrapper_attr("get_action_meanings")()
        self._fire_action = action_names.index("FIRE") if "FIRE" in action_names else None
        self._has_lost_life = False
        self._is_mid_episode = False

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        # `AtariWrapper` plays on unless the game is over, which would carry lost lives into the next evaluation.
        if seed is not None or self._is_mid_episode:
            self._start_new_game_at_reset()
        self._has_lost_life = False
        self._is_mid_episode = False
        return self.env.reset(seed=seed, options=options)

    def step(self, action: object) -> StepResult:
        # Games such as Breakout wait for FIRE after a lost life, and an agent that never presses it would stall. SB3's
        # `FireResetEnv` presses it only at a reset, which does not follow a lost life when whole games are scored.
        if self._has_lost_life and self._fire_action is not None:
            action = self._fire_action
        lives_before = self._ale.lives()
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._has_lost_life = 0 < self._ale.lives() < lives_before
        if not self._ale.game_over() and self._ale.getEpisodeFrameNumber() > self._last_frame_to_step_from:
            truncated = True
            self._start_new_game_at_reset()
        self._is_mid_episode = not (terminated or truncated)
        return observation, reward, terminated, truncated, info

    def _start_new_game_at_reset(self) -> None:
        """Tell SB3's `EpisodicLifeEnv`, if it is there, that the game is over."""
        self.env.set_wrapper_attr("was_real_done", True, force=False)
