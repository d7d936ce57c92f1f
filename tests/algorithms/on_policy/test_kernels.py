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
from rigs import SETTINGS, assert_close, collect, model_for, noise_env, on_kernels, on_torch, shake, updated
from stable_baselines3.common.env_util import make_vec_env
from torch import nn

from rl_zoo.algorithms.build import core_of
from rl_zoo.algorithms.on_policy.kernels import backend, minibatches
from rl_zoo.algorithms.on_policy.kernels.coverage import kernel_obstacle
from rl_zoo.algorithms.on_policy.kernels.policy_runner import KernelPolicy, KernelPolicyRunner
from rl_zoo.algorithms.on_policy.objective import Losses
from rl_zoo.algorithms.ppo.losses import PpoObjective
from rl_zoo.compute.kernels import scalars
from rl_zoo.compute.kernels.thread_pool import ThreadPool

# An action space, and whether to use gSDE.
HEADS = [("discrete", False), ("multi_discrete", False), ("box", False), ("matrix", False), ("box", True)]
layer_sizes = st.lists(st.integers(1, 70), max_size=3)
kernel_runner = partial(KernelPolicyRunner, pool=ThreadPool())


@pytest.fixture(autouse=True)
def small_updates_use_both_threads(monkeypatch):
    monkeypatch.setattr(backend, "PRODUCTS_WORTH_A_THREAD", 1)


@settings(max_examples=80)
@given(
    observations=st.sampled_from(["box", "discrete", "multi_discrete", "vectors"]),
    head=st.sampled_from(HEADS),
    policy_kwargs=st.fixed_dictionaries(
        {
            "net_arch": st.fixed_dictionaries({"pi": layer_sizes, "vf": layer_sizes}),
            "activation_fn": st.sampled_from([nn.Tanh, nn.ReLU]),
        }
    ),
    objective=st.builds(
        PpoObjective,
        ent_coef=st.just(0.05),
        vf_coef=st.just(0.7),
        clip_range=st.sampled_from([0.02, 0.2]),
        clip_range_vf=st.sampled_from([None, 0.02]),
        pessimistic_value_clip=st.booleans(),
    ),
    changes=st.fixed_dictionaries(
        {
            "normalize_advantage": st.booleans(),
            "batch_size": st.sampled_from([7, 23, 24, 100]),
            "max_grad_norm": st.sampled_from([0.1, np.inf]),
        }
    ),
    n_threads=st.integers(1, 2),
)
def test_updates_equal_torchs(observations, head, policy_kwargs, objective, changes, n_threads):
    actions, use_sde = head
    alias = "MultiInputPolicy" if observations == "vectors" else "MlpPolicy"
    model = model_for(noise_env(observations, actions), alias, use_sde=use_sde, policy_kwargs=policy_kwargs)
    assert kernel_obstacle(model.policy) is None
    rollout = collect(model)
    shake(model.policy)
    many_steps = replace(SETTINGS, objective=objective, **changes)
    one_step = replace(many_steps, n_epochs=1, batch_size=24)

    def compare(schedule, tolerance, names=None):
        ours = updated(on_kernels(n_threads), model.policy, rollout, *schedule)
        assert_close(ours, updated(on_torch, model.policy, rollout, *schedule), tolerance, names)

    compare([one_step], 1e-4, ["losses", "gradient"])
    compare([many_steps, many_steps], 3e-3)  # Later steps carry the rounding of earlier ones.


@pytest.mark.parametrize("limit", ["max_kl", "max_epoch_kl"])
def test_a_limit_on_the_kl_stops_at_the_same_minibatch(limit):
    model = model_for(noise_env("box", "box"))
    rollout = collect(model)
    limited = replace(SETTINGS, n_epochs=30, **{limit: 0.0045})
    expected = updated(on_torch, model.policy, rollout, limited)
    assert 3 < len(expected["losses"][0]) < 90
    assert_close(updated(on_kernels(2), model.policy, rollout, limited), expected, 1e-3, ["losses", "change", "step"])


