"""Tests the zip that SB3's `model.save` writes, with no settings in it or beside it."""

import base64
import json
import pickle
from pathlib import Path

import gymnasium as gym
import pytest
import torch
import toys
from rigs import rewrite
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from rl_zoo import api

STOCK_CLASSES = {
    "a2c": A2C,
    "ars": ARS,
    "crossq": CrossQ,
    "ddpg": DDPG,
    "dqn": DQN,
    "ppo": PPO,
    "ppo_lstm": RecurrentPPO,
    "qrdqn": QRDQN,
    "sac": SAC,
    "td3": TD3,
    "tqc": TQC,
    "trpo": TRPO,
}


def env_for(algo):
    return "CartPole-v1" if algo in ("dqn", "qrdqn") else "Pendulum-v1"


def save(algo, env=None, **arguments):
    """Save a model as model.zip, with a network that no table has."""
    policy = "MlpLstmPolicy" if algo == "ppo_lstm" else "MlpPolicy"
    if algo == "ars":
        arguments["zero_policy"] = False
    if env is None or isinstance(env, str):
        env = gym.make(env or env_for(algo))  # Given an id, SB3 would ask for a render mode.
    model = STOCK_CLASSES[algo](policy, env, policy_kwargs={"net_arch": [7]}, seed=0, **arguments)
    model.save("model.zip")
    return model


def sb3s_returns(model, env):
    env.seed(0)
    returns, _lengths = evaluate_policy(model, env, n_eval_episodes=1, return_episode_rewards=True)
    return returns


# Playing


@pytest.mark.parametrize("algo", STOCK_CLASSES)
def test_the_algorithm_is_told_from_the_file(algo):
    model = save(algo)
    agent = api.load_agent("model.zip", env=env_for(algo))
    assert agent.algo == algo
    assert torch.equal(toys.weights(agent.model), toys.weights(model))


def test_it_scores_as_in_sb3():
    expected = sb3s_returns(save("sac"), make_vec_env("Pendulum-v1"))
    assert api.evaluate("model.zip", env="Pendulum-v1", episodes=1).returns == pytest.approx(expected)


def test_statistics_are_taken_from_where_rl_zoo_keeps_them():
    env = VecNormalize(make_vec_env("Pendulum-v1"))
    model = save("a2c", env).learn(20)
    model.save("model.zip")
    Path("Pendulum-v1").mkdir()
    env.save("Pendulum-v1/vecnormalize.pkl")
    env.training = False
    expected = sb3s_returns(model, env)
    assert api.evaluate("model.zip", env="Pendulum-v1", episodes=1).returns == pytest.approx(expected)


@pytest.mark.parametrize("command", ["enjoy -n 2", "evaluate --episodes 1", "record_video -n 2"])
def test_a_command_says_that_no_wrappers_are_known(zoo, command):
    save("a2c", "Lamp-v0")
    errors = zoo(f"{command} model.zip --env Lamp-v0").err
    assert "wrappers are not known; it plays in --env Lamp-v0 with no wrappers and no normalisation" in errors


def test_the_checkpoints_of_sb3s_callback_are_recorded(zoo):
    Path("saves").mkdir()
    save("a2c", "Lamp-v0").save("saves/rl_model_10_steps.zip")
    zoo("record_training saves --env Lamp-v0 -n 2")
    assert Path("saves/videos/checkpoint-10-a2c-Lamp-v0-step-0-to-step-2.mp4").is_file()


def test_it_can_be_pushed_and_fetched(hub, zoo):
    model = save("dqn", "Counter-v0")
    zoo("push_to_hub model.zip --env Counter-v0 --episodes 1 -orga me")
    zoo("load_from_hub --algo dqn --env Counter-v0 -orga me")
    assert torch.equal(toys.weights(api.load_agent(algo="dqn", env="Counter-v0").model), toys.weights(model))


def test_an_atari_model_gets_sb3s_usual_preprocessing(zoo):
    env = VecFrameStack(make_atari_env("PongNoFrameskip-v4"), 2)
    A2C("CnnPolicy", env, policy_kwargs={"ortho_init": False}).save("model.zip")
    assert "with AtariWrapper, 2 stacked frames" in zoo("enjoy model.zip --env PongNoFrameskip-v4 -n 2").err


def test_a_projects_own_config_file_is_not_taken_for_rl_zoos():
    save("a2c", "Counter-v0")
    Path("config.yml").write_text("port: 80")
    assert api.evaluate("model.zip", env="Counter-v0", episodes=1).mean_reward == 5


