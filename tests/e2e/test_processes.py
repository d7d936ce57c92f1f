"""What only a real process shows: imports, signals, terminals, other programs reading our files."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from rl_zoo import api

ROOT = Path(__file__).parents[2]
SMALL = ["-params", "n_envs:2", "n_steps:32", "batch_size:64", "n_epochs:1"]


def imported(done):
    return {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize("start", ["-m rl_zoo.train", "-m rl_zoo.enjoy", "-m rl_zoo evaluate", str(ROOT / "train.py")])
def test_help_imports_no_torch(start, python):
    done = python("-X", "importtime", *(start.split() if start.startswith("-") else [start]), "--help")
    assert "--env-kwargs" in done.stdout
    assert "rl_zoo" in imported(done) and not imported(done) & {"torch", "gymnasium", "hydra"}


def test_alien_trains_on_the_core_and_the_native_env_and_plays(python):
    done = python(
        "-X",
        "importtime",
        "-m",
        "rl_zoo.train",
        "--algo",
        "ppo",
        "--env",
        "Alien-v5",
        "-n",
        "128",
        "--eval-episodes",
        "1",
        *SMALL,
    )
    assert "fast PPO core" in done.stdout and "native vector env" in done.stdout
    assert (
        not imported(done) & {"moviepy", "optuna", "matplotlib", "huggingface_hub"} and "scipy.stats" not in done.stderr
    )
    done = python(
        ROOT / "enjoy.py",
        *["--algo", "ppo", "--env", "Alien-v5", "-f", "logs", "--load-best", "--no-render", "-n", "200"],
    )
    assert "best_model.zip" in done.stdout and "Result: " in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize(("env", "flags"), [("toy:Toy-v0", []), ("Toy-v0", ["--gym-packages", "toy"])])
def test_a_users_env_in_subprocesses_plays_later_without_repeating_it(env, flags, python):
    Path("toy.py").write_text(
        "import gymnasium, toys\nclass Toy(toys.Counter): pass\ngymnasium.register('Toy-v0', Toy, max_episode_steps=3)"
    )
    python(
        "-m",
        "rl_zoo.train",
        "--env",
        env,
        *flags,
        "--vec-env",
        "subproc",
        "-n",
        "64",
        "--eval-freq",
        "-1",
        *SMALL,
        "n_envs:1",
        "batch_size:32",
    )
    assert "mean reward 3.00" in python("-m", "rl_zoo.enjoy", "--env", env, "-n", "6").stdout


def test_a_terminal_gets_a_bar_with_speed_reward_and_time_left():
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": "1"}
    process = subprocess.Popen(
        [sys.executable, "-m", "rl_zoo.train", "-n", "2000", *SMALL], stdout=terminal, stderr=terminal, env=environment
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as stream:
        while chunk := stream.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert re.search(r"2,000/2,000 +[\d,]+ steps/s +reward \d+\.\d +0:00:00 left", shown.decode())
    assert b"iterations" not in shown


def test_track_logs_to_wandb_offline(python):
    python(
        "-m", "rl_zoo.train", "-n", "128", "--track", "--wandb-project-name", "my-project", "-tags", "my-tag", *SMALL
    )
    (log,) = Path("wandb").glob("offline-run-*/*.wandb")
    content = log.read_bytes()
    assert all(
        word in content for word in (b"my-project", b"my-tag", b"eval/mean_reward", b"train/value_loss", b"n_epochs")
    )


STOCK = """
import sys, warnings
sys.modules["rl_zoo"] = None  # Any import of it now fails.
warnings.simplefilter("error")
import gymnasium as gym, torch
from stable_baselines3 import PPO
for path in sys.argv[1:]:
    model = PPO.load(path, gym.make("Pendulum-v1"), device="cpu")
    group = model.policy.optimizer.param_groups[0]
    assert type(group["lr"]) is float and not group["fused"] and not group["capturable"]
    before, steps = model.policy.parameters_to_vector(), model.num_timesteps
    model.learn(192, reset_num_timesteps=False)
    learned = (before != model.policy.parameters_to_vector()).any()
    print(steps, model.num_timesteps, round(model.lr_schedule(0.5), 6), learned)
"""


def test_stock_sb3_continues_our_files_without_our_package(python):
    small = {"n_envs": 1, "n_steps": 64, "n_epochs": 1, "normalize": True}
    paths = [
        api.train(
            "ppo",
            "Pendulum-v1",
            n_timesteps=192,
            hyperparams=small | {"learning_rate": rate},
            save_freq=100,
            eval_episodes=1,
            verbose=0,
        ).path
        / name
        for rate, name in [("lin_0.002", "rl_model_100_steps.zip"), ("cos_0.004", "best_model.zip")]
    ]
    assert python("-c", STOCK, *paths).stdout.splitlines() == ["100 292 0.001 True", "192 384 0.002 True"]


@pytest.mark.parametrize(
    ("env", "steps", "expected"),
    [("Pendulum-v1", 200, "Episode Reward"), ("BreakoutNoFrameskip-v4", 600, "Atari Episode Score")],
)
def test_rl_zoos_enjoy_plays_our_run(env, steps, expected, python, zoo):
    zoo(f"train --env {env} -n 64 --eval-freq -1", *SMALL, f"normalize:{env == 'Pendulum-v1'}")
    done = python("-m", "rl_zoo3.enjoy", "--env", env, "-f", "logs", "--no-render", "-n", steps)
    assert expected in done.stdout
    if env == "Pendulum-v1":
        assert f"Episode Reward: {api.evaluate(env=env, episodes=1).mean_reward:.1f}"[:-1] in done.stdout


def test_a_wheel_holds_everything_and_trains_away_from_the_checkout(python, tmp_path):
    source = tmp_path / "source"
    for name in ("rl_zoo", "hyperparams", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        str(path.relative_to(source))
        if path.is_relative_to(source / "rl_zoo")
        else f"rl_zoo/data/{path.relative_to(source)}"
        for path in source.glob("*/**/*.*")
    }
    python("-c", "from setuptools import build_meta; build_meta.build_wheel('../dist')", cwd=source)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    shutil.rmtree(source)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = python(
        "-m", "rl_zoo", "train", "experiment=quickstart", "--env", "CartPole-v1", "-n", "64", *SMALL, env=environment
    )
    assert str(tmp_path / "site/rl_zoo/data/hyperparams/ppo.yml") in done.stdout and "over 3 episodes" in done.stdout
