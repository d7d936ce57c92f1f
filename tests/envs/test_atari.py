import cv2
import gymnasium as gym
import numpy as np
import pytest
from ale_py import Action, ALEInterface, roms
from ale_py.vector_env import AtariVectorEnv

from rl_zoo.envs.backends.atari_native import NativeAtariEnv
from rl_zoo.envs.factory import make_env
from rl_zoo.workflows.playing.scoring import score_episodes

WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
HARMLESS = "gymnasium.wrappers.OrderEnforcing"
BACKENDS = pytest.mark.parametrize("native", [True, False], ids=["native", "per env"])


@pytest.fixture
def atari(spec_of):
    def make(env_id, line="", native=True, seed=0, n_envs=1, render_mode=None, **wrapper):
        wrappers = [{WRAPPER: wrapper}, *([] if native else [HARMLESS])]
        spec = spec_of(f"--env {env_id} {line}", "-params", f"env_wrapper:{wrappers}", f"n_envs:{n_envs}")
        return make_env(spec.training_env, seed, render_mode=render_mode)

    return make


def is_native(env):
    return isinstance(env.unwrapped, NativeAtariEnv)


def frames_a_step(env):
    env.reset()
    first, second = (env.step(np.zeros(env.num_envs, int))[3][0]["episode_frame_number"] for _ in range(2))
    return second - first


class Emulator:
    """The protocol on a bare emulator, one frame at a time, with no no-ops."""

    def __init__(self, game):
        self.ale = ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(roms.get_rom_path(game))
        self.actions = self.ale.getMinimalActionSet()

    def new_game(self):
        self.ale.reset_game()
        self.ale.act(Action.FIRE)
        return self.shrink(self.ale.getScreenGrayscale())

    def step(self, action):
        reward, screens = 0, []
        for _ in range(4):
            reward += self.ale.act(action)
            screens.append(self.ale.getScreenGrayscale())
            if self.ale.game_over():
                break
        return self.shrink(np.max(screens[-2:], axis=0)), reward

    @staticmethod
    def shrink(screen):
        return cv2.resize(screen, (84, 84), interpolation=cv2.INTER_AREA)


def assert_same_pixels(seen, expected):
    # Two builds of OpenCV may round a mean differently.
    assert np.abs(seen.astype(int) - np.stack(expected)).max() <= 1


@pytest.mark.parametrize(("env_id", "game", "steps"), [("Breakout-v5", "breakout", 700), ("Alien-v5", "alien", 1500)])
def test_observations_lives_and_scores_equal_a_plain_emulators(env_id, game, steps, atari):
    env, emulator = atari(env_id, noop_max=0), Emulator(game)
    blank, random = np.zeros((84, 84), np.uint8), np.random.default_rng(0)
    stack = [blank] * 3 + [emulator.new_game()]
    assert_same_pixels(env.reset()[0], stack)
    score = length = games = lives_lost = 0
    must_fire = False
    for action in random.integers(env.action_space.n, size=steps):
        lives = emulator.ale.lives()
        frame, raw = emulator.step(Action.FIRE if must_fire else emulator.actions[action])
        over = emulator.ale.game_over()
        must_fire = not over and 0 < emulator.ale.lives() < lives
        score, length, lives_lost = score + raw, length + 1, lives_lost + must_fire
        (seen,), (reward,), (done,), (info,) = env.step(np.array([action]))

        assert (reward, done, info["lives"]) == (np.sign(raw), over or must_fire, 0 if over else emulator.ale.lives())
        assert ("episode" in info, info["TimeLimit.truncated"]) == (over, False)
        if must_fire:
            assert_same_pixels(info["terminal_observation"], [*stack[1:], frame])
        if over:
            assert (info["episode"]["r"], info["episode"]["l"]) == (score, length)
            frame, score, length, games = emulator.new_game(), 0, 0, games + 1
        stack = [*([blank] * 3 if done else stack[1:]), frame]
        assert_same_pixels(seen, stack)
    assert games >= 1 and lives_lost >= 3


