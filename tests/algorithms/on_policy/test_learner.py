import gymnasium as gym
import pytest
import torch
import toys

import rl_zoo
from rl_zoo.errors import TrainingError


def test_images_stay_bytes_and_channels_last_in_storage_allocated_once():
    model = rl_zoo.PPO("CnnPolicy", gym.make("Noise-v0", observations="image"), n_steps=8, batch_size=4, n_epochs=1)
    layouts = []
    model.policy.features_extractor.cnn[0].register_forward_pre_hook(
        lambda _, inputs: layouts.append(inputs[0].is_contiguous(memory_format=torch.channels_last))
    )
    spy = toys.Spy(lambda spy: (spy.locals["obs_tensor"].untyped_storage().data_ptr(), spy.locals["obs_tensor"].dtype))
    model.learn(24, spy)
    assert set(spy.seen) == {(spy.seen[0][0], torch.uint8)}
    assert sum(layouts) >= 24 + 3 * 2  # Each step and each minibatch.


@pytest.mark.parametrize(("kwargs", "fused"), [(None, True), ({"foreach": True}, None), ({"fused": False}, False)])
def test_adam_is_fused_unless_the_user_chose(kwargs, fused):
    model = rl_zoo.PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, policy_kwargs={"optimizer_kwargs": kwargs})
    assert model.learn(64).policy.optimizer.param_groups[0]["fused"] is fused
    assert not model.get_parameters()["policy.optimizer"]["param_groups"][0]["fused"]


def test_diverging_is_an_error_and_torchs_checks_come_back():
    model = rl_zoo.PPO("MlpPolicy", "Pendulum-v1", n_steps=64, learning_rate=1e30, seed=0)
    with pytest.raises(TrainingError, match="NaN or infinite in the update at step 64"):
        model.learn(128)
    with pytest.raises(ValueError, match="scale"):
        torch.distributions.Normal(0.0, -1.0)
