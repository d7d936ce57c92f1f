"""The native Atari backend against the protocol written out on a bare emulator, one frame at a time."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from ale_py import Action, ALEInterface, roms

from rl_zoo.envs.factory import make_env

ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
BLANK_FRAME = np.zeros((84, 84), np.uint8)


@dataclass
class ReferenceStep:
    stack: list  # The four frames that the agent sees next.
    terminal_stack: list  # The four frames that end with this step's, whether or not an episode has ended.
    raw_reward: int
    lives: int
    lost_life: bool
    game_over: bool
    score: int  # Of the game so far, with this step.
    length: int


class ReferenceGame:
    """The protocol, without no-ops and sticky actions."""

    def __init__(self, game):
        self.ale = ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(roms.get_rom_path(game))
        self.action_set = self.ale.getMinimalActionSet()
        self.must_fire = False
        self.new_game()

    def new_game(self):
        self.ale.reset_game()
        self.ale.act(Action.FIRE)
        self.score = 0
        self.length = 0
        self.start_stack(shrink(self.ale.getScreenGrayscale()))

    def start_stack(self, frame):
        self.stack = [BLANK_FRAME, BLANK_FRAME, BLANK_FRAME, frame]

    def play_four_frames(self, action):
        reward = 0
        screens = []
        for _ in range(4):
            reward += self.ale.act(action)
            screens.append(self.ale.getScreenGrayscale())
            if self.ale.game_over():
                break
        return shrink(np.max(screens[-2:], axis=0)), reward

    def step(self, action):
        lives_before = self.ale.lives()
        frame, reward = self.play_four_frames(Action.FIRE if self.must_fire else self.action_set[action])
        game_over = self.ale.game_over()
        lives = 0 if game_over else self.ale.lives()
        lost_life = 0 < lives < lives_before
        self.must_fire = lost_life
        self.score += reward
        self.length += 1
        self.stack = [*self.stack[1:], frame]

        step = ReferenceStep(
            stack=self.stack,
            terminal_stack=self.stack,
            raw_reward=reward,
            lives=lives,
            lost_life=lost_life,
            game_over=game_over,
            score=self.score,
            length=self.length,
        )
        if game_over:
            self.new_game()
        elif lost_life:
            self.start_stack(frame)
        step.stack = self.stack
        return step


def shrink(screen):
    return cv2.resize(screen, (84, 84), interpolation=cv2.INTER_AREA)


def assert_same_pixels(stack, expected_frames):
    # Two builds of OpenCV may round a mean differently.
    assert np.abs(stack.astype(int) - np.stack(expected_frames)).max() <= 1


def assert_same_step(result, expected):
    (stack,), (reward,), (done,), (info,) = result
    assert_same_pixels(stack, expected.stack)
    assert reward == np.sign(expected.raw_reward)
    assert done == (expected.game_over or expected.lost_life)
    assert info["lives"] == expected.lives
    assert info["TimeLimit.truncated"] is False
    assert ("episode" in info) == expected.game_over
    if expected.lost_life:
        assert_same_pixels(info["terminal_observation"], expected.terminal_stack)
    if expected.game_over:
        assert info["episode"]["r"] == expected.score
        assert info["episode"]["l"] == expected.length


@pytest.mark.parametrize(("env_id", "game", "n_steps"), [("Breakout-v5", "breakout", 700), ("Alien-v5", "alien", 1500)])
def test_every_step_equals_the_references(env_id, game, n_steps, spec_of):
    wrappers = [{ATARI_WRAPPER: {"noop_max": 0}}]
    env = make_env(spec_of(f"--env {env_id} -params n_envs:1", f"env_wrapper:{wrappers}").training_env, seed=0)
    reference = ReferenceGame(game)
    assert_same_pixels(env.reset()[0], reference.stack)

    n_games = 0
    n_lives_lost = 0
    for action in np.random.default_rng(0).integers(env.action_space.n, size=n_steps):
        expected = reference.step(action)
        assert_same_step(env.step(np.array([action])), expected)
        n_games += expected.game_over
        n_lives_lost += expected.lost_life

    # Otherwise the comparison has not met both kinds of ending.
    assert n_games >= 1
    assert n_lives_lost >= 3
