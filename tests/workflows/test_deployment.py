"""`Agent.act` and `export` play as `evaluate` does, with none of our envs around them."""

import json
import os
import sys
from pathlib import Path

import gymnasium as gym
import masked_toys  # noqa: F401
import numpy as np
import onnx
import onnx_player
import pytest
import torch
import toys  # noqa: F401
from rigs import OFF_POLICY, ON_POLICY, SMALL
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper

from rl_zoo import api

PUBLISHED = Path(os.environ.get("RL_ZOO_PUBLISHED_AGENTS", "nowhere")).absolute()
STACKED = {"normalize": True, "frame_stack": 3}
SMALL_CNN = {"policy_kwargs": {"features_extractor_kwargs": {"features_dim": 8}}}
PPO = ON_POLICY | {"batch_size": 64, "n_epochs": 1, "learning_rate": 0.01}


class StartsAtZero(gym.Env):
    """Its first observation looks like a blank frame, and its second number is far from 0 and hardly varies."""

    observation_space = gym.spaces.Box(0, 2e4, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, starts_at_zero=True):
        self.starts_at_zero = starts_at_zero

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return (np.zeros(2, np.float32) if self.starts_at_zero else self._observe()), {}

    def step(self, action):
        self.count += 1
        return self._observe(), float(action[0]), self.count == 5, False, {}

    def _observe(self):
        return np.array([self.count, 1e4 + self.np_random.random()], np.float32)


class Negated(VecEnvWrapper):
    """Turns observations and actions around."""

    def reset(self):
        return -self.venv.reset()

    def step_async(self, actions):
        self.venv.step_async(-actions)

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return -observations, *rest


class Forgetful(FlattenExtractor):
    """Adds a count of its calls, which a trace would freeze."""

    calls = 0

    def forward(self, observations):
        Forgetful.calls += 1
        return super().forward(observations) + Forgetful.calls % 2


gym.register("StartsAtZero-v0", StartsAtZero)


def trained(algo, env, hyperparams, **env_kwargs):
    options = {"seed": 1, "eval_freq": -1, "verbose": 0}
    run = api.train(algo, env, n_timesteps=64, hyperparams=hyperparams, env_kwargs=env_kwargs, **options)
    return api.load_agent(run, deterministic=True)


def scores_by_act(agent, episodes):
    env = agent.make_single_env()
    scores = []
    for episode in range(episodes):
        observation, info = env.reset(seed=None if episode else 0)
        agent.reset()
        score, is_over = 0.0, False
        while not is_over:
            mask = info["action_mask"] if agent.algo == "maskable_ppo" else None
            observation, reward, terminated, truncated, info = env.step(agent.act(observation, action_mask=mask))
            score += float(reward)
            is_over = terminated or truncated
        scores.append(score)
    return scores


def check_both_ways(agent, episodes=4):
    expected = pytest.approx(api.evaluate(agent, episodes=episodes).returns, abs=1e-3, rel=1e-4)
    assert scores_by_act(agent, episodes) == expected
    path = api.export(agent, n_timesteps=70)
    assert onnx_player.play(path, agent.make_single_env(), episodes) == expected
    return onnx.load(path)


def metadata_of(model):
    return {item.key: item.value for item in model.metadata_props}


# Between them these have every algorithm's policy, and every kind of observation, action and preprocessing.
CASES = {
    "a2c": ("Noise-v0", {"n_envs": 2}, {"observations": "discrete", "actions": "multi_binary"}),
    "ars": ("Noise-v0", {"n_delta": 2, "normalize": True}, {"actions": "box"}),
    "crossq": ("Noise-v0", OFF_POLICY, {"actions": "box"}),
    "ddpg": ("Noise-v0", OFF_POLICY | STACKED, {"actions": "box"}),
    "dqn": ("Noise-v0", OFF_POLICY | SMALL_CNN | {"frame_stack": 2}, {"observations": "image"}),
    "maskable_ppo": (
        "DoorsInInfo-v0",
        PPO | {"normalize": True},
        {"observations": "dict", "actions": "multi_discrete"},
    ),
    "ppo": ("Noise-v0", PPO | STACKED, {"actions": "parts"}),
    "ppo_lstm": ("Noise-v0", PPO | {"policy_kwargs": {"n_lstm_layers": 2, "lstm_hidden_size": 8}}, {"actions": "box"}),
    "qrdqn": ("Noise-v0", OFF_POLICY, {}),
    "sac": ("Noise-v0", OFF_POLICY | {"normalize": True}, {"observations": "dict", "actions": "box"}),
    "td3": ("Noise-v0", OFF_POLICY, {"actions": "box"}),
    "tqc": ("Noise-v0", OFF_POLICY | {"use_sde": True}, {"actions": "box"}),
    "trpo": ("Noise-v0", SMALL["trpo"][1], {"observations": "multi_discrete", "actions": "multi_discrete"}),
}


def test_the_cases_have_every_algorithm():
    assert CASES.keys() == SMALL.keys()


@pytest.mark.parametrize("algo", CASES)
def test_act_and_the_exported_file_get_the_scores_of_evaluate(algo):
    env, hyperparams, env_kwargs = CASES[algo]
    check_both_ways(trained(algo, env, hyperparams, **env_kwargs))


@pytest.mark.parametrize("starts_at_zero", [True, False])
def test_an_observation_of_zeros_is_not_taken_for_a_blank_frame(starts_at_zero):
    model = check_both_ways(trained("ppo", "StartsAtZero-v0", PPO | STACKED, starts_at_zero=starts_at_zero))
    assert [each.name for each in model.graph.input] == (["obs", "n_frames"] if starts_at_zero else ["obs"])


