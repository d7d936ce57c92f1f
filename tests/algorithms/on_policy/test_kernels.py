"""The MLP kernels against the plain torch path."""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
import torch
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import SETTINGS, assert_close, collect, model_for, noise_env, shake, updated
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from rl_zoo.algorithms.on_policy.kernels.backend import KernelLearner
from rl_zoo.algorithms.on_policy.kernels.coverage import kernel_obstacle
from rl_zoo.algorithms.on_policy.kernels.policy_runner import KernelActing, Player
from rl_zoo.algorithms.on_policy.learner import Learner
from rl_zoo.algorithms.ppo.losses import Objective
from rl_zoo.algorithms.ppo.model import quick_predictor
from rl_zoo.compute.kernels import dense
from rl_zoo.compute.kernels.normalize import fastest_step
from rl_zoo.compute.kernels.thread_pool import ThreadPool

HEADS = [("discrete", False), ("multi_discrete", False), ("box", False), ("matrix", False), ("box", True)]
layers = st.lists(st.integers(1, 70), max_size=3)


def with_threads(count):
    return partial(KernelLearner, workers=ThreadPool(count))


@settings(max_examples=80)
@given(
    observations=st.sampled_from(["box", "discrete", "multi_discrete", "vectors"]),
    head=st.sampled_from(HEADS),
    pi=layers,
    vf=layers,
    activation=st.sampled_from([nn.Tanh, nn.ReLU]),
    objective=st.builds(
        Objective,
        st.sampled_from([0.02, 0.2]),
        st.sampled_from([None, 0.02]),
        st.just(0.05),
        st.just(0.7),
        st.booleans(),
        st.booleans(),
    ),
    batch_size=st.sampled_from([7, 23, 24, 100]),
    max_grad_norm=st.sampled_from([0.1, np.inf]),
    threads=st.integers(1, 2),
)
def test_updates_equal_torchs(observations, head, pi, vf, activation, objective, batch_size, max_grad_norm, threads):
    shape = {"net_arch": {"pi": pi, "vf": vf}, "activation_fn": activation}
    kind = "MultiInputPolicy" if observations == "vectors" else "MlpPolicy"
    model = model_for(noise_env(observations, head[0]), kind, use_sde=head[1], policy_kwargs=shape)
    assert kernel_obstacle(model.policy) is None
    rollout = collect(model)
    shake(model.policy)
    several = replace(SETTINGS, objective=objective, batch_size=batch_size, max_grad_norm=max_grad_norm)
    one = replace(several, n_epochs=1, batch_size=24)
    for schedule, tolerance in [([one], 1e-4), ([several, several], 3e-3)]:
        ours, torchs = (updated(kind, model.policy, rollout, *schedule) for kind in (with_threads(threads), Learner))
        assert_close(ours, torchs, tolerance, names=None if len(schedule) > 1 else ["losses", "gradient"])


def test_target_kl_stops_at_the_same_minibatch():
    model = model_for(noise_env("box", "box"))
    rollout, early = collect(model), replace(SETTINGS, n_epochs=30, target_kl=0.003)
    ours, torchs = (updated(kind, model.policy, rollout, early) for kind in (with_threads(2), Learner))
    assert 3 < len(torchs["losses"][0]) < 90
    assert_close(ours, torchs, 1e-3, ["losses", "change", "step"])


def test_the_number_of_threads_changes_nothing():
    model = model_for(noise_env("box", "box"), n_steps=64)
    rollout, long = collect(model), replace(SETTINGS, n_epochs=40)
    assert_close(*(updated(with_threads(count), model.policy, rollout, long) for count in (1, 2)), tolerance=0)


@pytest.mark.parametrize(("actions", "use_sde"), HEADS)
def test_acting_stores_what_torch_computes_for_those_actions(actions, use_sde):
    model = model_for(noise_env("box", actions), use_sde=use_sde)
    shake(model.policy, by=1)
    rollout = collect(model, partial(KernelActing, workers=ThreadPool()))
    values, log_probs, _ = model.policy.evaluate_actions(*rollout.gather(torch.arange(24)))
    torch.testing.assert_close(rollout.values.flatten(), values.flatten())
    torch.testing.assert_close(rollout.log_probs.flatten(), log_probs)


@pytest.mark.parametrize(("actions", "use_sde"), HEADS)
def test_samples_follow_torchs_distribution(actions, use_sde):
    policy, count = model_for(noise_env("box", actions), use_sde=use_sde).policy, 4000
    with torch.no_grad():
        policy.action_net.bias.copy_(torch.linspace(-1, 1, len(policy.action_net.bias)))
        getattr(policy, "log_std", torch.zeros(1)).uniform_(-2, 0)
        observations = np.full((count, 5), 0.5)
        if use_sde:
            policy.reset_noise(count)
        expected = policy(torch.as_tensor(observations))[0].numpy().reshape(count, -1)
    player = Player(policy, count, ThreadPool())
    player.refresh()
    sampled = player.decide(observations, player.noise(count))[0].reshape(count, -1)
    assert scipy.stats.ks_2samp(sampled, expected).pvalue.min() > 1e-3
    assert np.abs(np.corrcoef(sampled.T) - np.corrcoef(expected.T)).max() < 0.1


