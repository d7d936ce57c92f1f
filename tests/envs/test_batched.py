"""The layers of a batched env, against SB3's own on the same envs made one by one."""

from dataclasses import replace

import numpy as np
import pytest
from batched_toys import MODES, Counters

from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import freeze
from rl_zoo.envs.batched.adapter import BatchedVecEnv
from rl_zoo.envs.factory import make_env
from rl_zoo.envs.normalization import read_normalizer

PICTURES = EnvSpec(
    "Pictures-v0", n_envs=3, normalize=freeze({"norm_obs_keys": ["vector"]}), frame_stack=3, collected_in_batches=True
)
ACTIONS = np.zeros(3, int)


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for key in expected:
        np.testing.assert_allclose(actual[key], expected[key], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_normalised_stacked_and_transposed_steps_are_sb3s(mode):
    reference = make_env(PICTURES, seed=0)
    batched = make_env(replace(PICTURES, backend="native", kwargs=freeze({"mode": mode})), seed=0)
    assert batched.observation_space == reference.observation_space
    assert_same(batched.reset(), reference.reset())
    n_episodes = 0
    for _ in range(30):
        observations, rewards, dones, infos = batched.step(ACTIONS)
        expected_observations, expected_rewards, expected_dones, expected_infos = reference.step(ACTIONS)
        assert_same(observations, expected_observations)
        np.testing.assert_allclose(rewards, expected_rewards, rtol=1e-5)
        np.testing.assert_array_equal(dones, expected_dones)
        for info, expected in zip(infos, expected_infos, strict=True):
            assert info.keys() == expected.keys()
            assert (info["chance"], info["TimeLimit.truncated"]) == (
                expected["chance"],
                expected["TimeLimit.truncated"],
            )
            if "episode" in expected:
                n_episodes += 1
                assert_same(info["terminal_observation"], expected["terminal_observation"])
                assert_same(info["episode"] | {"t": 0}, expected["episode"] | {"t": 0})
    assert n_episodes > 10
    assert_same(read_normalizer(batched), read_normalizer(reference))


def counters(mode, device=None, **settings):
    kwargs = freeze({"mode": mode, "device": device})
    env = make_env(EnvSpec("Counters-v0", kwargs=kwargs, n_envs=1, collected_in_batches=True, **settings), seed=0)
    env.reset()
    return env


@pytest.mark.parametrize("device", [None, "cpu"])
def test_reset_steps_do_not_show_in_the_statistics(device):
    def statistics_after(mode, n_steps):
        env = counters(mode, device, normalize=freeze({}))
        for _ in range(n_steps):
            env.step(ACTIONS[:1])
        return read_normalizer(env)

    # Four episodes of two steps each.
    assert_same(statistics_after("NextStep", 12), statistics_after("SameStep", 8))


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_stack_keeps_its_frames_until_the_reset_step(device):
    env = counters("NextStep", device, frame_stack=3)
    counts = [env.step(ACTIONS[:1])[0][0, ::2].tolist() for _ in range(4)]
    assert counts == [[0, 0, 1], [0, 1, 2], [0, 0, 0], [0, 0, 1]]


def test_an_env_without_last_observations_is_reported(capsys):
    class Forgetful(Counters):
        def step(self, actions):
            return *super().step(actions)[:4], {}

    env = BatchedVecEnv(Forgetful(2, "SameStep"))
    env.reset()
    infos = [env.step(ACTIONS[:2])[3] for _ in range(3)]
    env.report()
    assert infos[2][1]["terminal_observation"].tolist() == [2, 1]
    assert 'gives no info["final_obs"]' in capsys.readouterr().err


@pytest.mark.parametrize("mode", MODES)
def test_an_endless_episode_is_cut_off_for_scoring(mode):
    env = BatchedVecEnv(Counters(9, mode), on_host=True, max_steps=5)
    env.reset()
    last_info = [env.step(np.zeros(9, int))[3] for _ in range(5)][-1][8]
    assert (last_info["episode"]["l"], last_info["episode_truncated"]) == (5, True)


def test_attributes_and_methods_are_those_of_the_batched_env():
    env = BatchedVecEnv(Counters(2))
    env.set_attr("render_mode", "ansi")
    assert env.get_attr("render_mode") == ["ansi", "ansi"]
    assert len(env.env_method("render")) == 2
    with pytest.raises(ValueError, match="one render_mode for all"):
        env.set_attr("render_mode", None, indices=0)
