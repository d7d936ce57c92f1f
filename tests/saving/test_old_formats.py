"""Agents in the forms that old versions of RL Zoo and SB3 saved, which these tests rebuild."""

import base64
import io
import json
import pickle
from collections import OrderedDict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
import toys
import yaml
from rigs import rewrite

from rl_zoo import api
from rl_zoo.saving.importers.sb3_old_policies import upgrade_policy
from rl_zoo.saving.importers.zoo3_settings import upgrade_entry


class SpacesOnly(gym.Env):
    """Has just what SB3 needs to build a model for an env that no longer exists."""

    def __init__(self, observation_size, action_space):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (observation_size,))
        self.action_space = action_space


def save_old_run(algo, env_id, model, **hyperparams):
    """Save a model in the layout and with the YAML of RL Zoo 1.0, and return the run's folder."""
    run = Path("logs", algo, f"{env_id}_1")
    (run / env_id).mkdir(parents=True)
    model.save(run / f"{env_id}.zip")
    config = OrderedDict(policy="MlpPolicy", n_timesteps=1e3, **hyperparams)
    (run / env_id / "config.yml").write_text(yaml.dump(config))
    return run


@pytest.fixture
def old_her_model():
    """The SAC inside SB3 1.0's HER, which saw the observation and the desired goal as one vector. It is saved too."""
    env = SpacesOnly(5, toys.Goal.action_space)
    model = sb3.SAC("MlpPolicy", env, buffer_size=1, policy_kwargs={"net_arch": [8]})
    save_old_run(
        "her",
        "Goal-v0",
        model,
        model_class="sac",
        online_sampling=True,
        n_sampled_goal=3,
        max_episode_length=4,
        learning_starts=8,
        buffer_size=99,
        env_wrapper="utils.wrappers.DoneOnSuccessWrapper",
    )
    return model


def test_an_old_her_agent_acts_as_it_did(old_her_model):
    agent = api.load_agent(algo="her", env="Goal-v0")
    observations = agent.make_env().reset()
    flat_observations = np.hstack([observations["observation"], observations["desired_goal"]])
    actions, _ = agent.model.predict(observations, deterministic=True)
    expected_actions, _ = old_her_model.predict(flat_observations, deterministic=True)
    np.testing.assert_array_equal(actions, expected_actions)


def test_an_old_her_agent_trains_on_as_sac_with_a_her_buffer(old_her_model):
    path = api.load_agent(algo="her", env="Goal-v0").path
    spy = toys.Spy(lambda spy: spy.model.replay_buffer.n_sampled_goal)
    run = api.train(trained_agent=path, n_timesteps=12, hyperparams={"callback": spy}, eval_freq=-1, verbose=0)
    assert spy.seen[0] == 3
    assert api.load_agent(run).algo == "sac"


def save_mujoco_v3_run(name, observation_size):
    action_space = gym.make(f"{name}-v4").action_space
    return save_old_run("a2c", f"{name}-v3", sb3.A2C("MlpPolicy", SpacesOnly(observation_size, action_space)))


@pytest.mark.parametrize(("name", "observation_size"), [("Hopper", 11), ("Ant", 111), ("Humanoid", 376)])
def test_an_agent_of_mujoco_v3_plays_on_v4(name, observation_size, zoo):
    run = save_mujoco_v3_run(name, observation_size)
    assert f"gets {name}-v4" in zoo("enjoy -n 2", run).err


@pytest.mark.parametrize(("name", "observation_size"), [("Ant", 111), ("Humanoid", 376)])
def test_an_agent_of_mujoco_v3_sees_no_contact_forces(name, observation_size):
    env = api.load_agent(save_mujoco_v3_run(name, observation_size)).make_env()
    env.reset()
    (observation,), _, _, _ = env.step(env.action_space.high[None])
    assert not observation[-84:].any()


@pytest.fixture
def cartpole_run():
    return save_old_run("a2c", "CartPole-v1", sb3.A2C("MlpPolicy", "CartPole-v1"))


