from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
import torch
import toys
from rigs import model_for, noise_env, shake

import rl_zoo
from rl_zoo import api

SMALL = {"n_envs": 2, "n_steps": 32, "batch_size": 64}


def test_it_learns_what_needs_both_parts_and_every_command_takes_it(zoo):
    hyperparams = {"n_envs": 8, "n_steps": 32, "batch_size": 256, "learning_rate": 3e-3, "gamma": 0.0}
    run = api.train("ppo", "toys:Safe-v0", n_timesteps=5000, hyperparams=hyperparams, seed=0, verbose=0)
    assert api.evaluate(run, episodes=100).mean_reward == 1
    assert "mean reward 1.00" in zoo("enjoy -n 5 --n-envs 2", run.path).out
    assert zoo("record_video -n 3", run.path) and list(run.path.glob("videos/*.mp4"))
    assert zoo("train -n 1 -i", run.path)
    Path("space.yml").write_text("ent_coef_continuous: {float: [0, 0.1]}")
    options = {"n_trials": 2, "confirm_seeds": 0, "no_optim_plots": True, "verbose": 0}
    study = api.tune("ppo", "Safe-v0", n_timesteps=64, hyperparams=SMALL, search_space="space.yml", **options)
    assert (study.path / "trials.csv").read_text().count(",complete,") == 2


@pytest.mark.parametrize("actions", ["parts", "choices"])
@pytest.mark.parametrize(
    ("policy", "observations"), [("MlpPolicy", "box"), ("CnnPolicy", "image"), ("MultiInputPolicy", "dict")]
)
def test_the_env_gets_actions_that_its_space_contains(policy, observations, actions):
    env = gym.make("Noise-v0", observations=observations, actions=actions)  # It asserts that.
    rl_zoo.PPO(policy, env, n_steps=16, batch_size=16, n_epochs=1).learn(16).save("model")
    model = rl_zoo.PPO.load("model", env).learn(16)
    for deterministic in (False, True):
        assert env.action_space.contains(model.predict(env.reset()[0], deterministic=deterministic)[0])


def test_dtypes_offsets_and_bounds():
    policy = model_for(noise_env("box", "parts")).policy
    (action,) = policy.to_env(np.float32([[9, -0.05, 1, 0, 1, 2, 0, 1.6]]))
    expected = {
        "move": np.array([[0.1], [np.float32(-0.05)]]),
        "hands": (np.int8([[1, 0]]), {"grip": np.int8([0, 6])}),
        "gear": np.int64(-1),
        "count": np.array(2, np.int32),
    }
    assert repr(action) == repr(expected)


def test_log_probabilities_and_the_two_entropies_equal_scipys():
    policy = model_for(noise_env("box", "parts")).policy
    shake(policy, by=30)
    with torch.no_grad():
        actions, _, log_prob = policy(seen := torch.rand(1, 5))
        entropy = policy.evaluate_actions(seen, actions)[2]
        outputs = policy.action_net(policy.mlp_extractor.forward_actor(seen))[0].double()
    (action,), stds = actions.numpy(), policy.log_std.detach().exp().numpy()
    normal = scipy.stats.norm(outputs[[0, 1, 12]], stds)
    bits = scipy.stats.bernoulli(outputs[2:4].sigmoid())
    odds = [part.softmax(0).numpy() for part in outputs[4:12].split([2, 3, 3])]
    expected = normal.logpdf(action[[0, 1, 7]]).sum() + bits.logpmf(action[2:4]).sum()
    expected += sum(np.log(own[int(choice)]) for own, choice in zip(odds, action[4:7], strict=True))
    assert log_prob.item() == pytest.approx(expected, rel=1e-4)
    discrete = bits.entropy().sum() + sum(map(scipy.stats.entropy, odds))
    assert entropy[0].tolist() == pytest.approx([discrete, normal.entropy().sum()], rel=1e-4)


@pytest.mark.parametrize("continuous", [100.0, -100.0])
def test_continuous_entropy_has_its_own_weight(continuous):
    model = model_for(noise_env("box", "parts"), ent_coef=-continuous, ent_coef_continuous=continuous).learn(24)
    assert (model.policy.log_std * continuous > 0).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("actions:parts --algo a2c", "use one of ppo"),
        ("actions:choices --algo dqn", "use one of ppo"),
        ("actions:parts --core sb3", "need our PPO core"),
        ("actions:parts hp.use_sde=true", "gSDE needs Box actions"),
        ("actions:text", "parts must be Box"),
        ("actions:box hp.ent_coef_continuous=0.1", "use ent_coef"),
    ],
)
def test_what_cannot_take_such_actions_says_so(line, message, refused):
    assert message in refused(f"train --env {toys.__name__}:Noise-v0 --env-kwargs {line}")
