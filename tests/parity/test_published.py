"""Agents that RL Zoo trained: the published ones, today's, and forms of old that we rebuild here."""

import base64
import csv
import io
import json
import os
import pickle
import sys
from collections import OrderedDict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
import toys
import yaml
from rigs import SMALL, rewrite
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack, VecTransposeImage

from rl_zoo import api
from rl_zoo.saving.importers.sb3_old_policies import upgrade_policy
from rl_zoo.saving.importers.zoo3_settings import upgrade_entry

PUBLISHED = Path(os.environ.get("RL_ZOO_PUBLISHED_AGENTS", "nowhere")).absolute()


@pytest.mark.parametrize("run", sorted(PUBLISHED.glob("*/*_1")), ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_published_agent_scores_records_and_trains_on(run, zoo):
    with (PUBLISHED.parent / "published-scores.csv").open(encoding="utf-8") as file:
        (row,) = (row for row in csv.DictReader(file) if (row["algo"], f"{row['env']}_1") == run.parts[-2:])
    outcome = zoo(f"evaluate --json --episodes 30 --n-envs 6 --algo {row['algo']} --env {row['env']} -f", PUBLISHED)
    assert ("gets LunarLander-v3" in outcome.err) == (row["env"] == "LunarLander-v2") and "gym" not in sys.modules
    mean = json.loads(outcome.out)["mean_reward"]
    assert mean == pytest.approx(float(row["mean_reward"]), abs=max(0.6 * float(row["std_reward"]), 0.5))

    zoo("record_video -n 3 -o videos", run)
    assert [path.name for path in Path("videos").iterdir()] == [
        f"final-model-{row['algo']}-{row['env']}-step-0-to-step-3.mp4"
    ]
    spy = toys.Spy(lambda spy: None if spy.seen else toys.weights(spy.model))
    heir = api.train(trained_agent=run, n_timesteps=1, hyperparams={"callback": spy, "n_envs": 1}, eval_freq=-1)
    assert torch.equal(spy.seen[0], toys.weights(api.load_agent(run).model)) and api.load_agent(heir).timesteps


def train_with_rl_zoo(algo, env, monkeypatch, *flags):
    import rl_zoo3.train

    words = ["train", "--algo", algo, "--env", env, "-n", "64", "--eval-freq", "-1", "--verbose", "0", *flags]
    monkeypatch.setattr(sys, "argv", words)
    rl_zoo3.train.train()
    (model,) = Path("logs", algo).glob("*/*.zip")
    return model, rl_zoo3.ALGOS[algo].load(model, device="cpu")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("algo", SMALL)
def test_what_rl_zoo_trains_today(algo, monkeypatch):
    env, small = SMALL[algo]
    changes = [f"{key}:{value!r}" for key, value in (small | {"n_envs": 1}).items()]
    changes += ["policy_kwargs:dict(activation_fn=__import__('torch').nn.ELU)"] * (algo == "a2c")
    path, theirs = train_with_rl_zoo(algo, env, monkeypatch, "--save-replay-buffer", "-params", *changes)
    agent = api.load_agent(algo=algo, env=env)
    observations = agent.make_env(n_envs=3).reset()
    np.testing.assert_array_equal(*(m.predict(observations, deterministic=True)[0] for m in (agent.model, theirs)))

    spy = toys.Spy(lambda spy: getattr(getattr(spy.model, "replay_buffer", None), "pos", None))
    api.train(trained_agent=path, n_timesteps=1, hyperparams={"callback": spy}, eval_freq=-1, verbose=0)
    assert spy.seen[0] == (64 if "buffer_size" in small else None)


@pytest.mark.parametrize(("env_id", "skip"), [("BreakoutNoFrameskip-v4", 4), ("ALE/Breakout-v5", 16)])
def test_an_atari_agent_is_played_as_rl_zoo_trained_it(env_id, skip, monkeypatch, zoo):
    path, _ = train_with_rl_zoo("a2c", env_id, monkeypatch, "-n", "5", "-params", "n_envs:1")
    ours = api.load_agent(path).make_env(seed=3)
    theirs = VecTransposeImage(VecFrameStack(make_atari_env(env_id, seed=3), 4))
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    for step in range(40):
        np.testing.assert_equal(*(env.step(np.array([step % 4]))[:3] for env in (ours, theirs)))
    assert f"{skip} frames a step" in zoo("train -n 5 --eval-freq -1 -i", path).out


def old_run(algo, env_id, model, **entry):
    """In the layout and the YAML of RL Zoo 1.0."""
    run = Path("logs", algo, f"{env_id}_1")
    (run / env_id).mkdir(parents=True)
    model.save(run / f"{env_id}.zip")
    (run / env_id / "config.yml").write_text(yaml.dump(OrderedDict(policy="MlpPolicy", n_timesteps=1e3, **entry)))
    return run


class Flat(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = gym.spaces.Box(-np.inf, np.inf, (observations,)), actions


def test_a_her_folder():
    old = sb3.SAC("MlpPolicy", Flat(5, toys.Goal.action_space), buffer_size=1, policy_kwargs={"net_arch": [8]})
    settings = {"model_class": "sac", "online_sampling": True, "n_sampled_goal": 3, "max_episode_length": 4}
    old_run(
        "her",
        "Goal-v0",
        old,
        learning_starts=8,
        buffer_size=99,
        env_wrapper="utils.wrappers.DoneOnSuccessWrapper",
        **settings,
    )
    agent = api.load_agent(algo="her", env="Goal-v0")
    seen = agent.make_env().reset()
    expected = old.predict(np.hstack([seen["observation"], seen["desired_goal"]]), deterministic=True)[0]
    np.testing.assert_array_equal(agent.model.predict(seen, deterministic=True)[0], expected)

    spy = toys.Spy(lambda spy: spy.model.replay_buffer.n_sampled_goal)
    run = api.train(trained_agent=agent.path, n_timesteps=12, hyperparams={"callback": spy}, eval_freq=-1, verbose=0)
    assert spy.seen[0] == 3 and api.load_agent(run).algo == "sac"


@pytest.mark.parametrize(
    ("env_id", "size", "zeros"), [("Hopper-v3", 11, 0), ("Ant-v3", 111, 84), ("Humanoid-v3", 376, 84)]
)
def test_mujoco_v3_plays_on_v4(env_id, size, zeros, zoo):
    actions = gym.make(env_id.replace("v3", "v4")).action_space
    run = old_run("a2c", env_id, sb3.A2C("MlpPolicy", Flat(size, actions)))
    assert f"gets {env_id[:-1]}4" in zoo("enjoy -n 2", run).err
    env = api.load_agent(run).make_env()
    env.reset()
    assert not env.step(actions.high[None])[0][0, size - zeros :].any()


def test_a_space_of_the_gym_package_and_missing_files(refused):
    run = old_run("a2c", "CartPole-v1", sb3.A2C("MlpPolicy", "CartPole-v1"))
    space = pickle.dumps(gym.spaces.Discrete(2), protocol=3).replace(b"gymnasium.", b"gym.")

    def change(members):
        item = {":serialized:": base64.b64encode(space).decode()}
        members["data"] = json.dumps(json.loads(members["data"]) | {"action_space": item})

    rewrite(run / "CartPole-v1.zip", change)
    assert api.load_agent(run).model.action_space == gym.spaces.Discrete(2)
    (run / "CartPole-v1/config.yml").write_text("normalize: true")
    assert "its statistics are missing" in refused("enjoy", run)
    (run / "CartPole-v1/config.yml").unlink()
    assert "its wrappers are unknown" in refused("enjoy", run)


def test_layers_that_both_networks_shared_compute_the_same():
    shared, pi, action, value = (torch.nn.Linear(*sizes) for sizes in [(4, 6), (6, 5), (5, 2), (6, 1)])
    layers = {
        "mlp_extractor.shared_net.0": shared,
        "mlp_extractor.policy_net.0": pi,
        "action_net": action,
        "value_net": value,
    }
    weights = {f"{name}.{key}": tensor for name, layer in layers.items() for key, tensor in layer.state_dict().items()}
    kwargs, weights = upgrade_policy({"net_arch": [6, {"pi": [5]}], "sde_net_arch": None}, weights)
    policy = sb3.A2C("MlpPolicy", "CartPole-v1", policy_kwargs=kwargs).policy
    policy.load_state_dict(weights)
    hidden = shared(seen := torch.randn(3, 4)).tanh()
    torch.testing.assert_close(policy.predict_values(seen), value(hidden))
    torch.testing.assert_close(policy.get_distribution(seen).distribution.probs, action(pi(hidden).tanh()).softmax(1))


def test_a_cnn_from_before_extractors_were_listed_thrice():
    model = sb3.A2C("CnnPolicy", gym.make("Noise-v0", observations="image"))
    run = old_run("a2c", "Noise-v0", model, env_kwargs={"observations": "image"})
    old = {key: value for key, value in model.policy.state_dict().items() if key[2:11] != "_features"}
    torch.save(old, content := io.BytesIO(), _use_new_zipfile_serialization=False)
    rewrite(run / "Noise-v0.zip", lambda members: members.update({"policy.pth": content.getvalue()}))
    assert len(old) == 12 and torch.equal(toys.weights(api.load_agent(run).model), toys.weights(model))


def test_old_names_and_keys():
    old = {
        "env_wrapper": [
            {"gym.wrappers.resize_observation.ResizeObservation": {"shape": 64}},
            "gym_minigrid.wrappers.X",
        ],
        "callback": ["utils.callbacks.ParallelTrainCallback"],
        "replay_buffer_kwargs": "dict(online_sampling=True, n_sampled_goal=4)",
        "optimize_memory_usage": True,
    }
    entry = upgrade_entry(old, is_her=False)
    resize = {"rl_zoo.wrappers.YAMLCompatResizeObservation": {"shape": [64, 64]}}
    assert (entry["env_wrapper"], entry["callback"]) == ([resize, {"minigrid.wrappers.X": {}}], [])
    assert entry["replay_buffer_kwargs"] == {"n_sampled_goal": 4, "handle_timeout_termination": False}
