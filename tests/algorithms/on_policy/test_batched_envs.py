"""The on-policy core on batched envs. The `cuda` cases skip without a GPU."""

import sys
from contextlib import ExitStack, suppress

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
import toys
from batched_toys import MODES, Counters
from replayed_graphs import DEVICES, OneDevice, needs_cuda, recorder_for
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy

import rl_zoo
from rl_zoo.algorithms.core import CoreOptions
from rl_zoo.algorithms.on_policy.backends import BackendChooser
from rl_zoo.algorithms.on_policy.collector import CollectSettings
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.distribution_checks import no_distribution_checks
from rl_zoo.compute.process_group import SINGLE_PROCESS
from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import freeze
from rl_zoo.envs.factory import make_env
from rl_zoo.errors import InputError, TrainingError

pytestmark = pytest.mark.filterwarnings("error:.*eagerly")

GAMMA = 0.9
N_STEPS = 12
# How the core computes, the policy's device, and that of the env's tensors.
WAYS = [
    ("torch", "cpu", None),
    ("torch", "cpu", "cpu"),
    ("kernels", "cpu", None),
    ("kernels", "cpu", "cpu"),
    ("graphs", "cpu", "cpu"),
    pytest.param("graphs", "cuda", "cuda", marks=needs_cuda),
    pytest.param("graphs", "cuda", None, marks=needs_cuda),
]


class AtRolloutEnd(BaseCallback):
    def __init__(self, function):
        super().__init__()
        self._function = function

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self._function(self.model, self.model.rollout_buffer)


@pytest.fixture
def ppo(monkeypatch):
    """Make a PPO whose returns are plain discounted sums."""

    def make(env, backend="torch", device="cpu", loop="sync", **kwargs):
        if backend == "graphs":
            monkeypatch.setattr(BackendChooser, "_recorder", lambda *_: recorder_for(device))
        kwargs = {"n_steps": N_STEPS, "batch_size": 16, "n_epochs": 2, "gamma": GAMMA, "gae_lambda": 1, **kwargs}
        model = rl_zoo.PPO("MlpPolicy", env, seed=0, device=device, **kwargs)
        return model.configure(kernels=backend == "kernels", loop=loop)

    return make


def value_of(model, count, index):
    with torch.no_grad():
        return model.policy.predict_values(torch.tensor([[count, index]], device=model.device).float()).item()


