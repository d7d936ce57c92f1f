"""Acting and learning with the Nature CNN's kernels, against the plain torch path."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from rigs import SETTINGS, assert_close, collect, model_for, noise_env, on_kernels, on_torch, shake, updated

from rl_zoo.algorithms.on_policy.kernels.coverage import kernel_obstacle
from rl_zoo.algorithms.on_policy.kernels.policy_runner import KernelPolicyRunner
from rl_zoo.compute.kernels.thread_pool import ThreadPool
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import Component
from rl_zoo.envs.factory import make_env

ATARI_WRAPPER = Component(ImportPath("stable_baselines3.common.atari_wrappers.AtariWrapper"))


@pytest.fixture(scope="module", params=["Breakout", "Alien", "Enduro"])
def played(request):
    """A policy, and 80 real frames that it has played through the kernels. The games repeat less and less."""
    env = make_env(EnvSpec(f"{request.param}-v5", n_envs=2, wrappers=(ATARI_WRAPPER,), frame_stack=4), seed=0)
    model = model_for(env, "CnnPolicy", n_steps=40)
    assert kernel_obstacle(model.policy) is None
    shake(model.policy)
    return model.policy, collect(model, partial(KernelPolicyRunner, pool=ThreadPool(2)))


def test_acting_stores_what_torch_computes(played):
    policy, rollout = played
    values, log_probs, _ = policy.evaluate_actions(*rollout.gather(torch.arange(80)))
    torch.testing.assert_close(rollout.values.flatten(), values.flatten())
    torch.testing.assert_close(rollout.log_probs.flatten(), log_probs)


def test_one_gradient_equals_torchs(played):
    one_step = replace(SETTINGS, n_epochs=1, batch_size=80)
    ours = updated(on_kernels(2), *played, one_step)
    assert_close(ours, updated(on_torch, *played, one_step), 1e-3, ["losses", "gradient"])


def test_several_steps_equal_torchs(played):
    several_steps = replace(SETTINGS, batch_size=32, learning_rate=1e-5)
    assert_close(updated(on_kernels(2), *played, several_steps), updated(on_torch, *played, several_steps), 2e-2)


def test_a_deep_gaussian_head_stops_at_the_same_minibatch():
    model = model_for(noise_env("image", "box"), "CnnPolicy", policy_kwargs={"net_arch": {"pi": [8], "vf": [5, 6]}})
    rollout = collect(model)
    limited = replace(SETTINGS, n_epochs=30, learning_rate=1e-4, max_kl=1.5e-4)
    expected = updated(on_torch, model.policy, rollout, limited)
    assert 2 < len(expected["losses"][0]) < 90
    assert_close(updated(on_kernels(), model.policy, rollout, limited), expected, 1e-2, ["losses", "change", "step"])


def test_a_width_that_the_tiles_do_not_divide_is_left_to_torch():
    policy_kwargs = {"features_extractor_kwargs": {"features_dim": 40}}
    model = model_for(noise_env("image"), "CnnPolicy", policy_kwargs=policy_kwargs)
    assert "NatureCNN" in kernel_obstacle(model.policy)