def test_a_space_of_the_gym_package_becomes_gymnasiums(cartpole_run):
    gym_space = pickle.dumps(gym.spaces.Discrete(2), protocol=3).replace(b"gymnasium.", b"gym.")

    def replace_action_space(members):
        attributes = json.loads(members["data"])
        attributes["action_space"] = {":serialized:": base64.b64encode(gym_space).decode()}
        members["data"] = json.dumps(attributes)

    rewrite(cartpole_run / "CartPole-v1.zip", replace_action_space)
    assert api.load_agent(cartpole_run).model.action_space == gym.spaces.Discrete(2)


def test_a_normalised_agent_without_statistics_is_refused(cartpole_run, refused):
    (cartpole_run / "CartPole-v1/config.yml").write_text("normalize: true")
    assert "its statistics are missing" in refused("enjoy", cartpole_run)


def test_an_agent_without_its_config_is_refused(cartpole_run, refused):
    (cartpole_run / "CartPole-v1/config.yml").unlink()
    assert "its wrappers are unknown" in refused("enjoy", cartpole_run)


def test_a_renamed_run_with_only_its_best_model_keeps_its_settings():
    run = save_old_run("a2c", "Pendulum-v1", sb3.A2C("MlpPolicy", "Pendulum-v1"))
    (run / "Pendulum-v1.zip").rename(run / "best_model.zip")
    assert api.load_agent(run.rename("a2c")).env_id == "Pendulum-v1"


def test_layers_that_both_networks_shared_compute_the_same():
    shared_layer = torch.nn.Linear(4, 6)
    policy_layer = torch.nn.Linear(6, 5)
    action_head = torch.nn.Linear(5, 2)
    value_head = torch.nn.Linear(6, 1)
    old_weights = {
        **shared_layer.state_dict(prefix="mlp_extractor.shared_net.0."),
        **policy_layer.state_dict(prefix="mlp_extractor.policy_net.0."),
        **action_head.state_dict(prefix="action_net."),
        **value_head.state_dict(prefix="value_net."),
    }
    upgraded = upgrade_policy({"net_arch": [6, {"pi": [5]}], "sde_net_arch": None}, old_weights)
    policy = sb3.A2C("MlpPolicy", "CartPole-v1", policy_kwargs=upgraded.kwargs).policy
    policy.load_state_dict(upgraded.weights)

    observations = torch.randn(3, 4)
    hidden = shared_layer(observations).tanh()
    expected_probs = action_head(policy_layer(hidden).tanh()).softmax(1)
    torch.testing.assert_close(policy.predict_values(observations), value_head(hidden))
    torch.testing.assert_close(policy.get_distribution(observations).distribution.probs, expected_probs)


def test_a_cnn_whose_extractor_is_listed_only_once_loads():
    model = sb3.A2C("CnnPolicy", gym.make("Noise-v0", observations="image"))
    run = save_old_run("a2c", "Noise-v0", model, env_kwargs={"observations": "image"})
    aliases = ("pi_features_extractor.", "vf_features_extractor.")
    old_weights = {key: weight for key, weight in model.policy.state_dict().items() if not key.startswith(aliases)}
    assert len(old_weights) == 12
    content = io.BytesIO()
    torch.save(old_weights, content, _use_new_zipfile_serialization=False)
    rewrite(run / "Noise-v0.zip", lambda members: members.update({"policy.pth": content.getvalue()}))

    assert torch.equal(toys.weights(api.load_agent(run).model), toys.weights(model))


def test_old_wrappers_get_todays_names():
    wrappers = [{"gym.wrappers.resize_observation.ResizeObservation": {"shape": 64}}, "gym_minigrid.wrappers.X"]
    assert upgrade_entry({"env_wrapper": wrappers}, is_her=False)["env_wrapper"] == [
        {"rl_zoo.wrappers.YAMLCompatResizeObservation": {"shape": [64, 64]}},
        {"minigrid.wrappers.X": {}},
    ]


def test_rl_zoos_own_callbacks_are_dropped():
    assert upgrade_entry({"callback": ["utils.callbacks.ParallelTrainCallback"]}, is_her=False)["callback"] == []


def test_replay_buffer_arguments_become_those_that_sb3_takes_today():
    config = {"replay_buffer_kwargs": "dict(online_sampling=True, n_sampled_goal=4)", "optimize_memory_usage": True}
    entry = upgrade_entry(config, is_her=False)
    assert entry["replay_buffer_kwargs"] == {"n_sampled_goal": 4, "handle_timeout_termination": False}
