"""Whole runs on graphs: real ones on a GPU, and the replaying stand-in on a CPU."""

import warnings
from functools import partial

import numpy as np
import pytest
import torch
import toys
from replayed_graphs import DEVICES, record_on_cpu
from rigs import model_for, noise_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stopping import SMALL_PPO, broken_run, with_mishap
from torch import nn

from rl_zoo import api
from rl_zoo.algorithms.on_policy.backends import BackendChooser

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("error:.*eagerly")]


@pytest.fixture(autouse=True)
def replays(device, monkeypatch):
    """Makes a CPU use graphs too, and returns a list that grows with each replay."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    choose_recorder = BackendChooser._recorder
    replays = []

    def counting(record, work):
        replay = record(work)
        return lambda: replays.append(replay())

    def recorder(chooser, device):
        if not chooser.options.cuda_graphs:
            return None
        return partial(counting, choose_recorder(chooser, device) or record_on_cpu)

    monkeypatch.setattr(BackendChooser, "_recorder", recorder)
    return replays


def assert_same_change(actual, expected, start):
    assert (actual - expected).norm() <= 0.02 * (expected - start).norm()


def trained(device, cuda_graphs, callback=None, loop="sync", env=("box", "box"), **kwargs):
    """The weights before and after three updates."""
    model = model_for(noise_env(*env), n_epochs=2, device=device, **kwargs)
    model.configure(kernels=False, cuda_graphs=cuda_graphs, loop=loop)
    start = toys.weights(model)
    return start, toys.weights(model.learn(72, callback))


@pytest.mark.parametrize(
    "kwargs",
    [
        {},
        {"loop": "sebulba"},
        {"use_sde": True, "sde_sample_freq": 3},
        {"policy": "ImpalaPolicy", "env": ("image", "discrete"), "learning_rate": 1e-5},
    ],
    ids=["mlp", "sebulba", "gsde", "impala"],
)
def test_a_run_equals_the_eager_one(kwargs, device, replays):
    start, eager = trained(device, cuda_graphs=False, **kwargs)
    _, on_graphs = trained(device, cuda_graphs=True, **kwargs)
    assert len(replays) >= 3 * 2 * 2  # A gradient and a step in each epoch.
    assert_same_change(on_graphs, eager, start)


class Scaled(FlattenExtractor):
    scale = 1.0

    def forward(self, observations):
        return self.scale * super().forward(observations)


def rebind_log_std(policy, timesteps):
    policy.log_std.data = torch.full_like(policy.log_std, -timesteps / 50)


def anneal_an_attribute(policy, timesteps):
    policy.features_extractor.scale = timesteps / 10


def add_a_hook(policy, timesteps):
    if timesteps == 30:
        policy.action_net.register_forward_hook(lambda module, inputs, output: output + 1)


def replace_an_activation(policy, timesteps):
    policy.mlp_extractor.policy_net[1] = nn.ReLU()


@pytest.mark.parametrize("change", [rebind_log_std, anneal_an_attribute, add_a_hook, replace_an_activation])
def test_what_a_callback_changes_in_mid_rollout_takes_effect(change, device):
    def run(cuda_graphs):
        callback = toys.Spy(lambda spy: spy.num_timesteps >= 30 and change(spy.model.policy, spy.num_timesteps))
        return trained(device, cuda_graphs, callback, policy_kwargs={"features_extractor_class": Scaled})

    start, eager = run(cuda_graphs=False)
    with warnings.catch_warnings(record=True, action="always") as notices:
        _, on_graphs = run(cuda_graphs=True)
    assert_same_change(on_graphs, eager, start)
    texts = [str(notice.message).partition(",")[0] for notice in notices if "eagerly" in str(notice.message)]
    assert texts == ["acting runs eagerly from here", "the update runs eagerly from here"]


def test_a_weight_that_a_callback_sets_in_place_keeps_the_graphs(device):
    def run(cuda_graphs):
        return trained(device, cuda_graphs, toys.Spy(lambda spy: spy.model.policy.log_std.data.fill_(-1)))

    start, eager = run(cuda_graphs=False)
    assert_same_change(run(cuda_graphs=True)[1], eager, start)


def test_a_failure_to_compile_leaves_the_plain_graph(device, replays, monkeypatch):
    def broken_compile(function):
        raise RuntimeError("no C++ compiler")

    monkeypatch.setattr(torch, "compile", broken_compile)
    model = model_for(noise_env(), n_epochs=50, device=device).configure(compile=True)
    with pytest.warns(UserWarning, match="runs without torch.compile.*no C\\+\\+ compiler"):
        model.learn(24)
    assert len(replays) >= 2 * 50


OPTIONS = {"n_timesteps": 256, "seed": 3, "kernels": False, "eval_episodes": 1, "verbose": 0}


def final_weights(run):
    return toys.weights(api.load_agent(run, device="cpu").model)


@pytest.mark.parametrize(("algo", "hyperparams"), [("ppo", SMALL_PPO), ("a2c", {"n_steps": 8})])
def test_a_resumed_run_ends_as_an_unbroken_one(algo, hyperparams, device):
    options = OPTIONS | {"device": device, "eval_freq": -1}
    unbroken = api.train(algo, "CartPole-v1", hyperparams=hyperparams, **options)
    resumed = broken_run(algo, "CartPole-v1", with_mishap(hyperparams, [100]), **options)
    # A GPU does not repeat its results to the last bit.
    np.testing.assert_allclose(final_weights(resumed), final_weights(unbroken), rtol=0, atol=1e-5 * (device == "cuda"))


def test_evaluations_do_not_disturb_the_graphs(device):
    options = OPTIONS | {"device": device, "hyperparams": SMALL_PPO}
    evaluated = api.train("ppo", "CartPole-v1", eval_freq=50, **options)
    undisturbed = api.train("ppo", "CartPole-v1", eval_freq=-1, **options)
    assert list(evaluated.evaluations) == [50, 100, 150, 200, 250, 256]
    np.testing.assert_allclose(final_weights(evaluated), final_weights(undisturbed), rtol=0, atol=1e-5)
