"""Other programs read what we write: stock SB3, RL Baselines3 Zoo, and Weights & Biases."""

import re
from pathlib import Path

import pytest

from rl_zoo import api

SMALL = ["-params", "n_envs:2", "n_steps:32", "batch_size:64", "n_epochs:1"]


def test_track_logs_to_wandb_offline(python):
    line = "-m rl_zoo.train -n 128 --track --wandb-project-name my-project -tags my-tag"
    python(*line.split(), *SMALL, forked=True)
    (log,) = Path("wandb").glob("offline-run-*/*.wandb")
    content = log.read_bytes()
    for word in (b"my-project", b"my-tag", b"eval/mean_reward", b"train/value_loss", b"n_epochs"):
        assert word in content


# For each model, this prints its steps before and after more training, and its learning rate halfway through a run.
CONTINUE_WITH_STOCK_SB3 = """
import sys, warnings
sys.modules["rl_zoo"] = None  # Any import of it now fails.
warnings.simplefilter("error")
import gymnasium as gym
from stable_baselines3 import PPO

for path in sys.argv[1:]:
    model = PPO.load(path, gym.make("Pendulum-v1"), device="cpu")
    adam = model.policy.optimizer.param_groups[0]
    assert type(adam["lr"]) is float
    assert not adam["fused"]
    assert not adam["capturable"]

    steps_before = model.num_timesteps
    weights_before = model.policy.parameters_to_vector()
    model.learn(192, reset_num_timesteps=False)
    assert (model.policy.parameters_to_vector() != weights_before).any()
    print(steps_before, model.num_timesteps, round(model.lr_schedule(0.5), 6))
"""


def train_pendulum(learning_rate):
    """Return the folder of a run of 192 steps, which has a checkpoint at step 100."""
    hyperparams = {"n_envs": 1, "n_steps": 64, "n_epochs": 1, "normalize": True, "learning_rate": learning_rate}
    options = {"n_timesteps": 192, "save_freq": 100, "eval_episodes": 1, "verbose": 0}
    return api.train("ppo", "Pendulum-v1", hyperparams=hyperparams, **options).path


def test_stock_sb3_continues_our_files_without_our_package(python):
    checkpoint = train_pendulum("lin_0.002") / "rl_model_100_steps.zip"
    best_model = train_pendulum("cos_0.004") / "best_model.zip"
    done = python("-c", CONTINUE_WITH_STOCK_SB3, checkpoint, best_model, forked=True)
    assert done.stdout.splitlines() == ["100 292 0.001", "192 384 0.002"]


def enjoy_with_zoo3(python, env, steps):
    return python("-m", "rl_zoo3.enjoy", "--env", env, "-f", "logs", "--no-render", "-n", steps, forked=True).stdout


def test_zoo3_gets_our_score_from_our_normalized_run(python, zoo):
    zoo("train --env Pendulum-v1 -n 64 --eval-freq -1 --seed 1", *SMALL, "normalize:True")
    score = api.evaluate(env="Pendulum-v1", episodes=1).mean_reward
    (their_score,) = re.findall(r"Episode Reward: (\S+)", enjoy_with_zoo3(python, "Pendulum-v1", steps=200))
    assert float(their_score) == pytest.approx(score, abs=0.02)  # It prints two decimals of a sum in float32.


def test_zoo3_plays_our_atari_run(python, zoo):
    zoo("train --env BreakoutNoFrameskip-v4 -n 64 --eval-freq -1", *SMALL, "normalize:False")
    assert "Atari Episode Score" in enjoy_with_zoo3(python, "BreakoutNoFrameskip-v4", steps=600)
