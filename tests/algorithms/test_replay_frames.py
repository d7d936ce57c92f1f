"""A replay buffer of images holds each frame once, and gives what SB3's plain one gives."""

import io
import pickle
import pickletools
import tracemalloc
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
import toys
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

import rl_zoo
from rl_zoo import api
from rl_zoo.algorithms.replay_frames import share_frames, shares_frames
from rl_zoo.runs.folder import RunFolder
from rl_zoo.saving.importers.sb3_replay_buffer import load_replay_buffer
from rl_zoo.workflows.training import memory

SCREEN = spaces.Box(0, 255, (1, 32, 32), np.uint8)
FRAME_BYTES = 32 * 32
ONE_ARRAY = {"optimize_memory_usage": True, "handle_timeout_termination": False}
BUFFERS = {
    "plain": ReplayBuffer,
    "one array": partial(ReplayBuffer, **ONE_ARRAY),
    "n steps": partial(NStepReplayBuffer, n_steps=3),
    "dict": DictReplayBuffer,
}
EVENTS = ["move", "stand still", "black out", "lose a life", "game over", "time limit"]


class Game(gym.Env):
    """Goes through `events` again and again. After a lost life, the next episode starts on the same screen."""

    action_space = spaces.Discrete(3)

    def __init__(self, events=("move",), is_dict=False):
        self.observation_space = SCREEN
        if is_dict:
            self.observation_space = spaces.Dict(screen=SCREEN, clock=spaces.Box(0, np.inf, (1,)))
        self.events = events
        self.event = "game over"
        self.time = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.event != "lose a life":
            self.draw()
        return self.observe(), {}

    def step(self, action):
        self.event = self.events[self.time % len(self.events)]
        self.time += 1
        if self.event == "black out":
            self.screen = np.zeros_like(self.screen)
        elif self.event != "stand still":
            self.draw()
        terminated = self.event in ("lose a life", "game over")
        return self.observe(), float(self.time), terminated, self.event == "time limit", {}

    def draw(self):
        self.screen = self.np_random.integers(256, size=SCREEN.shape, dtype=np.uint8)

    def observe(self):
        if isinstance(self.observation_space, spaces.Dict):
            return {"screen": self.screen, "clock": np.array([self.time], np.float32)}
        return self.screen


def games(*events_of_envs, is_dict=False, n_stack=4):
    env = DummyVecEnv([partial(Game, events, is_dict) for events in events_of_envs])
    return VecFrameStack(env, n_stack)


def played(algorithm, env, n_steps, **arguments):
    """A model that has filled its buffer with random play, and learned nothing."""
    policy = "MlpPolicy"
    arguments = {"buffer_size": 100, "policy_kwargs": {"net_arch": []}, **arguments}
    model = algorithm(policy, env, learning_starts=10**9, train_freq=1, seed=0, device="cpu", **arguments)
    return model.learn(n_steps)


def sampled(buffer):
    np.random.seed(0)
    return buffer.sample(64)._asdict()


def assert_same_samples(buffer, reference):
    torch.testing.assert_close(sampled(buffer), sampled(reference), rtol=0, atol=0)


def n_frames_held(buffer):
    arrays = [buffer.observations, buffer.next_observations]
    return len({id(frame) for array in arrays for frame in array.frames.flat if any(frame)})


@settings(max_examples=60)
@given(
    kind=st.sampled_from(list(BUFFERS)),
    events_of_envs=st.lists(st.lists(st.sampled_from(EVENTS), min_size=1, max_size=8), min_size=1, max_size=3),
    n_stack=st.integers(1, 4),
    n_rows=st.integers(2, 12),
    shared_from=st.integers(0, 15),
)
def test_its_samples_equal_sb3s(kind, events_of_envs, n_stack, n_rows, shared_from):
    env = games(*events_of_envs, is_dict=kind == "dict", n_stack=n_stack)
    arguments = (n_rows * env.num_envs, env.observation_space, env.action_space, "cpu", env.num_envs)
    ours = BUFFERS[kind](*arguments)
    stock = BUFFERS[kind](*arguments)
    # It lends SB3's handling of an episode's last observation.
    model = stable_baselines3.DQN.__new__(stable_baselines3.DQN)
    model._vec_normalize_env = None
    env.seed(0)
    observations = env.reset()
    for step in range(30):
        if step == shared_from:
            share_frames(ours)
        actions = np.full(env.num_envs, step % 3)
        outcome = env.step(actions)
        for buffer in (ours, stock):
            model._last_obs = observations
            model._store_transition(buffer, actions, *outcome)
        observations = outcome[0]
        if step % 4 == 1:
            assert_same_samples(ours, stock)
    assert shares_frames(ours)


