"""Only envs that are built from packages that we know may be made more often than a user asked for."""

from dataclasses import replace

import gymnasium as gym
import pytest

from rl_zoo.config.imports import ImportPath
from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import Component, freeze
from rl_zoo.envs import catalog
from rl_zoo.envs.known_code import is_known_code

CARTPOLE = EnvSpec("CartPole-v1")


def wrapper(name, **kwargs):
    return (Component(ImportPath(name), freeze(kwargs)),)


@pytest.mark.parametrize(
    "spec",
    [
        CARTPOLE,
        EnvSpec("PendulumNoVel-v1"),
        EnvSpec("LunarLander-v3", kwargs=freeze({"enable_wind": True})),
        EnvSpec("Alien-v5", wrappers=wrapper("stable_baselines3.common.atari_wrappers.AtariWrapper")),
        replace(CARTPOLE, wrappers=wrapper("rl_zoo.wrappers.FrameSkip", skip=2)),
    ],
)
def test_the_envs_and_wrappers_of_our_dependencies_are_known(spec, monkeypatch):
    # Other tests import RL Zoo, which registers this id again with its own wrapper.
    monkeypatch.delitem(gym.registry, "PendulumNoVel-v1", raising=False)
    catalog._register_no_velocity_ids()
    assert is_known_code(spec)


@pytest.mark.parametrize(
    "spec",
    [
        EnvSpec("toys:Counter-v0"),
        replace(CARTPOLE, wrappers=wrapper("toy_wrappers.Curiosity")),
        replace(CARTPOLE, vec_wrappers=wrapper("gymnasium_of_mine.Wrapper")),
        replace(CARTPOLE, wrappers=wrapper("gymnasium.wrappers.TransformReward", func=lambda reward: reward)),
        replace(CARTPOLE, kwargs=freeze({"options": [ImportPath("toys.Spy")]})),
    ],
)
def test_a_users_code_anywhere_makes_an_env_unknown(spec):
    assert not is_known_code(spec)


@pytest.mark.parametrize(
    "spec",
    [
        replace(CARTPOLE, kwargs=freeze({"render_mode": "human"})),
        replace(CARTPOLE, monitor_kwargs=freeze({"filename": "episodes"})),
        replace(CARTPOLE, wrappers=wrapper("gymnasium.wrappers.RecordVideo", video_folder="videos")),
    ],
)
def test_an_env_that_renders_or_writes_files_would_be_noticed(spec):
    assert not is_known_code(spec)


@pytest.mark.parametrize("changes", [{"entry_point": lambda: None}, {"kwargs": {"on_step": lambda: None}}])
def test_a_users_code_in_the_registration_makes_an_env_unknown(changes, monkeypatch):
    monkeypatch.setitem(gym.registry, "CartPole-v1", replace(gym.registry["CartPole-v1"], **changes))
    assert not is_known_code(CARTPOLE)