@pytest.mark.parametrize(("actions", "use_sde"), [("multi_discrete", False), ("box", True)])
def test_a_minibatch_in_chunks_gives_torchs_update(actions, use_sde):
    # Three chunks. The second minibatch of each epoch has 11 samples, which leaves two of them empty.
    model = model_for(noise_env("box", actions), n_steps=270, use_sde=use_sde)
    rollout = collect(model)
    shake(model.policy)
    large = replace(SETTINGS, batch_size=799, n_epochs=2)
    assert_close(
        updated(on_kernels(4), model.policy, rollout, large), updated(on_torch, model.policy, rollout, large), 1e-3
    )


@pytest.mark.parametrize("batch_size", [24, 799])
def test_the_number_of_threads_changes_nothing(batch_size):
    model = model_for(noise_env("box", "box"), n_steps=270)
    rollout = collect(model)
    long_update = replace(SETTINGS, batch_size=batch_size, n_epochs=8)
    on_one = updated(on_kernels(1), model.policy, rollout, long_update)
    assert_close(updated(on_kernels(4), model.policy, rollout, long_update), on_one, tolerance=0)


@pytest.mark.parametrize(("batch_size", "n_threads"), [(256, 2), (512, 4)])
def test_a_large_minibatch_gets_more_than_two_threads(batch_size, n_threads, monkeypatch):
    model = model_for(noise_env(), n_steps=270)
    kernel = SETTINGS.objective.kernel()
    threads = []

    def noting_the_thread(thread, job):
        threads.append(thread)
        return kernel(thread, job)

    monkeypatch.setattr(PpoObjective, "kernel", lambda _: noting_the_thread)
    updated(on_kernels(4), model.policy, collect(model), replace(SETTINGS, batch_size=batch_size))
    assert sorted(threads) == list(range(n_threads))


def test_the_columns_of_a_report_are_the_fields_of_losses():
    columns = [getattr(minibatches, field.upper()) for field in Losses._fields]
    assert columns == list(range(len(Losses._fields)))


@pytest.mark.parametrize(("actions", "use_sde"), HEADS)
def test_acting_stores_what_torch_computes_for_those_actions(actions, use_sde):
    model = model_for(noise_env("box", actions), use_sde=use_sde)
    shake(model.policy, by=1)
    rollout = collect(model, kernel_runner)
    values, log_probs, _ = model.policy.evaluate_actions(*rollout.gather(torch.arange(24)))
    torch.testing.assert_close(rollout.values.flatten(), values.flatten())
    torch.testing.assert_close(rollout.log_probs.flatten(), log_probs)


def kernel_policy_of(policy, n_envs):
    kernel_policy = KernelPolicy(policy, n_envs, ThreadPool())
    kernel_policy.refresh()
    return kernel_policy


@pytest.mark.parametrize(("actions", "use_sde"), HEADS)
def test_samples_follow_torchs_distribution(actions, use_sde):
    count = 4000
    policy = model_for(noise_env("box", actions), use_sde=use_sde).policy
    observations = np.full((count, 5), 0.5)
    with torch.no_grad():
        policy.action_net.bias.copy_(torch.linspace(-1, 1, len(policy.action_net.bias)))
        getattr(policy, "log_std", torch.zeros(1)).uniform_(-2, 0)
        if use_sde:
            policy.reset_noise(count)
        expected = policy(torch.as_tensor(observations))[0].numpy().reshape(count, -1)
    kernel_policy = kernel_policy_of(policy, count)
    sampled = kernel_policy.forward(observations, kernel_policy.draw_noise(count)).actions.reshape(count, -1)
    assert scipy.stats.ks_2samp(sampled, expected).pvalue.min() > 1e-3
    assert np.abs(np.corrcoef(sampled.T) - np.corrcoef(expected.T)).max() < 0.1


@pytest.mark.parametrize(("sde_sample_freq", "draws"), [(-1, 1), (4, 3)])
def test_gsde_keeps_its_noise_between_draws(sde_sample_freq, draws):
    # With a constant observation, an env's action changes only when its noise does.
    env = make_vec_env(lambda: gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), np.ones_like, None), 2)
    model = model_for(env, n_steps=12, use_sde=True, sde_sample_freq=sde_sample_freq)
    assert len(collect(model, kernel_runner).actions.unique()) == 2 * draws