def test_a_step_adds_one_frame_and_a_reset_one_more():
    events = ["move"] * 9 + ["game over"]
    buffer = played(rl_zoo.DQN, games(events, events), n_steps=100).replay_buffer
    assert n_frames_held(buffer) == 100 + 10


def test_memory_is_flat_once_the_buffer_is_full():
    model = played(rl_zoo.DQN, games(["move"]), n_steps=1)
    tracemalloc.start()
    model.learn(150, reset_num_timesteps=False)
    when_full = tracemalloc.get_traced_memory()[0]
    model.learn(300, reset_num_timesteps=False)
    later = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert later - when_full < 30 * FRAME_BYTES


@pytest.mark.filterwarnings("error")
def test_a_buffer_whose_plain_arrays_would_take_terabytes_is_built():
    env = games(["move"])
    env.observation_space = spaces.Box(0, 255, (1, 1000, 1000), np.uint8)
    model = rl_zoo.DQN("MlpPolicy", env, buffer_size=1_000_000, policy_kwargs={"net_arch": []})
    assert model.replay_buffer.observations.shape == (1_000_000, 1, 1, 1000, 1000)
    assert model.buffer_size == 1_000_000


def test_a_users_buffer_class_keeps_plain_arrays():
    class Own(ReplayBuffer):
        pass

    buffer = played(rl_zoo.DQN, games(["move"]), n_steps=1, replay_buffer_class=Own).replay_buffer
    assert type(buffer.observations) is np.ndarray
    assert buffer.buffer_size == 100


class TestItsPickle:
    @pytest.fixture
    def model(self):
        model = played(rl_zoo.DQN, games(EVENTS, ["move"]), n_steps=120)
        model.save_replay_buffer("ours")
        return model

    def test_it_names_nothing_of_ours(self, model):
        texts = [argument for _, argument, _ in pickletools.genops(Path("ours.pkl").read_bytes())]
        assert not [text for text in texts if isinstance(text, str) and "rl_zoo" in text]

    def test_it_has_each_frame_once(self, model):
        assert Path("ours.pkl").stat().st_size < 150 * FRAME_BYTES

    def test_stock_sb3_loads_it_and_goes_on(self, model):
        stock = played(stable_baselines3.DQN, games(EVENTS, ["move"]), n_steps=120)
        stock.load_replay_buffer("ours")
        stock.learn(20, reset_num_timesteps=False)
        np.random.seed(0)
        model.learn(20, reset_num_timesteps=False)
        assert type(stock.replay_buffer.observations) is np.ndarray
        np.testing.assert_array_equal(stock.replay_buffer.observations, model.replay_buffer.observations)

    @pytest.mark.parametrize("writer", [rl_zoo.DQN, stable_baselines3.DQN], ids=["ours", "stock"])
    def test_we_load_it_with_shared_frames(self, writer, model):
        file = io.BytesIO()
        played(writer, games(EVENTS, ["move"]), n_steps=120).save_replay_buffer(file)
        file.seek(0)
        fresh = played(rl_zoo.DQN, games(["move"], ["move"]), n_steps=2)
        fresh.load_replay_buffer(file)
        assert_same_samples(fresh.replay_buffer, model.replay_buffer)
        assert n_frames_held(fresh.replay_buffer) <= n_frames_held(model.replay_buffer)


QUICK = {"seed": 0, "eval_freq": -1, "verbose": 0}
NOISE = {
    "env_kwargs": {"observations": "channels_first"},
    "buffer_size": 40,
    "learning_starts": 1000,
    "policy_kwargs": {"net_arch": []},
}
STACKED = NOISE | {"frame_stack": 4}
DICT = {"env_kwargs": {"observations": "dict"}, "policy": "MultiInputPolicy"}
IN_ONE_ARRAY = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}


def train(*arguments, hyperparams, **options):
    """The run, and its replay buffer."""
    spy = toys.Spy(lambda spy: None)
    run = api.train(*arguments, hyperparams=hyperparams | {"callback": spy}, **options, **QUICK)
    return run, spy.model.replay_buffer


