"""The shared-patch convolutions against the plain torch path."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import SETTINGS, assert_close, collect, model_for, noise_env, shake, updated
from stable_baselines3.common.torch_layers import NatureCNN

from rl_zoo.algorithms.on_policy.kernels.backend import KernelLearner
from rl_zoo.algorithms.on_policy.kernels.coverage import kernel_obstacle
from rl_zoo.algorithms.on_policy.kernels.policy_runner import KernelActing
from rl_zoo.algorithms.on_policy.learner import Learner
from rl_zoo.compute.kernels import nature_cnn, windows
from rl_zoo.compute.kernels.nature_cnn import FrameIndex, InferenceCnn, TrainingCnn
from rl_zoo.compute.kernels.parameters import GRADIENT, WEIGHTS
from rl_zoo.compute.kernels.thread_pool import ThreadPool
from rl_zoo.envs.factory import make_env


def pictures(random, count, shape, changed):
    """One striped background, with the share `changed` of the pixels random."""
    background = np.broadcast_to(np.arange(shape[-1]) // 12 * 30, (count, *shape))
    return np.where(
        random.random(background.shape) < changed, random.integers(256, size=background.shape), background
    ).astype(np.uint8)


@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(1, 5), st.integers(36, 90), st.integers(36, 90)),
    width=st.sampled_from([32, 64, 96]),
    count=st.integers(1, 40),
    changed=st.sampled_from([0, 0.002, 1]),
    threads=st.integers(1, 3),
)
def test_features_and_gradients_equal_torchs(shape, width, count, changed, threads):
    random, _ = np.random.default_rng(0), torch.manual_seed(0)
    extractor = NatureCNN(spaces.Box(0, 255, shape, np.uint8), width)
    images, rows = pictures(random, count, shape, changed), random.permutation(count)[: count // 2 + 1]
    slopes = random.normal(size=(2, len(rows), width)).astype(np.float32)
    features = extractor(torch.as_tensor(images[rows]) / 255)
    gradient = torch.autograd.grad(features, list(extractor.parameters()), torch.as_tensor(slopes.sum(0)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nature_cnn, "_PRODUCTS_PER_WORKER", 1)
        cnn = TrainingCnn(extractor, count, ThreadPool(threads))
        cnn.flat.read(WEIGHTS, torch.Tensor.detach)
        cnn.take(images[:, None])
        np.testing.assert_allclose(cnn.forward(rows), features.detach(), atol=1e-5)
        cnn.backward(slopes)
    ours = {weight: torch.empty_like(weight) for weight in extractor.parameters()}
    cnn.flat.write(GRADIENT, ours.get)
    # A unit within rounding of zero may fall on either side of its ReLU.
    assert_close({"gradient": list(ours.values())}, {"gradient": gradient}, 2e-3)


@pytest.mark.parametrize("game", ["Breakout", "Alien", "Enduro"])
def test_acting_and_updates_on_real_frames(game, spec_of):
    model = model_for(make_env(spec_of(f"--env {game}-v5 -params n_envs:2").training_env, 0), "CnnPolicy", n_steps=40)
    assert kernel_obstacle(model.policy) is None
    shake(model.policy)
    rollout = collect(model, partial(KernelActing, workers=ThreadPool(2)))
    values, log_probs, _ = model.policy.evaluate_actions(*rollout.gather(torch.arange(80)))
    torch.testing.assert_close(rollout.values.flatten(), values.flatten())
    torch.testing.assert_close(rollout.log_probs.flatten(), log_probs)

    kinds = partial(KernelLearner, workers=ThreadPool(2)), Learner
    one = replace(SETTINGS, n_epochs=1, batch_size=80)
    assert_close(*(updated(kind, model.policy, rollout, one) for kind in kinds), 1e-3, ["losses", "gradient"])
    several = replace(SETTINGS, batch_size=32, learning_rate=1e-5)
    assert_close(*(updated(kind, model.policy, rollout, several) for kind in kinds), 2e-2)


def test_hidden_layers_a_gaussian_and_target_kl_above_the_cnn():
    model = model_for(noise_env("image", "box"), "CnnPolicy", policy_kwargs={"net_arch": {"pi": [8], "vf": [5, 6]}})
    rollout, early = collect(model), replace(SETTINGS, n_epochs=30, learning_rate=1e-4, target_kl=1e-4)
    ours, torchs = (
        updated(kind, model.policy, rollout, early) for kind in (partial(KernelLearner, workers=ThreadPool()), Learner)
    )
    assert 2 < len(torchs["losses"][0]) < 90
    assert_close(ours, torchs, 1e-2, ["losses", "change", "step"])


def test_a_width_that_the_tiles_do_not_divide_is_left_to_torch():
    model = model_for(
        noise_env("image"), "CnnPolicy", policy_kwargs={"features_extractor_kwargs": {"features_dim": 40}}
    )
    assert "NatureCNN" in kernel_obstacle(model.policy)


def test_the_actors_cache_survives_filling_up_and_is_dropped_with_the_weights(monkeypatch):
    monkeypatch.setattr(nature_cnn, "_CACHED_FRAMES", 7)
    extractor = NatureCNN(spaces.Box(0, 255, (2, 44, 50), np.uint8), 32)
    cnn, random = InferenceCnn(extractor, 3, ThreadPool()), np.random.default_rng(0)
    for step in range(9):
        if step % 5 == 0:
            shake(extractor, by=1)
            cnn.flat.read(WEIGHTS, torch.Tensor.detach)
            cnn.forget()
        images = pictures(random, 3, (2, 44, 50), 0.001)
        np.testing.assert_allclose(cnn.features(images), extractor(torch.as_tensor(images) / 255).detach(), atol=1e-5)


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3), st.integers(1, 2), st.integers(1, 6))
def test_windows_get_one_number_if_and_only_if_they_are_equal(seed, height, width, stride, kinds):
    grids = np.random.default_rng(seed).integers(-1, kinds, size=(5, 6, 7), dtype=np.int32)
    table = windows.Windows(windows.Shape(height, width, stride, stride), (6, 7), frames=5)
    numbers = np.concatenate([table.number(grids[:2]), table.number(grids[2:])])
    cut = np.lib.stride_tricks.sliding_window_view(grids, (height, width), (1, 2))[:, ::stride, ::stride]
    assert np.array_equal(table.contents[numbers], cut.reshape(*numbers.shape, -1))
    assert table.count == len(np.unique(cut.reshape(-1, height * width), axis=0))


def test_only_layers_that_do_not_repeat_go_dense():
    images = pictures(np.random.default_rng(0), 128, (1, 36, 36), changed=0.002)
    images[:, 0, 0, :2] = np.arange(128)[:, None]
    index = FrameIndex((1, 36, 36), 256)
    index.number(images)
    counts = [table.count for table in index.windows]
    index.number(images[::-1])
    assert [table.count for table in index.windows] == [*counts[:2], 256]
