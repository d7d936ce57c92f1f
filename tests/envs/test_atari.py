"""The Atari protocol, on the native backend and per env."""

import re
from pathlib import Path

import cv2
import gymnasium as gym
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv

from rl_zoo.envs.backends.atari_native import NativeAtariEnv
from rl_zoo.envs.factory import make_env
from rl_zoo.workflows.playing.scoring import score_episodes

ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
# It changes nothing, but any second wrapper rules out the native backend.
HARMLESS_WRAPPER = "gymnasium.wrappers.OrderEnforcing"
STICKY_ACTIONS = {"Pong-v5": 0, "ALE/Pong-v5": 0.25, "PongNoFrameskip-v4": 0}

on_both_backends = pytest.mark.parametrize("native", [True, False], ids=["native", "per env"])
for_all_three_ids = pytest.mark.parametrize("env_id", STICKY_ACTIONS)


@pytest.fixture
def atari(spec_of):
    """Makes a training env under `AtariWrapper`, which gets the remaining keyword arguments."""

    def make(env_id, env_kwargs="", *, native=True, seed=0, n_envs=1, render_mode=None, **wrapper_kwargs):
        wrappers = [{ATARI_WRAPPER: wrapper_kwargs}]
        if not native:
            wrappers.append(HARMLESS_WRAPPER)
        flags = f"--env {env_id} --env-kwargs {env_kwargs}" if env_kwargs else f"--env {env_id}"
        spec = spec_of(flags, "-params", f"env_wrapper:{wrappers}", f"n_envs:{n_envs}")
        return make_env(spec.training_env, seed, render_mode=render_mode)

    return make


class NeverFires:
    """A `Predictor` that always takes action 0, the no-op."""

    def __call__(self, observations, episode_starts):
        return np.zeros(len(observations), int)


def is_native(env):
    return isinstance(env.unwrapped, NativeAtariEnv)


def info_after_noop(env, key):
    """Take a no-op, and return one value of each env's info."""
    _, _, _, infos = env.step(np.zeros(env.num_envs, int))
    return [info[key] for info in infos]


def frames_per_step(env):
    env.reset()
    first = info_after_noop(env, "episode_frame_number")[0]
    second = info_after_noop(env, "episode_frame_number")[0]
    return second - first


def assert_is_standard_pong(env):
    assert frames_per_step(env) == 4
    assert env.observation_space.shape == (4, 84, 84)
    assert env.action_space.n == 6


@for_all_three_ids
def test_an_entry_without_wrappers_gets_the_standard_protocol(env_id, spec_of):
    Path("bare.yml").write_text("atari: {policy: CnnPolicy, n_timesteps: 1}")
    env = make_env(spec_of(f"--env {env_id} -conf bare.yml").training_env, seed=0)
    assert is_native(env)
    assert_is_standard_pong(env)


@for_all_three_ids
def test_the_native_backend_plays_an_id_by_its_standard_protocol(env_id, atari):
    env = atari(env_id)
    assert is_native(env)
    assert_is_standard_pong(env)
    assert env.unwrapped.protocol.sticky_actions == STICKY_ACTIONS[env_id]


@for_all_three_ids
def test_the_per_env_backend_plays_an_id_by_its_standard_protocol(env_id, atari):
    env = atari(env_id, native=False)
    assert not is_native(env)
    assert_is_standard_pong(env)
    (emulator,) = env.get_attr("ale")
    assert emulator.getFloat("repeat_action_probability") == STICKY_ACTIONS[env_id]


@pytest.mark.parametrize(("env_id", "is_sticky"), [("Pong-v5", False), ("ALE/Pong-v5", True)])
def test_sticky_actions_reach_the_native_emulator(env_id, is_sticky, atari):
    def observations_of_wiggling(seed):
        env = atari(env_id, seed=seed, noop_max=0)
        env.reset()
        return [env.step(np.array([2 + step % 2]))[0] for step in range(60)]

    # Without no-ops, sticky actions are the only chance in the game.
    depends_on_seed = not np.array_equal(observations_of_wiggling(seed=0), observations_of_wiggling(seed=1))
    assert depends_on_seed == is_sticky