@pytest.mark.parametrize(("env_id", "sticky"), [("Pong-v5", 0), ("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0)])
def test_all_three_ids_skip_four_frames_once(env_id, sticky, atari, spec_of, tmp_path):
    (tmp_path / "bare.yml").write_text("atari: {policy: CnnPolicy, n_timesteps: 1}")
    bare = make_env(spec_of(f"--env {env_id} -conf bare.yml").training_env, 0)
    native, per_env = atari(env_id), atari(env_id, native=False)
    assert [is_native(env) for env in (bare, native, per_env)] == [True, True, False]
    for env in (bare, native, per_env):
        assert (frames_a_step(env), env.observation_space.shape, env.action_space.n) == (4, (4, 84, 84), 6)
    assert native.unwrapped.protocol.sticky_actions == sticky
    assert per_env.get_attr("ale")[0].getFloat("repeat_action_probability") == sticky


def test_sticky_actions_reach_the_native_emulator(atari):
    def last_frame(env_id, seed):
        env = atari(env_id, seed=seed, noop_max=0)
        env.reset()
        return [env.step(np.array([2 + step % 2]))[0] for step in range(60)]

    assert np.array_equal(last_frame("Pong-v5", 0), last_frame("Pong-v5", 1))
    assert not np.array_equal(last_frame("ALE/Pong-v5", 0), last_frame("ALE/Pong-v5", 1))


@pytest.mark.parametrize(
    ("env_id", "env_kwargs", "wrapper", "frames", "native"),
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
def test_no_argument_is_dropped(env_id, env_kwargs, wrapper, frames, native, atari):
    env = atari(env_id, env_kwargs and f"--env-kwargs {env_kwargs}", **wrapper)
    assert (frames_a_step(env), is_native(env)) == (frames, native)


def test_an_old_id_steps_per_env_and_skips_once(atari):
    env = atari("Pong-v4")
    assert not is_native(env) and 2 <= frames_a_step(env) <= 4


def test_a_users_own_preprocessing_gets_the_bare_emulator(spec_of):
    spec = spec_of(
        "--env PongNoFrameskip-v4 -params env_wrapper:gymnasium.wrappers.AtariPreprocessing frame_stack:None"
    )
    env = make_env(spec.evaluation_env, 0)
    assert (frames_a_step(env), env.observation_space.shape) == (4, (84, 84))


@BACKENDS
def test_wrapper_arguments_are_honoured(native, atari):
    env = atari(
        "Alien-v5",
        "--env-kwargs full_action_space:true",
        native,
        screen_size=64,
        clip_reward=False,
        terminal_on_life_loss=False,
    )
    assert (env.reset().shape, is_native(env)) == ((1, 4, 64, 64), native)
    random, rewards, done = np.random.default_rng(0), [], False
    while not done:
        _, (reward,), (done,), (info,) = env.step(random.integers(18, size=1))
        rewards.append(reward)
    assert (info["lives"], info["episode"]["r"], info["episode"]["l"]) == (0, sum(rewards), len(rewards))
    assert max(rewards) >= 10


class NeverFires:
    def predict(self, observations, state, starts, deterministic):
        return np.zeros(len(observations), int), None


@BACKENDS
@pytest.mark.parametrize("terminal_on_life_loss", [True, False])
def test_a_policy_that_never_fires_still_plays_whole_games(native, terminal_on_life_loss, atari):
    env = atari(
        "Breakout-v5",
        "--env-kwargs max_num_frames_per_episode:8000",
        native,
        terminal_on_life_loss=terminal_on_life_loss,
    )
    scores = score_episodes(NeverFires(), env, 2, deterministic=True)
    assert scores.truncated == (False, False)
    assert all(80 < length < 1000 for length in scores.lengths)


@BACKENDS
def test_a_capped_game_is_marked_and_the_next_has_five_lives(native, atari):
    env = atari("Breakout-v5", "--env-kwargs max_num_frames_per_episode:300", native)
    scores = score_episodes(NeverFires(), env, 2, deterministic=True)
    assert scores.truncated == (True, True)
    assert all(50 < length <= 75 for length in scores.lengths)
    assert env.step(np.zeros(1, int))[3][0]["lives"] == 5


@BACKENDS
def test_each_evaluation_starts_with_five_lives(native, atari):
    env = atari("Breakout-v5", native=native, n_envs=2)
    for seed in range(3):
        env.seed(seed)
        env.reset()
        lives = [[info["lives"] for info in env.step(np.zeros(2, int))[3]] for _ in range(60)]
        assert lives[0] == [5, 5]
        assert max(lives[-1]) < 5  # Left in mid-game, as envs are when an evaluation has its episodes.


@BACKENDS
def test_a_capped_game_ends_on_its_true_last_observation(native, atari):
    capped = atari("Pong-v5", "--env-kwargs max_episode_steps:50", native, n_envs=2)
    endless = atari("Pong-v5", native=native, n_envs=2)
    capped.reset(), endless.reset()
    open_envs = {0, 1}
    while open_envs:
        seen, _, dones, infos = capped.step(np.full(2, 2))
        expected = endless.step(np.full(2, 2))[0]
        for index in list(open_envs):
            assert np.array_equal(
                infos[index]["terminal_observation"] if dones[index] else seen[index], expected[index]
            )
            if dones[index]:
                assert infos[index]["TimeLimit.truncated"] and 196 < infos[index]["episode_frame_number"] <= 200
                assert not seen[index, :3].any()
                open_envs.remove(index)


def test_neighbouring_seeds_share_no_games_and_threads_change_nothing(spec_of):
    def noops(seed, threads):
        env = make_env(spec_of("--env Breakout-v5").training_env, seed, threads)
        env.reset()
        return [info["episode_frame_number"] for info in env.step(np.zeros(8, int))[3]]

    assert noops(1, 1) == noops(1, 3)
    assert noops(1, 2)[1:] != noops(2, 2)[:-1]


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


def test_the_rendered_twin_stays_in_step(atari):
    env, random = atari("ALE/Breakout-v5", render_mode="rgb_array"), np.random.default_rng(0)
    env.reset()
    for _ in range(400):
        seen = env.step(random.integers(4, size=1))[0][0, -1]
        (picture,) = env.get_images()
        grey = Emulator.shrink(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY))
        assert np.abs(grey.astype(int) - seen).max() < 30
    assert picture.shape == (210, 160, 3)