@pytest.mark.parametrize("actions", ["discrete", "multi_discrete", "matrix"])
def test_after_training_the_kernels_predict_as_the_model_does(actions, monkeypatch):
    model = model_for(noise_env("box", actions), learning_rate=0.1).learn(48)
    observations = model.env.reset()
    expected, _ = model.predict(observations, deterministic=True)
    monkeypatch.setattr(model, "predict", None)
    predict = core_of(model).predictor(n_envs=3, deterministic=True)
    np.testing.assert_allclose(predict(observations, np.ones(3, bool)), expected, atol=1e-5, strict=True)


def test_a_model_that_has_not_trained_predicts_without_the_kernels(monkeypatch):
    model = model_for(noise_env())
    monkeypatch.setattr(model, "predict", lambda *_: ("from torch", None))
    assert core_of(model).predictor(3, deterministic=True)(model.env.reset(), np.ones(3, bool)) == "from torch"


def test_tanh_is_right_to_rounding():
    x = np.concatenate([np.linspace(-12, 12, 2001), np.geomspace(1e-20, 1e20, 200)]).astype(np.float32)
    np.testing.assert_allclose([scalars.tanh(value) for value in x], np.tanh(x.astype(float)), rtol=5e-7)


def test_nan_passes_through_the_network():
    kernel_policy = kernel_policy_of(model_for(noise_env()).policy, n_envs=1)
    assert np.isnan(kernel_policy.forward(np.full((1, 5), np.nan), noise=None).values).all()


@pytest.mark.parametrize(
    ("actions", "kwargs", "reason"),
    [
        ("multi_binary", {}, "categorical and Gaussian"),
        ("box", {"use_sde": True, "policy_kwargs": {"squash_output": True}}, "default options"),
        ("box", {"use_sde": True, "policy_kwargs": {"use_expln": True}}, "default options"),
        ("box", {"policy_kwargs": {"activation_fn": nn.GELU}}, "tanh or ReLU"),
        ("box", {"policy_kwargs": {"optimizer_class": torch.optim.SGD}}, "plain Adam or RMSprop"),
        ("box", {"policy_kwargs": {"optimizer_kwargs": {"weight_decay": 0.1}}}, "plain Adam or RMSprop"),
    ],
)
def test_what_is_not_covered_trains_in_torch(actions, kwargs, reason):
    def trained(kernels):
        return model_for(noise_env("box", actions), **kwargs).configure(kernels=kernels).learn(24)

    model = trained(kernels=True)
    assert reason in kernel_obstacle(model.policy)
    assert torch.equal(toys.weights(model), toys.weights(trained(kernels=False)))


def test_a_hook_on_a_module_is_called():
    model = model_for(noise_env())
    calls = []
    model.policy.value_net.register_forward_hook(lambda *_: calls.append("value"))
    model.learn(24)
    assert len(calls) >= 8 + 10  # Each step and each epoch.


def test_a_layer_that_a_callback_freezes_stays_as_it_is():
    model = model_for(noise_env()).learn(24)
    value_head = model.policy.value_net.weight
    head_before = value_head.detach().clone()
    all_before = toys.weights(model)
    model.learn(24, toys.Spy(lambda _: value_head.requires_grad_(False)))
    assert torch.equal(value_head, head_before)
    assert not torch.equal(toys.weights(model), all_before)


def test_a_changed_loss_is_not_trained_with_its_parents_kernel():
    class NoLoss(PpoObjective):
        def losses(self, predictions, targets):
            losses = super().losses(predictions, targets)
            return losses._replace(loss=0 * losses.loss)

    def kernels_or_torch(policy, rollout):
        return [*on_kernels()(policy, rollout), *on_torch(policy, rollout)]

    model = model_for(noise_env())
    no_loss = replace(SETTINGS, objective=NoLoss(ent_coef=0.0, vf_coef=0.5, clip_range=0.2))
    changes = updated(kernels_or_torch, model.policy, collect(model), no_loss)["change"]
    assert not any(change.any() for change in changes)
