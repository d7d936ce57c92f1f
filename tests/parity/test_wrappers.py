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


def goals():
    env = gym.make("Bits-v0", n_bits=2)
    spaces = {key: gym.spaces.Box(0, 1, (2,)) for key in env.observation_space}
    return gym.wrappers.TransformObservation(
        env, lambda seen: {key: value.astype(np.float32) for key, value in seen.items()}, gym.spaces.Dict(spaces)
    )


@pytest.mark.parametrize(
    ("name", "make", "kwargs"),
    [
        ("FrameSkip", pendulum, {"skip": 3}),
        ("HistoryWrapper", pendulum, {"horizon": 3}),
        ("HistoryWrapperObsDict", goals, {"horizon": 2}),
        ("YAMLCompatResizeObservation", lambda: gym.make("Noise-v0", observations="image"), {"shape": [12, 20]}),
        ("TruncatedOnSuccessWrapper", goals, {"reward_offset": 1.0}),
        ("ActionSmoothingWrapper", pendulum, {"smoothing_coef": 0.7}),
        ("ActionNoiseWrapper", pendulum, {"noise_std": 0.0}),
        ("DelayedRewardWrapper", pendulum, {"delay": 4}),
        ("MaskVelocityWrapper", pendulum, {}),
    ],
)
def test_same_steps_as_rl_zoo(name, make, kwargs, peer_wrappers):
    ours, theirs = (getattr(module, name)(make(), **kwargs) for module in (rl_zoo.wrappers, peer_wrappers))
    assert ours.observation_space == theirs.observation_space
    ours.action_space.seed(0)
    for seed in range(6):
        assert data_equivalence(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0])
        ended = False
        while not ended:
            action = ours.action_space.sample()
            mine, reference = ours.step(action), theirs.step(action)
            assert data_equivalence(mine[0], reference[0])
            assert mine[1:4] == pytest.approx(reference[1:4])
            ended = mine[2] or mine[3]


def test_action_noise_has_the_given_spread_and_follows_the_seed():
    def noise():
        env = rl_zoo.wrappers.ActionNoiseWrapper(pendulum(), noise_std=0.2)
        env.reset(seed=0)
        return np.concatenate([env.action(np.zeros(1, np.float32)) for _ in range(2000)])

    assert noise().std() == pytest.approx(0.2, rel=0.05)
    assert np.array_equal(noise(), noise())


@pytest.mark.parametrize("env_id", VELOCITY_INDICES)
def test_novel_ids_zero_the_velocities_only(env_id, peer_wrappers):
    masked, plain = (make_env(EnvSpec(name), seed=0) for name in (env_id.replace("-v", "NoVel-v"), env_id))
    masked.reset(), plain.reset()
    action = np.array([plain.action_space.sample()])
    expected = plain.step(action)[0]
    expected[:, peer_wrappers.MaskVelocityWrapper.velocity_indices[env_id]] = 0
    assert np.array_equal(masked.step(action)[0], expected)
