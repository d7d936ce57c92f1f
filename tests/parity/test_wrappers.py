"""Our wrappers against RL Zoo's, on the same seeds and actions."""

import importlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import rl_zoo.wrappers
from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.catalog import VELOCITY_INDICES
from rl_zoo.envs.factory import make_env


@pytest.fixture
def peer_wrappers():
    return importlib.import_module("rl_zoo3.wrappers")


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=11)


def goal_env():
    """Make a goal-based env whose observations are Box spaces."""
    env = gym.make("Bits-v0", n_bits=2)
    box_space = gym.spaces.Dict({key: gym.spaces.Box(0, 1, (2,)) for key in env.observation_space})

    def to_floats(observation):
        return {key: value.astype(np.float32) for key, value in observation.items()}

    return gym.wrappers.TransformObservation(env, to_floats, box_space)


def image_env():
    return gym.make("Noise-v0", observations="image")


# From a wrapper's name to the env that it is tried on, and its arguments.
WRAPPERS = {
    "FrameSkip": (pendulum, {"skip": 3}),
    "HistoryWrapper": (pendulum, {"horizon": 3}),
    "HistoryWrapperObsDict": (goal_env, {"horizon": 2}),
    "YAMLCompatResizeObservation": (image_env, {"shape": [12, 20]}),
    "TruncatedOnSuccessWrapper": (goal_env, {"reward_offset": 1.0}),
    "ActionSmoothingWrapper": (pendulum, {"smoothing_coef": 0.7}),
    "ActionNoiseWrapper": (pendulum, {"noise_std": 0.0}),
    "DelayedRewardWrapper": (pendulum, {"delay": 4}),
    "MaskVelocityWrapper": (pendulum, {}),
}


def wrapped_env(module, name):
    make_inner_env, kwargs = WRAPPERS[name]
    return getattr(module, name)(make_inner_env(), **kwargs)


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_has_rl_zoos_observation_space(name, peer_wrappers):
    assert wrapped_env(rl_zoo.wrappers, name).observation_space == wrapped_env(peer_wrappers, name).observation_space


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_plays_the_same_episodes_as_rl_zoos(name, peer_wrappers):
    ours = wrapped_env(rl_zoo.wrappers, name)
    theirs = wrapped_env(peer_wrappers, name)
    ours.action_space.seed(0)
    for seed in range(6):
        observation, _ = ours.reset(seed=seed)
        their_observation, _ = theirs.reset(seed=seed)
        assert data_equivalence(observation, their_observation)
        has_ended = False
        while not has_ended:
            action = ours.action_space.sample()
            observation, reward, terminated, truncated, _ = ours.step(action)
            their_observation, their_reward, their_terminated, their_truncated, _ = theirs.step(action)
            assert data_equivalence(observation, their_observation)
            assert reward == pytest.approx(their_reward)
            assert terminated == their_terminated
            assert truncated == their_truncated
            has_ended = terminated or truncated


def action_noise(n_actions):
    env = rl_zoo.wrappers.ActionNoiseWrapper(pendulum(), noise_std=0.2)
    env.reset(seed=0)
    return np.concatenate([env.action(np.zeros(1, np.float32)) for _ in range(n_actions)])


def test_action_noise_has_the_given_spread():
    assert action_noise(2000).std() == pytest.approx(0.2, rel=0.05)


def test_action_noise_follows_the_envs_seed():
    assert np.array_equal(action_noise(100), action_noise(100))


@pytest.mark.parametrize("env_id", VELOCITY_INDICES)
def test_a_novel_id_zeroes_only_the_velocities(env_id, peer_wrappers):
    plain_env = make_env(EnvSpec(env_id), seed=0)
    masked_env = make_env(EnvSpec(env_id.replace("-v", "NoVel-v")), seed=0)
    plain_env.reset()
    masked_env.reset()
    actions = np.array([plain_env.action_space.sample()])

    expected, *_ = plain_env.step(actions)
    expected[:, peer_wrappers.MaskVelocityWrapper.velocity_indices[env_id]] = 0
    observations, *_ = masked_env.step(actions)
    assert np.array_equal(observations, expected)
