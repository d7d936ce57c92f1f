import threading
import time

import numpy as np
import pytest
import torch
import toys
from rigs import model_for, noise_env
from stable_baselines3.common.logger import KVWriter, Logger

from rl_zoo import api
from rl_zoo.algorithms.on_policy.collector import Actor, ActorSettings
from rl_zoo.algorithms.on_policy.kernels.backend import KernelLearner
from rl_zoo.algorithms.on_policy.kernels.policy_runner import KernelActing
from rl_zoo.algorithms.on_policy.learner import Learner, UpdateSettings
from rl_zoo.algorithms.on_policy.loops import clone_policy
from rl_zoo.algorithms.on_policy.policy_runner import Acting
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.algorithms.ppo.losses import Objective
from rl_zoo.compute.kernels.thread_pool import ThreadPool
from rl_zoo.envs.backends.groups import GroupedVecEnv


def serial_run(model, updates, kernels, lag):
    """One thread, no queues. The actor gets the learner's weights before the update, or after it."""
    rollout, own = Rollout(model.policy, model.n_steps, model.n_envs), clone_policy(model.policy, model.device)
    acting = KernelActing(model.policy, rollout, ThreadPool()) if kernels else Acting(model.policy, rollout)
    learner = KernelLearner(own, rollout, ThreadPool()) if kernels else Learner(own, rollout)
    actor = Actor(acting, model.env.step, model.env.reset(), np.ones(model.n_envs, bool))
    settings = UpdateSettings(Objective(0.2, None, 0.0, 0.5, True), 3e-4, 10, model.batch_size, 0.5, None)
    for _ in range(updates):
        if not lag:
            model.policy.load_state_dict(own.state_dict())
        actor.collect(ActorSettings(0.99, 0.95, -1), lambda step: True)
        model.policy.load_state_dict(own.state_dict())
        learner.shuffle = np.random.default_rng(np.random.randint(2**31)).permutation
        learner.update(settings)
    model.policy.load_state_dict(own.state_dict())
    return toys.weights(model)


@pytest.mark.parametrize("kernels", [False, True])
@pytest.mark.parametrize(("actions", "use_sde"), [("discrete", False), ("box", True)])
def test_it_equals_a_serial_run_with_a_lag_of_one_update(kernels, actions, use_sde):
    def fresh():
        return model_for(noise_env("box", actions), batch_size=12, use_sde=use_sde)

    threaded = toys.weights(fresh().configure(loop="sebulba", kernels=kernels).learn(5 * 24))
    assert torch.equal(threaded, serial_run(fresh(), 5, kernels, lag=True))
    assert not torch.equal(threaded, serial_run(fresh(), 5, kernels, lag=False))


def test_acting_goes_on_during_an_update_and_both_waits_are_logged(monkeypatch):
    update, stepped, logged = Learner.update, threading.Event(), []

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
    assert logged[-1]["time/actor_wait"] > 0 == logged[-1]["time/learner_wait"]


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("side", ["actor", "learner"])
def test_an_error_on_either_side_ends_both(side, error, monkeypatch):
    def fail(*_):
        raise error("broken")

    if side == "learner":
        monkeypatch.setattr(Learner, "_step", fail)
    # An update that would take hours, if it were not cancelled.
    model = model_for(noise_env(), n_epochs=10**8).configure(loop="sebulba", kernels=False)
    before = set(threading.enumerate())
    with pytest.raises(error, match="broken"):
        model.learn(10**6, toys.Spy(lambda spy: side == "actor" and spy.num_timesteps > 30 and fail()))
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


def test_atari_in_groups_repeats_and_plays_without_them():
    hyperparams = {"n_envs": 3, "n_steps": 16, "batch_size": 24, "n_epochs": 1}
    options = {"n_timesteps": 144, "seed": 1, "loop": "sebulba", "eval_freq": -1, "verbose": 0}
    runs = [api.train("ppo", "Breakout-v5", hyperparams=hyperparams, **options) for _ in range(2)]
    agents = [api.load_agent(run) for run in runs]
    assert torch.equal(*(toys.weights(agent.model) for agent in agents))
    assert len(list(runs[0].path.glob("*.monitor.csv"))) == 3
    assert agents[0].make_env().reset().shape == (1, 4, 84, 84)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--algo a2c --loop sebulba", "--loop needs our PPO core"),
        ("--core sb3 --bfloat16", "--bfloat16 needs our PPO core"),
        ("--loop sebulbar", "did you mean sebulba?"),
        ("--learner-device cpu", "only the sebulba loop"),
        ("--loop sebulba --learner-device cuda:99", "--learner-device cuda:99"),
        ("--env-groups 9", "at most n_envs"),
        ("--env-groups 2 -params normalize:true", "must be 1 with normalize"),
    ],
)
def test_options_that_cannot_apply_are_refused(line, message, refused):
    assert message in refused(f"train {line}")
