from dataclasses import replace

import gymnasium as gym
import pytest
import torch
import toys
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy

import rl_zoo
from rl_zoo.errors import TrainingError
from rl_zoo.ppo.checks import no_argument_checks
from rl_zoo.ppo.learner import Learner, UpdateSettings
from rl_zoo.ppo.losses import Objective
from rl_zoo.ppo.rollout import Rollout

SETTINGS = UpdateSettings(
    Objective(0.2, 0.1, 0.01, 0.5, True), 1e-3, n_epochs=2, batch_size=4, max_grad_norm=0.5, target_kl=None
)
IMAGES = toys.OBSERVATIONS["channels_first"]


def update_on_meta(kind, observations, actions, settings=SETTINGS, **kwargs):
    """A meta tensor has no data, so anything that would wait for a GPU raises."""
    policy = kind(observations, toys.ACTIONS[actions], lambda _: 1e-3, **kwargs).to("meta")
    policy.optimizer = torch.optim.Adam(policy.parameters())
    with no_argument_checks():
        return Learner(policy, Rollout(policy, n_steps=4, n_envs=2)).update(settings)


@pytest.mark.parametrize(
    ("kind", "observations", "actions", "kwargs"),
    [
        *[
            (ActorCriticPolicy, toys.OBSERVATIONS["box"], name, {})
            for name in ("discrete", "box", "multi_discrete", "multi_binary")
        ],
        (ActorCriticPolicy, toys.OBSERVATIONS["box"], "box", {"use_sde": True}),
        (ActorCriticCnnPolicy, IMAGES, "discrete", {}),
        (MultiInputActorCriticPolicy, gym.spaces.Dict(image=IMAGES, kind=gym.spaces.Discrete(3)), "box", {}),
    ],
)
def test_an_update_never_waits_for_the_device(kind, observations, actions, kwargs):
    update = update_on_meta(kind, observations, actions, **kwargs)
    assert (update.losses.device.type, len(update.losses), update.epochs) == ("meta", 4, 2)


def test_target_kl_does_wait():
    with pytest.raises(RuntimeError, match="meta"):
        update_on_meta(ActorCriticPolicy, toys.OBSERVATIONS["box"], "box", replace(SETTINGS, target_kl=0.1))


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