@pytest.mark.parametrize(("backend", "device", "env_device"), WAYS)
@pytest.mark.parametrize("mode", MODES)
def test_returns_stay_within_an_episode_and_bootstrap_time_limits(ppo, mode, backend, device, env_device):
    checked = []

    def check(model, rollout):
        for index in range(4):
            length = index + 2
            period = length + (mode == "NextStep")
            after_the_end = value_of(model, length, index) if index % 2 else 0
            for t in range(N_STEPS // period * period):
                count = t % period
                assert rollout.observations[t, index].tolist() == [count, index]
                if mode == "NextStep":
                    assert rollout.reset_steps[t, index] == (count == length)
                if count < length:
                    steps_left = length - count
                    expected = sum(GAMMA**k for k in range(steps_left)) + GAMMA**steps_left * after_the_end
                    assert rollout.returns[t, index] == pytest.approx(expected, abs=1e-3)
                    checked.append(t)

    ppo(Counters(mode=mode, device=env_device), backend, device).learn(4 * N_STEPS, AtRolloutEnd(check))
    assert len(checked) > 30


def spoil_reset_steps(model, rollout):
    """Whatever is computed from such a row changes."""
    is_reset_step = rollout.reset_steps
    assert is_reset_step.any()
    for name in ("advantages", "returns", "values", "log_probs", "observations"):
        column = getattr(rollout, name).copy()
        column[is_reset_step] -= 5
        setattr(rollout, name, column)


@pytest.mark.parametrize(
    ("backend", "loop"), [("torch", "sync"), ("kernels", "sync"), ("graphs", "sync"), ("torch", "sebulba")]
)
def test_a_reset_step_is_never_learned_from(ppo, backend, loop):
    start = toys.weights(ppo(Counters()))
    plain = ppo(Counters(), backend, loop=loop).learn(96)
    spoiled = ppo(Counters(), backend, loop=loop).learn(96, AtRolloutEnd(spoil_reset_steps))
    assert torch.equal(toys.weights(spoiled), toys.weights(plain))
    assert not torch.equal(toys.weights(plain), start)
    assert spoiled.logger.name_to_value == plain.logger.name_to_value or loop == "sebulba"  # That logs its waits.


def test_a2c_never_learns_from_a_reset_step():
    def trained(callback):
        model = rl_zoo.A2C("MlpPolicy", Counters(), n_steps=6, normalize_advantage=True, seed=0, device="cpu")
        return toys.weights(model.configure(kernels=False).learn(48, callback))

    assert torch.equal(trained(AtRolloutEnd(spoil_reset_steps)), trained(None))


@pytest.mark.parametrize("mode", MODES)
def test_the_models_recent_episodes_leave_out_reset_steps(ppo, mode):
    model = ppo(Counters(mode=mode)).learn(4 * N_STEPS)
    assert {(episode["r"], episode["l"]) for episode in model.ep_info_buffer} == {(2, 2), (3, 3), (4, 4), (5, 5)}
    assert list(model.ep_success_buffer) == [episode["l"] == 2 for episode in model.ep_info_buffer]
    assert model.num_timesteps == 4 * N_STEPS


def test_a_same_step_env_gives_the_weights_of_sb3s_vector_env(ppo):
    def make():
        return gym.make("CartPole-v1", max_episode_steps=9)

    batched = gym.vector.SyncVectorEnv([make] * 4, autoreset_mode="SameStep")
    expected = ppo(stable_baselines3.common.vec_env.DummyVecEnv([make] * 4)).learn(96)
    assert torch.equal(toys.weights(ppo(batched).learn(96)), toys.weights(expected))


@pytest.mark.parametrize("kwargs", [{}, {"use_sde": True, "policy_kwargs": {"squash_output": True}}])
@pytest.mark.parametrize("device", DEVICES)
def test_tensors_give_the_weights_of_arrays(ppo, device, kwargs):
    env = Counters(device=device, continuous=True)
    on_tensors = ppo(env, device=device, **kwargs).learn(96)
    on_arrays = ppo(Counters(continuous=True), device=device, **kwargs).learn(96)
    torch.testing.assert_close(toys.weights(on_tensors), toys.weights(on_arrays), atol=1e-4, rtol=0)
    assert env.actions.device.type == device
    assert env.actions.abs().max() <= 0.1


def counters(n_envs=4, **kwargs):
    """With every layer that there is."""
    spec = EnvSpec(
        "Counters-v0",
        kwargs=freeze(kwargs),
        n_envs=n_envs,
        normalize=freeze({}),
        frame_stack=2,
        collected_in_batches=True,
    )
    return make_env(spec, seed=0)


class LastStepError(Exception):
    """It ends a rollout just before the one wait that it needs."""


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("continuous", [False, True])
def test_no_step_waits_for_the_device(device, mode, continuous):
    """A meta tensor has no data, so a wait raises. On a GPU, torch is told to raise."""
    env = counters(mode=mode, device=device, continuous=continuous)
    policy = ActorCriticPolicy(env.observation_space, env.action_space, lambda _: 1e-3).to(device)
    steps = []

    def on_step(step):
        steps.append(step)
        if device == "cuda":  # The first step sets up.
            torch.cuda.set_sync_debug_mode("error")
        if len(steps) == N_STEPS:
            raise LastStepError
        return True

    with ExitStack() as stack, OneDevice(), no_distribution_checks(), suppress(LastStepError):
        if device == "cuda":
            stack.callback(torch.cuda.set_sync_debug_mode, "default")
        settings = CollectSettings(env.reset(), np.ones(4, bool), GAMMA, 1, -1)
        chooser = BackendChooser(CoreOptions(kernels=False, cuda_graphs=False), SINGLE_PROCESS, stack)
        chooser.collector(policy, Rollout(policy, N_STEPS, 4), env).collect(settings, on_step)
    last = steps[N_STEPS - 1]
    assert {tensor.device.type for tensor in (last.new_obs, last.rewards, last.dones, last.actions)} == {device}


@pytest.mark.parametrize("mode", MODES)
def test_the_python_of_a_rollout_does_not_grow_with_the_envs(ppo, mode):
    def lines_run(n_envs):
        env = counters(n_envs, mode=mode)
        env.unwrapped.vector_env._index %= 4  # So that episodes end all the time.
        model = ppo(env, n_steps=6, batch_size=6 * n_envs, n_epochs=1, stats_window_size=2)
        lines = []

        def trace(frame, event, argument):
            lines.append(None)
            return trace

        earlier_trace = sys.gettrace()
        sys.settrace(trace)
        try:
            model.learn(6 * n_envs)
        finally:
            sys.settrace(earlier_trace)
        return len(lines)

    lines_run(8)  # This one imports.
    few = lines_run(8)
    # SB3 makes a list of seeds and one of options at each reset, with a line for each env.
    assert lines_run(408) - few < 3 * 400


def test_a_callback_can_read_infos_and_change_rewards(ppo):
    seen = []

    class Meddler(BaseCallback):
        def _on_step(self):
            seen.append(self.locals["infos"][1])
            self.locals["rewards"] *= 0
            return True

    model = ppo(Counters(device="cpu"), bootstrap_time_limits=False).learn(4 * N_STEPS, Meddler())
    assert not model.rollout_buffer.rewards.any()
    assert [info["reset_step"] for info in seen[:5]] == [False, False, False, True, False]
    assert seen[2]["terminal_observation"].tolist() == [3, 1]
    assert (seen[2]["TimeLimit.truncated"], seen[2]["episode"]["l"], seen[2]["count"]) == (True, 3, 3)


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_nan_reward_stops_training_before_the_update(ppo, device):
    env = gym.wrappers.vector.TransformReward(Counters(device=device), lambda rewards: rewards * np.nan)
    with pytest.raises(TrainingError, match="returned NaN"):
        ppo(env).learn(48)


def test_stock_sb3_loads_a_model_that_was_trained_on_tensors(ppo):
    model = ppo(Counters(device="cpu")).learn(48)
    model.save("model.zip")
    loaded = stable_baselines3.PPO.load("model.zip", device="cpu")
    assert torch.equal(toys.weights(loaded), toys.weights(model))
    assert rl_zoo.PPO.load("model.zip", Counters(2), device="cpu").configure(kernels=False).learn(1).num_timesteps == 24


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_a_replay_buffer_gets_the_true_last_observations(mode):
    model = rl_zoo.DQN("MlpPolicy", Counters(mode=mode, device="cpu"), buffer_size=48, learning_starts=99, device="cpu")
    buffer = model.configure(kernels=False).learn(48).replay_buffer
    np.testing.assert_array_equal(buffer.next_observations - buffer.observations, np.broadcast_to([1, 0], (12, 4, 2)))
    np.testing.assert_array_equal(buffer.timeouts, buffer.dones * [0, 1, 0, 1])
    assert buffer.dones.sum(0).tolist() == [6, 4, 3, 2]


class OwnBuffer(RolloutBuffer):
    pass


@pytest.mark.parametrize(
    ("algorithm", "kwargs", "message"),
    [
        ("DQN", {}, "would take for a transition"),
        ("PPO", {"rollout_buffer_class": OwnBuffer}, "a batched env needs our core"),
        ("A2C", {"n_steps": 1}, "n_steps has to be at least 2"),
    ],
)
def test_what_would_learn_from_reset_steps_is_refused(algorithm, kwargs, message):
    with pytest.raises(InputError, match=message):
        getattr(rl_zoo, algorithm)("MlpPolicy", Counters(), **kwargs)
