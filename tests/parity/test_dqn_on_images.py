"""DQN and QR-DQN with the Nature CNN in the CPU kernels, against SB3's and sb3-contrib's."""

from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from off_policy_runs import WARM_UP, assert_same_training, make, recorded
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, VecTransposeImage
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from rl_zoo.algorithms.build import core_of

pytestmark = pytest.mark.filterwarnings("error:.*(without the CPU kernels|SB3's loop)")

NAMES = ["DQN", "QRDQN"]


class Sprite(gym.Env):
    """A square that jumps about on a plain background, so that patches repeat within and between images."""

    def __init__(self, channels):
        self.observation_space = gym.spaces.Box(0, 255, (45, 54, channels), np.uint8)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self._image(), {}

    def step(self, action):
        return self._image(), self.np_random.normal(action, 2), self.np_random.random() < 0.1, False, {}

    def _image(self):
        image = np.full(self.observation_space.shape, 30, np.uint8)
        y, x = 4 * self.np_random.integers(9, size=2)
        image[y : y + 9, x : x + 9] = self.np_random.integers(256, size=image.shape[2])
        return image


def on_sprites(name, stock=False, channels=1, stack=4, n_envs=1, scale_rewards=False, policy_kwargs=None, **arguments):
    env = VecFrameStack(make_vec_env(lambda: Sprite(channels), n_envs, seed=0), stack)
    if scale_rewards:
        env = VecNormalize(VecTransposeImage(env), norm_obs=False)
    # With Adam's usual epsilon, a gradient that is mere rounding would move its weight by a whole step.
    small_network = {
        "net_arch": [],
        "features_extractor_kwargs": {"features_dim": 64},
        "optimizer_kwargs": {"eps": 1e-5},
    }
    arguments = {"batch_size": 21, "learning_rate": 1e-4, **arguments}
    return make(
        name, stock, env=env, policy="CnnPolicy", policy_kwargs=small_network | (policy_kwargs or {}), **arguments
    )


def compare(name, arguments, timesteps, tolerance, n_threads=2, make_callbacks=list):
    ours = on_sprites(name, **arguments)
    assert core_of(ours).describe() == ["CPU kernels"]
    with mock.patch("rl_zoo.algorithms.dqn.cnn_backend.usable_threads", lambda: n_threads):
        ours = recorded(ours, timesteps, *make_callbacks())
    theirs = recorded(on_sprites(name, stock=True, **arguments), timesteps, *make_callbacks())
    assert_same_training(ours, theirs, tolerance)


@pytest.mark.parametrize("n_threads", [1, 2, 5])
@pytest.mark.parametrize("name", NAMES)
def test_each_layer_gets_sb3s_gradient(name, n_threads):
    def gradients(stock):
        model = on_sprites(name, stock, max_grad_norm=0.05).learn(WARM_UP + 1)
        return [weight.grad for weight in model.policy.parameters() if weight.grad is not None]

    with mock.patch("rl_zoo.algorithms.dqn.cnn_backend.usable_threads", lambda: n_threads):
        ours = gradients(stock=False)
    for gradient, expected in zip(ours, gradients(stock=True), strict=True):
        assert (gradient - expected).norm() < 2e-5 * expected.norm()


@pytest.mark.parametrize("name", NAMES)
def test_one_seed_trains_as_in_sb3(name):
    compare(name, {}, WARM_UP + 12, tolerance=2e-4)


OPTIONS = {
    "several envs": {"n_envs": 3, "gradient_steps": 2},
    "colour": {"channels": 3, "stack": 1},
    "a hidden layer": {"policy_kwargs": {"net_arch": [19], "activation_fn": torch.nn.Tanh}},
    "one sample": {"batch_size": 1},
    "a batch of several tiles": {"batch_size": 70},
    "n-step returns": {"n_steps": 3},
    "scaled rewards": {"scale_rewards": True},
    "a slow target": {"tau": 0.5, "target_update_interval": 2},
    "rmsprop": {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}, "learning_rate": 1e-5},
}


@pytest.mark.parametrize("case", OPTIONS)
def test_an_option_means_what_it_does_in_sb3(case):
    compare("DQN", OPTIONS[case], WARM_UP + 5, tolerance=2e-4)


@torch.no_grad()
def write_to_the_convolutions(model):
    model.q_net.features_extractor.cnn[0].weight.mul_(-3)
    model.q_net_target.features_extractor.cnn[4].bias.add_(1)


def rebind_the_weights(model):
    vector_to_parameters(2 * parameters_to_vector(model.q_net.parameters()).detach(), model.q_net.parameters())


def drop_the_gradients(model):
    model.policy.optimizer.zero_grad()


@pytest.mark.parametrize("edit", [write_to_the_convolutions, rebind_the_weights, drop_the_gradients])
def test_a_callbacks_edit_has_the_effect_that_it_has_in_sb3(edit):
    class Edit(BaseCallback):
        def _on_step(self):
            if self.num_timesteps == WARM_UP + 3:
                edit(self.model)
            return True

    compare("DQN", {}, WARM_UP + 6, tolerance=2e-4, make_callbacks=lambda: [Edit()])


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_the_predictor_gives_sb3s_actions(name, channels_last):
    model = on_sprites(name, n_envs=5).learn(WARM_UP + 1)
    with torch.no_grad():  # Without biases, the action depends on the image.
        for weight in model.policy.parameters():
            weight -= weight.mean(dim=-1, keepdim=True) if weight.ndim > 1 else weight.clone()
    batches = model.replay_buffer.observations[:12].copy()
    if channels_last:
        batches = np.moveaxis(batches, 2, -1)
    predict = core_of(model).predictor(5, deterministic=True)
    expected = [model.predict(images, deterministic=True)[0] for images in batches]
    assert len(np.unique(expected)) > 1
    np.testing.assert_equal([predict(images, np.zeros(5, bool)) for images in batches], expected)


def pad_a_convolution(model):
    model.q_net_target.features_extractor.cnn[4].padding = (1, 1)


def leave_pixels_unscaled(model):
    model.q_net.normalize_images = False


@pytest.mark.parametrize("edit", [pad_a_convolution, leave_pixels_unscaled])
def test_another_cnn_is_left_to_torch(edit):
    model = on_sprites("DQN")
    edit(model)
    assert core_of(model).describe() == ["no CPU kernels, since they do not cover this NatureCNN"]