@pytest.mark.parametrize("settings", [{}, DICT], ids=["box", "dict"])
@pytest.mark.parametrize(("first_core", "core"), [("fast", "fast"), ("fast", "sb3"), ("sb3", "fast")])
def test_a_warm_start_has_the_transitions_in_the_form_of_its_own_core(first_core, core, settings):
    hyperparams = NOISE | settings
    parent, saved = train(
        "dqn", "Noise-v0", hyperparams=hyperparams, n_timesteps=20, core=first_core, save_replay_buffer=True
    )
    _, buffer = train(hyperparams=hyperparams, trained_agent=parent.path, n_timesteps=4, core=core)
    assert shares_frames(buffer) == (core == "fast")
    buffer.pos = 20
    assert_same_samples(buffer, saved)


def test_a_warm_start_does_not_read_sb3s_plain_images_into_memory():
    hyperparams = STACKED | {"buffer_size": 4000}
    parent, _ = train("dqn", "Noise-v0", hyperparams=hyperparams, n_timesteps=8, core="sb3", save_replay_buffer=True)
    path = RunFolder.at(parent.path).replay_buffer
    _, buffer = train("dqn", "Noise-v0", hyperparams=hyperparams, n_timesteps=4)
    tracemalloc.start()
    load_replay_buffer(buffer, path, truncate_last_trajectory=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10
    assert_same_samples(buffer, pickle.loads(path.read_bytes()))


def test_a_warm_start_refuses_frames_of_the_wrong_size():
    parent, buffer = train("dqn", "Noise-v0", hyperparams=NOISE, n_timesteps=4)
    buffer.observations.frames[0, 0, 0] = b"short"
    RunFolder.at(parent.path).replay_buffer.write_bytes(pickle.dumps(buffer))
    with pytest.raises(api.InputError, match="its frames are not of 36x40 pixels"):
        train(hyperparams={}, trained_agent=parent.path, n_timesteps=4)


@pytest.mark.parametrize(
    ("first_settings", "new_settings"),
    [
        pytest.param({}, {"buffer_size": 10}, id="smaller"),
        pytest.param({}, IN_ONE_ARRAY, id="two arrays"),
        pytest.param(IN_ONE_ARRAY, {"buffer_size": 99, "optimize_memory_usage": False}, id="one array"),
        pytest.param(DICT, {"buffer_size": 10}, id="dict"),
    ],
)
def test_a_resume_keeps_a_loaded_buffer_of_another_size_or_layout(first_settings, new_settings):
    parent, _ = train("dqn", "Noise-v0", hyperparams=NOISE | first_settings, n_timesteps=16, save_replay_buffer=True)
    _, unbroken = train(hyperparams=new_settings, trained_agent=parent.path, n_timesteps=16)
    stopped, _ = train(hyperparams=new_settings, trained_agent=parent.path, n_timesteps=8)
    _, resumed = train(hyperparams=new_settings, resume=stopped.path, n_timesteps=16)
    assert_same_samples(resumed, unbroken)


def test_frames_are_still_shared_after_a_resume():
    stopped, _ = train("dqn", "Noise-v0", hyperparams=STACKED, n_timesteps=32)
    _, unbroken = train("dqn", "Noise-v0", hyperparams=STACKED, n_timesteps=36)
    _, resumed = train(hyperparams={}, resume=stopped.path, n_timesteps=36)
    n_frames_in_a_stack = 8  # The first write after a resume has no earlier one to look at.
    assert n_frames_held(resumed) <= n_frames_held(unbroken) + n_frames_in_a_stack


def test_a_transition_of_breakout_takes_under_8_kb_in_memory_and_in_resume_state():
    hyperparams = {"buffer_size": 300, "policy": "MlpPolicy", "policy_kwargs": {"net_arch": []}}
    run, buffer = train("dqn", "Breakout-v5", hyperparams=hyperparams, n_timesteps=300)
    folder = RunFolder.at(run.path)
    growth = folder.state(300).stat().st_size - folder.state(0).stat().st_size
    assert buffer.dones.sum() >= 5
    assert growth / 300 < 8000
    assert n_frames_held(buffer) * 84 * 84 / 300 < 7800


@pytest.mark.parametrize(("core", "size"), [("fast", "7.1 GB"), ("sb3", "56.5 GB")])
def test_the_estimate_of_memory_counts_what_the_core_stores(core, size, monkeypatch, refused):
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**9)
    message = refused(f"train --algo dqn --env Breakout-v5 --core {core} -params buffer_size:1e6")
    assert f"the replay buffer would take at least {size}" in message
