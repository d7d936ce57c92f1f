"""An env whose share of the episodes is done rests, which changes no score."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from rl_zoo.config.resolve import ATARI_WRAPPER
from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import Component, freeze
from rl_zoo.envs.backends.reporting import rest_env
from rl_zoo.envs.factory import make_env
from rl_zoo.workflows.playing.scoring import RandomPlayer, score_episodes

CARTPOLE = EnvSpec("CartPole-v1", n_envs=3, training=False)
# Random games last about 180 steps, so some end by themselves and some at the cap.
BREAKOUT = EnvSpec(
    "Breakout-v5",
    kwargs=freeze({"max_num_frames_per_episode": 700}),
    n_envs=3,
    wrappers=(Component(ATARI_WRAPPER),),
    frame_stack=4,
    training=False,
)


class PixelPlayer:
    """Its actions depend on all of each observation, so that a wrong one changes the rest of the episode."""

    def __init__(self, env):
        self._random = RandomPlayer(env)
        self._n_actions = env.action_space.n

    def __call__(self, observations, episode_starts):
        sums = (observations.reshape(len(observations), -1) * 1000.0).sum(axis=1).astype(int)
        return (self._random(observations, episode_starts) + sums) % self._n_actions


def two_evaluations(spec):
    with closing(make_env(spec, seed=0)) as env:
        evaluations = []
        for seed in (1, 2):
            env.seed(seed)
            evaluations.append(score_episodes(PixelPlayer(env), env, 4, deterministic=False))
        return evaluations


@pytest.mark.parametrize("spec", [CARTPOLE, BREAKOUT], ids=["CartPole", "Breakout"])
def test_scores_are_those_of_envs_that_never_rest(spec):
    assert two_evaluations(spec) == two_evaluations(replace(spec, training=True))


def test_a_known_env_takes_only_the_steps_that_are_scored():
    with closing(make_env(CARTPOLE, seed=0)) as env:
        scores = score_episodes(RandomPlayer(env), env, 3, deterministic=False)
        assert len(set(scores.lengths)) > 1
        assert sum(env.get_attr("total_steps")) == sum(scores.lengths)


def test_a_resting_game_stands_still_while_the_others_go_on():
    with closing(make_env(BREAKOUT, seed=0, n_threads=1)) as env:
        env.reset()
        before = env.step(np.zeros(3))[3]
        rest_env(env, 1)
        after = env.step(np.zeros(3))[3]
    assert [new["frame_number"] - old["frame_number"] for old, new in zip(before, after, strict=True)] == [4, 0, 4]


def test_a_users_env_never_rests():
    with closing(make_env(EnvSpec("toys:Counter-v0", n_envs=2, training=False), seed=0)) as env:
        env.reset()
        rest_env(env, 0)
        env.step(np.array([env.action_space.sample()] * 2))
        assert env.get_attr("total_steps") == [1, 1]
