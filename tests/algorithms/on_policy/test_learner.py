import gymnasium as gym
import pytest
import torch
import toys

import rl_zoo
from rl_zoo.errors import TrainingError


@pytest.fixture
def cnn_model():
    env = gym.make("Noise-v0", observations="image")
    return rl_zoo.PPO("CnnPolicy", env, n_steps=8, batch_size=4, n_epochs=1).configure(kernels=False)


def test_images_stay_bytes_in_storage_that_is_allocated_once(cnn_model):
    spy = toys.Spy(lambda spy: spy.locals["obs_tensor"])
    cnn_model.learn(24, spy)
    assert {observations.dtype for observations in spy.seen} == {torch.uint8}
    assert len({observations.untyped_storage().data_ptr() for observations in spy.seen}) == 1


def test_images_reach_the_convolutions_channels_last(cnn_model):
    is_channels_last = []
    cnn_model.policy.features_extractor.cnn[0].register_forward_pre_hook(
        lambda _, inputs: is_channels_last.append(inputs[0].is_contiguous(memory_format=torch.channels_last))
    )
    cnn_model.learn(24)
    assert sum(is_channels_last) >= 24 + 3 * 2  # Each step and each minibatch.


@pytest.mark.parametrize(("kwargs", "fused"), [(None, True), ({"foreach": True}, None), ({"fused": False}, False)])
def test_adam_is_fused_unless_the_user_chose(kwargs, fused):
    model = rl_zoo.PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, policy_kwargs={"optimizer_kwargs": kwargs})
    assert model.learn(64).policy.optimizer.param_groups[0]["fused"] is fused


def test_saved_parameters_do_not_ask_for_fused_adam():
    model = rl_zoo.PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1).learn(64)
    assert model.get_parameters()["policy.optimizer"]["param_groups"][0]["fused"] is None


def diverging_model():
    return rl_zoo.PPO("MlpPolicy", "Pendulum-v1", n_steps=64, learning_rate=1e30, seed=0)


def test_diverging_is_an_error():
    with pytest.raises(TrainingError, match="NaN or infinite in the update at step 64"):
        diverging_model().learn(128)


def test_torchs_checks_of_distributions_come_back_after_an_error():
    with pytest.raises(TrainingError):
        diverging_model().learn(128)
    with pytest.raises(ValueError, match="scale"):
        torch.distributions.Normal(0.0, -1.0)
