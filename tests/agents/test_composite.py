"""Dict and Tuple actions: the policy's distribution, the actions that the env gets, and the commands."""

import shutil
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
import scipy.stats
import torch
from rigs import model_for, noise_env, shake

import rl_zoo
from rl_zoo import api


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    """The folder of a run on Safe-v0, which pays only if a Discrete and a Box action are both right."""
    hyperparams = {"n_envs": 8, "n_steps": 32, "batch_size": 256, "learning_rate": 3e-3, "gamma": 0.0}
    options = {"log_folder": tmp_path_factory.mktemp("logs"), "seed": 0, "num_threads": 1, "verbose": 0}
    return api.train("ppo", "toys:Safe-v0", n_timesteps=5000, hyperparams=hyperparams, **options).path


def test_it_learns_what_needs_both_parts(trained_run):
    assert api.evaluate(trained_run, episodes=100).mean_reward == 1


def test_enjoy_plays_it(trained_run, zoo):
    assert "mean reward 1.00" in zoo("enjoy -n 5 --n-envs 2", trained_run).out


def test_record_video_records_it(trained_run, zoo):
    run = shutil.copytree(trained_run, Path(trained_run.name))
    zoo("record_video -n 3", run)
    assert list(run.glob("videos/*.mp4"))


def test_a_new_run_goes_on_from_it(trained_run, zoo):
    zoo("train -n 1 -i", trained_run)


def test_the_weight_of_the_continuous_entropy_can_be_tuned():
    Path("space.yml").write_text("ent_coef_continuous: {float: [0, 0.1]}")
    hyperparams = {"n_envs": 2, "n_steps": 32, "batch_size": 64}
    options = {"n_trials": 2, "confirm_seeds": 0, "no_optim_plots": True, "verbose": 0}
    study = api.tune("ppo", "Safe-v0", n_timesteps=64, hyperparams=hyperparams, search_space="space.yml", **options)
    assert (study.path / "trials.csv").read_text().count(",complete,") == 2


@pytest.mark.parametrize("actions", ["parts", "choices"])
@pytest.mark.parametrize(
    ("policy", "observations"), [("MlpPolicy", "box"), ("CnnPolicy", "image"), ("MultiInputPolicy", "dict")]
)
def test_the_env_gets_actions_that_its_space_contains(policy, observations, actions):
    env = gym.make("Noise-v0", observations=observations, actions=actions)  # Its `step` asserts that.
    rl_zoo.PPO(policy, env, n_steps=16, batch_size=16, n_epochs=1).learn(16).save("model")
    model = rl_zoo.PPO.load("model", env).learn(16)
    for deterministic in (False, True):
        observation, _ = env.reset()
        action, _ = model.predict(observation, deterministic=deterministic)
        assert env.action_space.contains(action)


def test_a_flat_action_is_fitted_to_each_leafs_space():
    policy = model_for(noise_env("box", "parts")).policy
    (action,) = policy.to_env(np.float32([[9, -0.05, 1, 0, 1, 2, 0, 1.6]]))
    expected = {
        "move": np.array([[0.1], [np.float32(-0.05)]]),  # Clipped to its bounds.
        "hands": (np.int8([[1, 0]]), {"grip": np.int8([0, 6])}),  # The grip's choices start at -1 and 4.
        "gear": np.int64(-1),
        "count": np.array(2, np.int32),  # Rounded, since this Box holds integers.
    }
    assert repr(action) == repr(expected)  # Unlike ==, this compares the dtypes too.


class Sample(NamedTuple):
    """One flat action, what the policy says of it, and scipy's distributions for the same outputs."""

    action: np.ndarray
    log_prob: float
    entropies: list
    normal: object  # Of the columns 0, 1 and 7.
    bernoulli: object  # Of the columns 2 and 3.
    choice_probs: list  # Of the columns 4, 5 and 6.


@pytest.fixture
def sample():
    policy = model_for(noise_env("box", "parts")).policy
    shake(policy, by=30)
    observation = torch.rand(1, 5)
    with torch.no_grad():
        actions, _, log_prob = policy(observation)
        _, _, entropy = policy.evaluate_actions(observation, actions)
        outputs = policy.action_net(policy.mlp_extractor.forward_actor(observation))[0].double()
        stds = policy.log_std.exp().numpy()
    return Sample(
        action=actions[0].numpy(),
        log_prob=log_prob.item(),
        entropies=entropy[0].tolist(),
        normal=scipy.stats.norm(outputs[[0, 1, 12]], stds),
        bernoulli=scipy.stats.bernoulli(outputs[2:4].sigmoid()),
        choice_probs=[logits.softmax(0).numpy() for logits in outputs[4:12].split([2, 3, 3])],
    )


def test_the_log_probability_equals_scipys(sample):
    expected = sample.normal.logpdf(sample.action[[0, 1, 7]]).sum()
    expected += sample.bernoulli.logpmf(sample.action[2:4]).sum()
    for probs, choice in zip(sample.choice_probs, sample.action[4:7], strict=True):
        expected += np.log(probs[int(choice)])
    assert sample.log_prob == pytest.approx(expected, rel=1e-4)


def test_the_two_entropies_equal_scipys(sample):
    discrete = sample.bernoulli.entropy().sum() + sum(scipy.stats.entropy(probs) for probs in sample.choice_probs)
    continuous = sample.normal.entropy().sum()
    assert sample.entropies == pytest.approx([discrete, continuous], rel=1e-4)


@pytest.mark.parametrize("weight", [100.0, -100.0])
def test_continuous_entropy_has_its_own_weight(weight):
    model = model_for(noise_env("box", "parts"), ent_coef=-weight, ent_coef_continuous=weight).learn(24)
    # `log_std` starts at 0, and the entropy grows with it.
    assert (model.policy.log_std * weight > 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("actions:parts --algo trpo", "use one of a2c, ppo"),
        ("actions:choices --algo dqn", "use one of a2c, ppo"),
        ("actions:parts --core sb3", "need our core"),
        ("actions:parts hp.use_sde=true", "gSDE needs Box actions"),
        ("actions:text", "parts must be Box"),
        ("actions:box hp.ent_coef_continuous=0.1", "use ent_coef"),
    ],
)
def test_what_cannot_take_such_actions_says_so(arguments, message, refused):
    assert message in refused(f"train --env toys:Noise-v0 --env-kwargs {arguments}")