@pytest.mark.parametrize(
    ("env_id", "env_kwargs", "wrapper_kwargs", "frames", "native"),
    [
        ("ALE/Pong-v5", "frameskip:1", {}, 4, True),
        ("ALE/Pong-v5", "frameskip:4", {}, 4, True),
        ("ALE/Pong-v5", "", {"frame_skip": 1}, 4, True),
        ("Pong-v5", "frameskip:3", {}, 3, True),
        ("PongNoFrameskip-v4", "", {"frame_skip": 2}, 2, True),
        ("PongNoFrameskip-v4", "", {"frame_skip": 1}, 1, True),
        ("Pong-v5", "frameskip:2", {"frame_skip": 3}, 6, False),
        ("Pong-v5", "difficulty:1", {}, 4, False),
        ("PongNoFrameskip-v0", "", {}, 4, False),
    ],
)
def test_no_argument_is_dropped(env_id, env_kwargs, wrapper_kwargs, frames, native, atari):
    env = atari(env_id, env_kwargs, **wrapper_kwargs)
    assert frames_per_step(env) == frames
    assert is_native(env) == native


def test_an_old_id_keeps_only_its_own_random_skip(atari):
    env = atari("Pong-v4")
    assert not is_native(env)
    assert 2 <= frames_per_step(env) <= 4


def test_a_users_own_preprocessing_gets_the_bare_emulator(spec_of):
    spec = spec_of(
        "--env PongNoFrameskip-v4 -params env_wrapper:gymnasium.wrappers.AtariPreprocessing frame_stack:None"
    )
    env = make_env(spec.evaluation_env, seed=0)
    assert frames_per_step(env) == 4
    assert env.observation_space.shape == (84, 84)


@on_both_backends
def test_wrapper_arguments_are_honoured(native, atari):
    wrapper_kwargs = {"screen_size": 64, "clip_reward": False, "terminal_on_life_loss": False}
    env = atari("Alien-v5", "full_action_space:true", native=native, **wrapper_kwargs)
    assert is_native(env) == native
    assert env.reset().shape == (1, 4, 64, 64)

    rng = np.random.default_rng(0)
    rewards = []
    done = False
    while not done:
        _, (reward,), (done,), (info,) = env.step(rng.integers(18, size=1))
        rewards.append(reward)

    assert max(rewards) >= 10
    # The first episode was the whole game.
    assert info["lives"] == 0
    assert info["episode"]["r"] == sum(rewards)
    assert info["episode"]["l"] == len(rewards)


@on_both_backends
@pytest.mark.parametrize("terminal_on_life_loss", [True, False])
def test_a_policy_that_never_fires_still_plays_whole_games(native, terminal_on_life_loss, atari):
    env = atari(
        "Breakout-v5", "max_num_frames_per_episode:8000", native=native, terminal_on_life_loss=terminal_on_life_loss
    )
    scores = score_episodes(NeverFires(), env, 2, deterministic=True)
    assert scores.truncated == (False, False)
    assert all(80 < length < 1000 for length in scores.lengths)


@on_both_backends
def test_a_capped_game_is_marked_as_truncated(native, atari):
    env = atari("Breakout-v5", "max_num_frames_per_episode:300", native=native)
    scores = score_episodes(NeverFires(), env, 2, deterministic=True)
    assert scores.truncated == (True, True)
    assert all(50 < length <= 75 for length in scores.lengths)


@on_both_backends
def test_the_game_after_a_capped_one_has_five_lives(native, atari):
    env = atari("Breakout-v5", "max_num_frames_per_episode:300", native=native)
    score_episodes(NeverFires(), env, 2, deterministic=True)
    assert info_after_noop(env, "lives") == [5]


