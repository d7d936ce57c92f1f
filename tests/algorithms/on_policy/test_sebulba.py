import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toys
from rigs import model_for, noise_env, on_kernels, on_torch
from stable_baselines3.common.logger import KVWriter, Logger

from rl_zoo import api
from rl_zoo.algorithms.on_policy import loops
from rl_zoo.algorithms.on_policy.collector import CollectSettings, RolloutCollector
from rl_zoo.algorithms.on_policy.kernels.policy_runner import KernelPolicyRunner
from rl_zoo.algorithms.on_policy.learner import Learner
from rl_zoo.algorithms.on_policy.loops import clone_policy
from rl_zoo.algorithms.on_policy.policy_runner import PolicyRunner
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.algorithms.on_policy.torch_backend import TorchBackend
from rl_zoo.compute.kernels.thread_pool import ThreadPool
from rl_zoo.envs.backends.groups import GroupedVecEnv


def serial_run(model, n_updates, kernels, lag):
    """The weights after a run in one thread. With `lag`, each rollout is collected before the last update is seen."""
    rollout = Rollout(model.policy, model.n_steps, model.n_envs)
    runner = KernelPolicyRunner(model.policy, rollout, ThreadPool()) if kernels else PolicyRunner(model.policy, rollout)
    collector = RolloutCollector(runner, model.env.step)
    steps = [SimpleNamespace(new_obs=model.env.reset(), dones=np.ones(model.n_envs, bool))]
    learner_policy = clone_policy(model.policy, model.device)
    make_backends = on_kernels() if kernels else on_torch
    learner = Learner(learner_policy, rollout, make_backends(learner_policy, rollout))
    model.set_logger(Logger(None, []))
    for _ in range(n_updates):
        if not lag:
            model.policy.load_state_dict(learner_policy.state_dict())
        settings = CollectSettings(steps[-1].new_obs, steps[-1].dones, 0.99, 0.95, -1)
        collector.collect(settings, lambda step: steps.append(step) or True)
        model.policy.load_state_dict(learner_policy.state_dict())
        learner.shuffle = np.random.default_rng(np.random.randint(2**31)).permutation
        learner.update(model._update_settings(1.0))
    model.policy.load_state_dict(learner_policy.state_dict())
    return toys.weights(model)


@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize(("actions", "use_sde"), [("discrete", False), ("box", True)])
def test_it_equals_a_serial_run_with_a_lag_of_one_update(kernels, actions, use_sde):
    def fresh():
        return model_for(noise_env("box", actions), batch_size=12, use_sde=use_sde)

    threaded = toys.weights(fresh().configure(loop="sebulba", kernels=kernels).learn(5 * 24))
    assert torch.equal(threaded, serial_run(fresh(), 5, kernels, lag=True))
    assert not torch.equal(threaded, serial_run(fresh(), 5, kernels, lag=False))


def test_the_collector_gets_ahead_of_a_slow_update(monkeypatch):
    update = Learner.update
    stepped = threading.Event()
    logged = []

    def patient_update(learner, settings):
        assert stepped.wait(60)
        time.sleep(0.05)
        return update(learner, settings)

    class Writer(KVWriter):
        def write(self, values, *_):
            logged.append(dict(values))

    monkeypatch.setattr(Learner, "update", patient_update)
    model = model_for(noise_env()).configure(loop="sebulba", kernels=False)
    model.set_logger(Logger(None, [Writer()]))
    model.learn(3 * 24, toys.Spy(lambda spy: spy.num_timesteps == 48 and stepped.set()))
    assert logged[-1]["time/actor_wait"] > 0
    assert logged[-1]["time/learner_wait"] == 0


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("side", ["collector", "learner"])
def test_an_error_on_either_side_ends_both(side, error, monkeypatch):
    def fail(*_):
        raise error("broken")

    if side == "learner":
        monkeypatch.setattr(TorchBackend, "step", fail)
    # An update that would take hours, if it were not cancelled.
    model = model_for(noise_env(), n_epochs=10**8).configure(loop="sebulba", kernels=False)
    before = set(threading.enumerate())
    with pytest.raises(error, match="broken"):
        model.learn(10**6, toys.Spy(lambda spy: side == "collector" and spy.num_timesteps > 30 and fail()))
    assert set(threading.enumerate()) <= before


