"""The shared-patch Nature CNN against SB3's, on made-up images."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import NatureCNN

from rl_zoo.compute.kernels import convolution_layer, nature_cnn
from rl_zoo.compute.kernels.nature_cnn import InferenceCnn, TrainingCnn
from rl_zoo.compute.kernels.parameters import GRADIENT, WEIGHTS
from rl_zoo.compute.kernels.thread_pool import ThreadPool


class Case(NamedTuple):
    image_shape: tuple[int, int, int]
    features_dim: int
    n_images: int
    n_threads: int


CASES = {
    "the smallest image alone": Case((1, 36, 36), features_dim=32, n_images=1, n_threads=1),
    "more threads than windows": Case((2, 36, 39), features_dim=64, n_images=2, n_threads=3),
    "tall": Case((3, 90, 37), features_dim=96, n_images=9, n_threads=2),
    "wide": Case((5, 38, 89), features_dim=32, n_images=40, n_threads=1),
    "the largest linear layer that is split by window": Case((3, 62, 63), features_dim=64, n_images=13, n_threads=3),
    "a linear layer that is split by offset": Case((1, 70, 61), features_dim=96, n_images=7, n_threads=3),
    "Atari on one thread": Case((4, 84, 84), features_dim=64, n_images=12, n_threads=1),
    "Atari on two threads": Case((4, 84, 84), features_dim=32, n_images=40, n_threads=2),
}
NOISE_FRACTIONS = {"equal images": 0, "a few changed pixels": 0.002, "pure noise": 1}


class TrainingPass(NamedTuple):
    features: torch.Tensor
    gradient: dict[str, torch.Tensor]


def striped_images(random, n_images, image_shape, noise_fraction):
    """Images of one striped background, in which `noise_fraction` of the pixels are random."""
    shape = (n_images, *image_shape)
    stripes = np.arange(image_shape[-1]) // 12 * 30
    is_noise = random.random(shape) < noise_fraction
    return np.where(is_noise, random.integers(256, size=shape), stripes).astype(np.uint8)


def make_extractor(image_shape, features_dim, seed=0):
    torch.manual_seed(seed)
    return NatureCNN(spaces.Box(0, 255, image_shape, np.uint8), features_dim)


def torch_features(extractor, images):
    return extractor(torch.as_tensor(images) / 255)


def pass_through_torch(extractor, images, grad_stack):
    parameters = dict(extractor.named_parameters())
    features = torch_features(extractor, images)
    grads = torch.autograd.grad(features, list(parameters.values()), torch.as_tensor(grad_stack.sum(axis=0)))
    return TrainingPass(features.detach(), dict(zip(parameters, grads, strict=True)))


def pass_through_kernels(extractor, images, rows, grad_stack, n_threads):
    pool = ThreadPool(n_threads)
    cnn = TrainingCnn(extractor, len(images), pool)
    cnn.flat.read(WEIGHTS, torch.Tensor.detach)
    cnn.index_rollout(images[:, None])  # The steps of a single env.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(convolution_layer, "PRODUCTS_WORTH_A_THREAD", 1)  # Small passes use every thread too.
        features = torch.tensor(cnn.forward(rows))
        cnn.backward(grad_stack.copy())
    pool.close()

    grads = {parameter: torch.empty_like(parameter) for parameter in extractor.parameters()}
    cnn.flat.write(GRADIENT, grads.get)
    return TrainingPass(features, {name: grads[parameter] for name, parameter in extractor.named_parameters()})


@pytest.fixture(scope="module", params=CASES.values(), ids=CASES)
def case(request):
    return request.param


@pytest.fixture(scope="module", params=NOISE_FRACTIONS.values(), ids=NOISE_FRACTIONS)
def passes(request, case):
    """One minibatch forward and backward, through the kernels and through torch."""
    random = np.random.default_rng(0)
    extractor = make_extractor(case.image_shape, case.features_dim)
    images = striped_images(random, case.n_images, case.image_shape, noise_fraction=request.param)
    rows = random.permutation(case.n_images)[: case.n_images // 2 + 1]
    grad_stack = random.standard_normal((2, len(rows), case.features_dim), np.float32)
    ours = pass_through_kernels(extractor, images, rows, grad_stack, case.n_threads)
    return ours, pass_through_torch(extractor, images[rows], grad_stack)


def test_a_minibatchs_features_equal_torchs(passes):
    ours, torchs = passes
    np.testing.assert_allclose(ours.features, torchs.features, atol=1e-5)


def test_a_minibatchs_gradient_equals_torchs(passes):
    ours, torchs = passes
    # By each parameter's norm and not element by element: a unit within rounding of zero may fall on either side of
    # its ReLU.
    floor = 1e-2 * max(grad.norm() for grad in torchs.gradient.values())
    for name, expected in torchs.gradient.items():
        assert (ours.gradient[name] - expected).norm() <= 2e-3 * (expected.norm() + floor), name


ACTING_SHAPE = (2, 44, 50)
N_ENVS = 3


def make_inference_cnn(extractor):
    cnn = InferenceCnn(extractor, N_ENVS, ThreadPool())
    cnn.flat.read(WEIGHTS, torch.Tensor.detach)
    return cnn


def assert_acts_like_torch(cnn, extractor, n_steps):
    random = np.random.default_rng(0)
    for _ in range(n_steps):
        images = striped_images(random, N_ENVS, ACTING_SHAPE, noise_fraction=0.001)
        np.testing.assert_allclose(cnn.features(images), torch_features(extractor, images).detach(), atol=1e-5)


def test_features_stay_right_when_the_cache_fills_up(monkeypatch):
    monkeypatch.setattr(nature_cnn, "_MAX_CACHED_FRAMES", 7)  # Room for two steps.
    extractor = make_extractor(ACTING_SHAPE, features_dim=32)
    assert_acts_like_torch(make_inference_cnn(extractor), extractor, n_steps=9)


def test_forget_drops_what_the_old_weights_computed():
    extractor = make_extractor(ACTING_SHAPE, features_dim=32)
    cnn = make_inference_cnn(extractor)
    assert_acts_like_torch(cnn, extractor, n_steps=2)

    extractor.load_state_dict(make_extractor(ACTING_SHAPE, features_dim=32, seed=1).state_dict())
    cnn.flat.read(WEIGHTS, torch.Tensor.detach)
    cnn.clear_cache()
    assert_acts_like_torch(cnn, extractor, n_steps=2)