@on_both_backends
def test_each_evaluation_starts_with_five_lives(native, atari):
    env = atari("Breakout-v5", native=native, n_envs=2)
    for seed in range(3):
        env.seed(seed)
        env.reset()
        lives = [info_after_noop(env, "lives") for _ in range(60)]
        assert lives[0] == [5, 5]
        assert max(lives[-1]) < 5  # Left in mid-game, as envs are when an evaluation has its episodes.


@on_both_backends
def test_a_capped_game_ends_on_its_true_last_observation(native, atari):
    capped = atari("Pong-v5", "max_episode_steps:50", native=native, n_envs=2)
    endless = atari("Pong-v5", native=native, n_envs=2)
    capped.reset()
    endless.reset()
    actions = np.full(2, 2)
    in_first_game = {0, 1}
    while in_first_game:
        observations, _, dones, infos = capped.step(actions)
        expected, _, _, _ = endless.step(actions)
        for index in sorted(in_first_game):
            if not dones[index]:
                assert np.array_equal(observations[index], expected[index])
                continue
            assert np.array_equal(infos[index]["terminal_observation"], expected[index])
            assert infos[index]["TimeLimit.truncated"]
            assert 196 < infos[index]["episode_frame_number"] <= 200
            assert not observations[index, :3].any()  # The next game's stack starts blank.
            in_first_game.remove(index)


@pytest.fixture
def starting_frames(spec_of):
    """Gives the frame at which each of four games starts, which the random no-ops decide."""

    def play(seed, n_threads):
        env = make_env(spec_of("--env Breakout-v5 -params n_envs:4").training_env, seed, n_threads)
        env.reset()
        return info_after_noop(env, "episode_frame_number")

    return play


def test_the_number_of_threads_changes_no_game(starting_frames):
    assert starting_frames(seed=1, n_threads=1) == starting_frames(seed=1, n_threads=3)


def test_neighbouring_seeds_share_no_games(starting_frames):
    # With consecutive seeds, env 1 of the first run would be env 0 of the second.
    assert starting_frames(seed=1, n_threads=2)[1:] != starting_frames(seed=2, n_threads=2)[:-1]


def test_an_action_out_of_range_raises_instead_of_hanging(atari):
    env = atari("Breakout-v5")
    env.reset()
    for action in (4, -1):
        with pytest.raises(ValueError, match="not all in Discrete"):
            env.step(np.array([action]))


def test_gymnasiums_shared_metadata_is_left_alone(atari, monkeypatch):
    monkeypatch.setattr(gym.vector.VectorEnv, "metadata", {})
    atari("Breakout-v5")
    assert AtariVectorEnv.metadata == {}


def test_the_rendered_picture_stays_in_step_with_the_observation(atari):
    env = atari("ALE/Breakout-v5", render_mode="rgb_array")
    rng = np.random.default_rng(0)
    env.reset()
    for _ in range(400):
        (stack,), _, _, _ = env.step(rng.integers(4, size=1))
        (picture,) = env.get_images()
        assert picture.shape == (210, 160, 3)
        grey = cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (84, 84), interpolation=cv2.INTER_AREA)
        assert np.abs(grey.astype(int) - stack[-1]).max() < 30


@on_both_backends
def test_the_info_counts_all_frames(native, atari):
    env = atari("Pong-v5", native=native)
    env.reset()
    first = info_after_noop(env, "frame_number")[0]
    assert info_after_noop(env, "frame_number")[0] == first + 4


@pytest.mark.parametrize("n_groups", [1, 2])
@pytest.mark.parametrize("reach", [lambda env: env.envs[0].unwrapped.ale, lambda env: env.get_attr("ale")[0]])
def test_reaching_for_the_emulator_names_a_flag_with_which_that_works(reach, n_groups, spec_of):
    line = f"--env Breakout-v5 --env-groups {n_groups} -params n_envs:2"
    with pytest.raises(AttributeError, match="gives each env its own emulator") as refusal:
        reach(make_env(spec_of(line).training_env, seed=0))
    flag = re.search(r"--env-kwargs \S+", str(refusal.value))[0]
    assert reach(make_env(spec_of(f"{line} {flag}").training_env, seed=0)).lives() == 5