def test_groups_store_what_each_of_their_envs_saw():
    env = GroupedVecEnv([noise_env("box", "box", count) for count in (2, 1)])
    model = model_for(env, learning_rate=0.0, n_steps=10)
    spy = toys.Spy(lambda spy: (spy.locals["new_obs"], spy.locals["clipped_actions"]))
    buffer = model.learn(30, spy).rollout_buffer

    plain = noise_env("box", "box", 3)
    plain.reset()
    for step, (observations, actions) in enumerate(spy.seen[:-1]):
        np.testing.assert_array_equal(plain.step(actions)[0], observations)
        np.testing.assert_allclose(buffer.observations[step + 1], observations, rtol=1e-6)
        np.testing.assert_array_equal(buffer.actions[step].clip(-0.5, 1.5), actions)


@pytest.fixture(scope="module")
def two_atari_runs(tmp_path_factory):
    """The same seed twice, with the envs in groups of two and one."""
    hyperparams = {"n_envs": 3, "n_steps": 16, "batch_size": 24, "n_epochs": 1}
    options = {"n_timesteps": 144, "seed": 1, "loop": "sebulba", "eval_freq": -1, "verbose": 0, "num_threads": 1}
    logs = tmp_path_factory.mktemp("logs")
    return [api.train("ppo", "Breakout-v5", hyperparams=hyperparams, log_folder=logs, **options) for _ in range(2)]


def test_atari_in_groups_repeats(two_atari_runs):
    first, second = (api.load_agent(run).model for run in two_atari_runs)
    assert torch.equal(toys.weights(first), toys.weights(second))


def test_each_env_of_each_group_has_a_monitor_file(two_atari_runs):
    assert len(list(two_atari_runs[0].path.glob("*.monitor.csv"))) == 3


def test_an_agent_that_was_trained_in_groups_plays_in_one_env(two_atari_runs):
    assert api.load_agent(two_atari_runs[0]).make_env().reset().shape == (1, 4, 84, 84)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--algo trpo --loop sebulba", "--loop needs our core"),
        ("--algo dqn --loop sebulba", "the sebulba loop is for ppo"),
        ("--core sb3 --bfloat16", "--bfloat16 needs our core"),
        ("--loop sebulbar", "did you mean sebulba?"),
        ("--learner-device cpu", "only the sebulba loop"),
        ("--loop sebulba --learner-device cuda:99", "--learner-device cuda:99"),
        ("--env-groups 9", "at most n_envs"),
        ("--env-groups 2 -params normalize:true", "must be 1 with normalize"),
    ],
)
def test_options_that_cannot_apply_are_refused(line, message, refused):
    assert message in refused(f"train {line}")


def sebulba_run(change, at_step=30, kernels=True):
    """Four rollouts of 24 steps, with a callback that calls `change` on the policy once."""
    model = model_for(noise_env("box", "box")).configure(loop="sebulba", kernels=kernels)
    return model.learn(96, toys.Spy(lambda spy: spy.num_timesteps == at_step and change(spy.model.policy))).policy


@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize("at_step", [6, 30, 96], ids=["before any update", "during one", "in the last rollout"])
def test_a_weight_that_a_callback_sets_is_kept(at_step, kernels):
    log_std = sebulba_run(lambda policy: policy.log_std.data[0].fill_(-3), at_step, kernels).log_std
    # Learning goes on from the new value, and the weights beside it are not touched.
    assert 0 < abs(log_std[0] + 3) < 0.05
    assert 0 < abs(log_std[1]) < 0.05


def test_a_layer_that_a_callback_freezes_is_frozen_for_the_learner_too():
    policy = sebulba_run(lambda policy: policy.log_std.requires_grad_(False), at_step=6)
    assert not policy.log_std.any()


def test_an_option_that_a_callback_gives_the_optimiser_reaches_the_learner():
    policy = sebulba_run(lambda policy: policy.optimizer.param_groups[0].update(eps=1e9), at_step=6)
    assert policy.log_std.abs().max() < 1e-9


def test_a_replaced_layer_is_an_error_rather_than_lost():
    with pytest.raises(api.TrainingError, match="needs --loop sync"):
        sebulba_run(lambda policy: policy.add_module("extra", torch.nn.Identity()), kernels=False)


def test_the_learners_thread_is_put_on_its_own_device(monkeypatch):
    entered = []
    monkeypatch.setattr(loops, "on_device", lambda device: entered.append(threading.current_thread()) or nullcontext())
    sebulba_run(lambda policy: None, kernels=False)
    assert [thread.name.startswith("learner") for thread in entered] == [True] * 4