@pytest.mark.parametrize(("every", "draws"), [(-1, 1), (4, 3)])
def test_gsde_keeps_its_noise_between_draws(every, draws):
    env = make_vec_env(lambda: gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), np.ones_like, None), 2)
    model = model_for(env, n_steps=12, use_sde=True, sde_sample_freq=every)
    assert len(collect(model, partial(KernelActing, workers=ThreadPool())).actions.unique()) == 2 * draws


@pytest.mark.parametrize("actions", ["discrete", "multi_discrete", "matrix"])
def test_evaluation_predicts_as_the_model_does(actions):
    model = model_for(noise_env("box", actions), learning_rate=0.1)
    assert quick_predictor(model, 3, deterministic=True) is None
    observations = model.learn(48).env.reset()
    expected = model.predict(observations, deterministic=True)[0]
    np.testing.assert_allclose(quick_predictor(model, 3, True)(observations), expected, atol=1e-5, strict=True)


def test_tanh_is_right_to_rounding_and_keeps_nan():
    x = np.concatenate([np.linspace(-12, 12, 2001), np.geomspace(1e-20, 1e20, 200)]).astype(np.float32)
    np.testing.assert_allclose([dense.tanh(value) for value in x], np.tanh(x.astype(float)), rtol=5e-7)
    policy = model_for(noise_env()).policy
    player = Player(policy, 1, ThreadPool())
    player.refresh()
    assert np.isnan(player.decide(np.full((1, 5), np.nan), None)[1]).all()


@pytest.mark.parametrize(
    "options", [{}, {"norm_obs": False}, {"norm_reward": False}, {"clip_obs": 1, "clip_reward": 0.5}]
)
@pytest.mark.parametrize("n_envs", [1, 3])
def test_normalisation_equals_sb3s(options, n_envs):
    ours, theirs = (VecNormalize(noise_env(n_envs=n_envs), gamma=0.9, **options) for _ in range(2))
    ours.reset(), theirs.reset()
    step, actions = fastest_step(ours), np.ones(n_envs, int)
    assert step != ours.step
    for index in range(60):
        ours.training = theirs.training = index < 50
        mine, reference = step(actions), theirs.step(actions)
        for position in range(3):
            np.testing.assert_allclose(mine[position], reference[position], rtol=1e-6, strict=True)
        for info, expected in zip(mine[3], reference[3], strict=True):
            np.testing.assert_allclose(info.get("terminal_observation", 0), expected.get("terminal_observation", 0))
        np.testing.assert_array_equal(ours.get_original_obs(), theirs.get_original_obs())
    assert vars(ours.ret_rms) == pytest.approx(vars(theirs.ret_rms))


@pytest.mark.parametrize(
    ("actions", "kwargs", "reason"),
    [
        ("multi_binary", {}, "categorical and Gaussian"),
        ("box", {"use_sde": True, "policy_kwargs": {"squash_output": True}}, "default options"),
        ("box", {"use_sde": True, "policy_kwargs": {"use_expln": True}}, "default options"),
        ("box", {"policy_kwargs": {"activation_fn": nn.GELU}}, "tanh or ReLU"),
        ("box", {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}}, "plain Adam"),
        ("box", {"policy_kwargs": {"optimizer_kwargs": {"weight_decay": 0.1}}}, "plain Adam"),
    ],
)
def test_what_is_not_covered_trains_in_torch(actions, kwargs, reason):
    model, plain = (model_for(noise_env("box", actions), **kwargs) for _ in range(2))
    assert reason in kernel_obstacle(model.policy)
    results = []
    for each in (model, plain.configure(kernels=False)):
        each.set_random_seed(0)
        results.append(toys.weights(each.learn(24)))
    assert torch.equal(*results)


def test_hooks_and_layers_frozen_along_the_way_are_honoured():
    model, calls = model_for(noise_env()), []
    hook = model.policy.value_net.register_forward_hook(lambda *_: calls.append(1))
    assert model.learn(24) and calls
    hook.remove()
    head, before = model.policy.value_net.weight, toys.weights(model)
    frozen = head.detach().clone()
    model.learn(24, toys.Spy(lambda _: head.requires_grad_(False)))
    assert torch.equal(head, frozen) and not torch.equal(toys.weights(model), before)
