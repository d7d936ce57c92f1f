"""Agents that RL Zoo trained: the published ones, and those that today's RL Zoo trains here."""

import csv
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import toys
from rigs import SMALL
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack, VecTransposeImage

from rl_zoo import api

PUBLISHED = Path(os.environ.get("RL_ZOO_PUBLISHED_AGENTS", "nowhere")).absolute()

for_each_published_run = pytest.mark.parametrize(
    "run", sorted(PUBLISHED.glob("*/*_1")), ids=lambda run: f"{run.parent.name}-{run.name}"
)
for_both_atari_ids = pytest.mark.parametrize(
    ("env_id", "frame_skip"), [("BreakoutNoFrameskip-v4", 4), ("ALE/Breakout-v5", 16)]
)


def algo_and_env_of(run):
    return run.parent.name, run.name.removesuffix("_1")


def published_score(algo, env_id):
    """Return the mean and the standard deviation of the rewards that RL Zoo has published for an agent."""
    with (PUBLISHED.parent / "published-scores.csv").open(encoding="utf-8") as file:
        (row,) = [row for row in csv.DictReader(file) if (row["algo"], row["env"]) == (algo, env_id)]
    return float(row["mean_reward"]), float(row["std_reward"])


@for_each_published_run
def test_a_published_agent_gets_its_published_score(run, zoo):
    algo, env_id = algo_and_env_of(run)
    outcome = zoo(f"evaluate --json --episodes 30 --n-envs 6 --algo {algo} --env {env_id} -f", PUBLISHED)
    mean, std = published_score(algo, env_id)
    assert json.loads(outcome.out)["mean_reward"] == pytest.approx(mean, abs=max(0.6 * std, 0.5))


@for_each_published_run
def test_only_an_agent_of_a_retired_env_gets_a_warning(run, zoo):
    _, env_id = algo_and_env_of(run)
    has_warning = "gets LunarLander-v3" in zoo("enjoy -n 1 --no-render", run).err
    assert has_warning == (env_id == "LunarLander-v2")


@for_each_published_run
def test_a_published_agent_needs_no_gym_package(run):
    api.load_agent(run).make_env().close()
    assert "gym" not in sys.modules


@for_each_published_run
def test_the_video_of_a_published_agent_has_rl_zoos_name(run, zoo):
    algo, env_id = algo_and_env_of(run)
    zoo("record_video -n 3 -o videos", run)
    video_names = [path.name for path in Path("videos").iterdir()]
    assert video_names == [f"final-model-{algo}-{env_id}-step-0-to-step-3.mp4"]


@for_each_published_run
def test_a_new_run_goes_on_from_a_published_agent(run):
    first_weights = toys.Spy(lambda spy: None if spy.seen else toys.weights(spy.model))
    hyperparams = {"callback": first_weights, "n_envs": 1}
    new_run = api.train(trained_agent=run, n_timesteps=1, hyperparams=hyperparams, eval_freq=-1)
    assert torch.equal(first_weights.seen[0], toys.weights(api.load_agent(run).model))
    assert api.load_agent(new_run).timesteps > 0


@pytest.fixture
def train_with_zoo3(monkeypatch):
    """Trains with RL Zoo in this process, and returns the path of the model."""
    import rl_zoo3.train

    def train(algo, env_id, flags, hyperparams):
        command = f"train --algo {algo} --env {env_id} --eval-freq -1 --verbose 0 {flags} -params"
        monkeypatch.setattr(sys, "argv", [*command.split(), *hyperparams])
        rl_zoo3.train.train()
        (model_path,) = Path("logs", algo).glob("*/*.zip")
        return model_path

    return train


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("algo", sorted(SMALL.keys() - {"maskable_ppo"}))
def test_an_agent_of_todays_rl_zoo_is_taken_over_whole(algo, train_with_zoo3):
    import rl_zoo3

    env_id, small_hyperparams = SMALL[algo]
    hyperparams = [f"{key}:{value!r}" for key, value in (small_hyperparams | {"n_envs": 1}).items()]
    if algo == "a2c":  # RL Zoo evaluates this string, and we must get the class from the model file instead.
        hyperparams.append("policy_kwargs:dict(activation_fn=__import__('torch').nn.ELU)")
    path = train_with_zoo3(algo, env_id, "-n 64 --save-replay-buffer", hyperparams)

    # It acts as it does in RL Zoo.
    agent = api.load_agent(algo=algo, env=env_id)
    observations = agent.make_env(n_envs=3).reset()
    actions, _ = agent.model.predict(observations, deterministic=True)
    expected_actions, _ = rl_zoo3.ALGOS[algo].load(path, device="cpu").predict(observations, deterministic=True)
    np.testing.assert_array_equal(actions, expected_actions)

    # A run that goes on from it starts with its transitions.
    buffer_position = toys.Spy(lambda spy: replay_buffer_position(spy.model))
    api.train(trained_agent=path, n_timesteps=1, hyperparams={"callback": buffer_position}, eval_freq=-1, verbose=0)
    is_off_policy = "buffer_size" in small_hyperparams
    assert buffer_position.seen[0] == (64 if is_off_policy else None)


def replay_buffer_position(model):
    buffer = getattr(model, "replay_buffer", None)
    return None if buffer is None else buffer.pos


@for_both_atari_ids
def test_an_atari_agent_keeps_the_env_that_rl_zoo_trained_it_in(env_id, frame_skip, train_with_zoo3, zoo):
    path = train_with_zoo3("a2c", env_id, "-n 5", ["n_envs:1"])

    # In play.
    ours = api.load_agent(path).make_env(seed=3)
    theirs = VecTransposeImage(VecFrameStack(make_atari_env(env_id, seed=3), 4))
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    for step in range(40):
        actions = np.array([step % 4])
        np.testing.assert_equal(ours.step(actions)[:3], theirs.step(actions)[:3])  # All but the infos.

    # And in a run that goes on from it.
    assert f"{frame_skip} frames a step" in zoo("train -n 5 --eval-freq -1 -i", path).out