def test_a_process_without_torch_gets_the_agents_score(zoo, python):
    zoo("train --env Pendulum-v1 -n 64 --eval-freq -1 -params normalize:True n_envs:1 n_steps:64")
    said = zoo("export logs/ppo/Pendulum-v1_1 -o deploy/pendulum.onnx -n 70").out
    assert "Inputs: obs float32 (batch, 3)\nOutputs: action float32 (batch, 1)" in said

    scores = json.loads(python(onnx_player.__file__, "deploy/pendulum.onnx", "Pendulum-v1", 2).stdout)
    assert scores == pytest.approx(api.evaluate("logs/ppo/Pendulum-v1_1", episodes=2).returns, rel=1e-3)
    metadata = metadata_of(onnx.load("deploy/pendulum.onnx"))
    assert json.loads(metadata["action_space"]) == {
        "action": {"type": "Box", "shape": [1], "dtype": "float32", "low": -2.0, "high": 2.0}
    }
    assert json.loads(metadata["caller_must"]) == []
    assert os.fsencode(Path(torch.__file__).parent) not in Path("deploy/pendulum.onnx").read_bytes()


def test_an_atari_agent_leaves_the_preprocessing_to_its_caller():
    agent = trained("ppo", "ALE/Pong-v5", PPO | SMALL_CNN)
    model = onnx.load(api.export(agent, n_timesteps=10))
    metadata = metadata_of(model)
    assert json.loads(metadata["observation_space"]) == {
        "obs": {"type": "Box", "shape": [84, 84, 4], "dtype": "uint8", "low": 0, "high": 255}
    }
    first, *_, last = json.loads(metadata["caller_must"])
    assert "AtariWrapper" in first
    assert last.startswith("join the last 4 observations along their last axis")


def test_act_applies_vector_wrappers_and_the_file_names_them():
    hyperparams = PPO | {"vec_env_wrapper": Negated, "normalize": True}
    run = api.train("ppo", "StartsAtZero-v0", n_timesteps=64, hyperparams=hyperparams, eval_freq=-1)
    agent = api.load_agent(run, hyperparams={"vec_env_wrapper": Negated})
    assert scores_by_act(agent, 2) == pytest.approx(api.evaluate(agent, episodes=2).returns, abs=1e-4)
    [duty] = json.loads(metadata_of(onnx.load(api.export(agent, n_timesteps=20)))["caller_must"])
    assert duty.endswith(".Negated")


def test_an_env_wrappers_own_statistics_reach_the_single_env(capsys):
    hyperparams = PPO | {"env_wrapper": "gymnasium.wrappers.NormalizeObservation"}
    agent = trained("ppo", "StartsAtZero-v0", hyperparams)
    for _ in range(2):
        agent.act([0.0, 0.0])
    assert capsys.readouterr().err.count("act does not apply the agent's env_wrappers, gymnasium.wrappers.Norm") == 1
    assert scores_by_act(agent, 2) == pytest.approx(api.evaluate(agent, episodes=2).returns, abs=1e-4)


def test_act_refuses_what_the_agent_was_not_trained_on():
    agent = trained("maskable_ppo", "Doors-v0", PPO, observations="dict")
    good = {"vector": [0.0, 0.1, 0.2], "kind": 1}
    mask = np.arange(agent.model.action_space.n) == 1
    assert agent.act(good, action_mask=mask) == 1
    for observation, action_mask, message in [
        (good, None, "pass the env's as action_mask"),
        (good, ~np.ones_like(mask), "allows no action"),
        (good, [True], "has 1 flags"),
        ((good, {}), mask, "not the pair"),
        ({"vector": good["vector"]}, mask, "keys vector, kind, not a dict with vector"),
        (good | {"vector": [[0, 0, 0]]}, mask, r"vector has shape \(1, 3\), but the agent takes \(3,\)"),
        (good | {"vector": [0, 0, np.nan]}, mask, "NaN"),
        (good | {"kind": 0.5}, mask, "not int64"),
    ]:
        with pytest.raises(api.InputError, match=message):
            agent.act(observation, action_mask=action_mask)


def test_a_graph_that_differs_from_the_agent_leaves_the_old_file():
    hyperparams = PPO | {"policy_kwargs": {"features_extractor_class": Forgetful}}
    run = api.train("ppo", "Pendulum-v1", n_timesteps=64, hyperparams=hyperparams, eval_freq=-1)
    Path("out").mkdir()
    Path("out/agent.onnx").write_text("the old one")
    with pytest.raises(api.TrainingError, match=r"differs from the agent's on .* of 20 observations"):
        api.export(run, output="out/agent.onnx", n_timesteps=20, trust_code=True)
    assert [(path.name, path.read_text()) for path in Path("out").iterdir()] == [("agent.onnx", "the old one")]


def test_a_missing_extra_and_a_wrong_suffix_are_bad_input(zoo, monkeypatch):
    trained("ppo", "CartPole-v1", PPO)
    assert "ends in .onnx" in zoo("export logs/ppo/CartPole-v1_1 -o agent.zip", status=2).err
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "rl_zoo.workflows.exporting.exporter")
    monkeypatch.delattr("rl_zoo.workflows.exporting.exporter")
    assert "pip install onnx onnxruntime onnxscript" in zoo("export logs/ppo/CartPole-v1_1", status=2).err


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="needs RL_ZOO_PUBLISHED_AGENTS")
@pytest.mark.parametrize("run", sorted(PUBLISHED.glob("*/*_1")), ids=lambda run: f"{run.parent.name}-{run.name}")
def test_published_agents_keep_their_score(run):
    agent = api.load_agent(run)
    path = api.export(agent, output="agent.onnx", n_timesteps=200)
    expected = api.evaluate(agent, episodes=2).returns
    assert onnx_player.play(path, agent.make_single_env(), 2) == pytest.approx(expected, rel=0.02)