def test_an_env_that_does_not_fit_is_refused(zoo):
    save("sac")
    errors = zoo("enjoy model.zip", status=2).err
    assert "it plays in --env CartPole-v1" in errors
    assert "the agent has observations" in errors


def test_another_algorithm_is_refused(refused):
    save("sac")
    assert "was trained with sac, not td3" in refused("enjoy model.zip --algo td3 --env Pendulum-v1")


def test_an_unknown_algorithm_has_to_be_named(refused):
    model = PPO("MlpPolicy", "CartPole-v1")
    model.save("model.zip", exclude=["clip_range", "normalize_advantage"])
    assert "name it with --algo" in refused("enjoy model.zip")


def test_benchmark_does_not_guess_the_env(zoo):
    run = Path("logs/a2c/CartPole-v0_1")
    run.mkdir(parents=True)
    save("a2c", "CartPole-v1").save(run / "CartPole-v0.zip")
    assert "use evaluate with --env" in zoo("benchmark -n 1", status=2).err


class MakesAFolder:
    """Unpickling this makes the folder `marker`."""

    def __reduce__(self):
        return Path.mkdir, (Path("marker"),)


@pytest.mark.parametrize("command", ["enjoy", "train -i"])
@pytest.mark.parametrize("attribute", ["policy_class", "policy_kwargs", "observation_space"])
def test_its_pickles_are_not_run(refused, command, attribute):
    def plant(members):
        data = json.loads(members["data"])
        data[attribute] = {":serialized:": base64.b64encode(pickle.dumps(MakesAFolder())).decode()}
        members["data"] = json.dumps(data)

    save("a2c", "CartPole-v1")
    rewrite(Path("model.zip"), plant)
    assert "--trust-code" in refused(f"{command} model.zip")
    assert not Path("marker").exists()


# The flag `-i`


class KeepFirstWeights(BaseCallback):
    """Notes the weights that training starts with, and stops it."""

    def _on_training_start(self):
        self.weights = toys.weights(self.model).clone()

    def _on_step(self):
        return False


@pytest.mark.parametrize("algo", STOCK_CLASSES)
def test_training_starts_from_its_weights_whatever_network_the_table_has(algo):
    model = save(algo)
    callback = KeepFirstWeights()
    hyperparams = {"callback": callback, "n_envs": 1}
    options = {"n_timesteps": 1, "hyperparams": hyperparams, "eval_freq": -1, "kernels": False, "verbose": 0}
    api.train(env=env_for(algo), trained_agent="model.zip", **options)
    assert torch.equal(callback.weights, toys.weights(model))


def test_the_flags_win_over_the_table_and_that_over_the_file(spec_of):
    save("ppo", "CartPole-v1", n_epochs=3, gamma=0.5, vf_coef=0.125)
    table = spec_of("").hp
    hp = spec_of("-i model.zip -params n_epochs:4").hp
    assert hp.arguments["n_epochs"] == 4
    assert (hp.arguments["gamma"], hp.n_timesteps) == (table.arguments["gamma"], table.n_timesteps)
    assert hp.arguments["vf_coef"] == 0.125


def test_training_says_that_normalisation_starts_afresh(zoo):
    save("a2c", "Counter-v0")
    errors = zoo("train -i model.zip --env Counter-v0 -n 5 -params normalize:true").err
    assert "come from the table and the flags; normalize starts with no statistics" in errors


def test_training_goes_on_with_the_statistics_beside_it():
    env = VecNormalize(make_vec_env(lambda: gym.make("Counter-v0")))
    env.obs_rms.count = 1000
    save("a2c", env)
    Path("Counter-v0").mkdir()
    env.save("Counter-v0/vecnormalize.pkl")
    run = api.train(env="Counter-v0", trained_agent="model.zip", n_timesteps=5, eval_freq=-1, verbose=0)
    assert api.load_agent(run).make_env().obs_rms.count > 1000


def test_a2c_may_go_on_from_a_policy_of_ppo(zoo):
    save("ppo", "Counter-v0")
    zoo("train -i model.zip --algo a2c --env Counter-v0 -n 5")
    assert api.load_agent(algo="a2c", env="Counter-v0").model.policy.net_arch == [7]


def test_her_is_kept(spec_of):
    buffer = {"replay_buffer_class": HerReplayBuffer, "replay_buffer_kwargs": {"n_sampled_goal": 2}}
    SAC("MultiInputPolicy", gym.make("Bits-v0"), buffer_size=100, **buffer).save("model.zip")
    arguments = spec_of("-i model.zip --env Bits-v0").hp.arguments
    assert "HerReplayBuffer" in str(arguments["replay_buffer_class"])
    assert arguments["replay_buffer_kwargs"]["n_sampled_goal"] == 2
