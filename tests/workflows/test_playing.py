"""Tests choosing and loading a saved agent, `evaluate` and `enjoy`."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from rigs import rewrite

from rl_zoo import api
from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.factory import make_env
from rl_zoo.saving.sb3_zip import Sb3Zip
from rl_zoo.workflows.playing.scoring import score_episodes
from rl_zoo.workflows.playing.window import Window

FORMAT_1_RUN = Path(__file__).parents[1] / "fixtures" / "format_1" / "Pendulum-v1_1"
RUN = Path("logs/a2c/CartPole-v1_1")


def train(env="CartPole-v1", **options):
    defaults = {"n_timesteps": 100, "hyperparams": {"n_envs": 1}, "eval_episodes": 1, "num_threads": 1, "verbose": 0}
    return api.train("a2c", env, **(defaults | options))


@pytest.fixture(scope="module")
def cartpole_run(tmp_path_factory):
    """A normalised run with a checkpoint every 10 steps. Tests share it, so they must not change it."""
    hyperparams = {"n_envs": 1, "normalize": True}
    return train(hyperparams=hyperparams, save_freq=10, log_folder=tmp_path_factory.mktemp("logs"))


@pytest.fixture
def copied_run(cartpole_run):
    """A copy of `cartpole_run` at `RUN`."""
    shutil.copytree(cartpole_run.path, RUN)


@pytest.fixture(scope="module")
def counter_run(tmp_path_factory):
    """A normalised run on an env whose episodes have five steps, each with a reward of 1."""
    return train("Counter-v0", hyperparams={"normalize": True}, log_folder=tmp_path_factory.mktemp("logs"))


@pytest.fixture(scope="module")
def lamp_run(tmp_path_factory):
    """A run on an env that renders."""
    return train("Lamp-v0", n_timesteps=10, log_folder=tmp_path_factory.mktemp("logs"))


# Choosing a model


def model_loaded_by(zoo, flags):
    """The file that `enjoy` names in its first line, "Loaded PATH: ..."."""
    output = zoo(f"enjoy --algo a2c -n 1 --no-render --custom-objects {flags}").out
    return Path(output.split()[1].removesuffix(":"))


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("", "CartPole-v1.zip"),
        ("-f logs --exp-id 1", "CartPole-v1.zip"),
        (f"{RUN}", "CartPole-v1.zip"),
        (f"-f {RUN}", "CartPole-v1.zip"),
        (f"-f {RUN} --load-best", "best_model.zip"),
        (f"-f {RUN}/best_model.zip", "best_model.zip"),
        ("-f logs/a2c", "CartPole-v1.zip"),
        ("--load-best", "best_model.zip"),
        (f"{RUN}/best_model.zip", "best_model.zip"),
        (f"{RUN}/best_model", "best_model.zip"),
        (f"-f {RUN} --exp-id 1", "CartPole-v1.zip"),
        ("--load-checkpoint 90", "rl_model_90_steps.zip"),
        ("--load-last-checkpoint", "rl_model_100_steps.zip"),
    ],
)
def test_flags_choose_the_model(copied_run, zoo, flags, model):
    assert model_loaded_by(zoo, flags) == RUN / model


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--algo a2c --load-checkpoint 777", "it has 10, 20, 30"),
        ("--algo a2c --exp-id 4", "there are runs 1"),
        ("--algo a2c --load-best --load-last-checkpoint", "only one of"),
        ("", "no saved agent for CartPole-v1 in logs/ppo or rl-trained-agents/ppo"),
        ("--algo a2c --env cartpole-v1", "there are runs of CartPole-v1"),
        (f"-f {RUN} --env Acrobot-v1", "is a run of CartPole-v1, not of Acrobot-v1"),
        (f"-f {RUN} --exp-id 2", "is run 1, not run 2"),
        ("-f logs", "choose with --algo among a2c"),
        ("logs", "logs holds no model; give a run's folder"),
        ("-f logs/a2c --env Humanoid-v5", "choose with --env among CartPole-v1"),
        ("-f logs/a2c --algo sac", "no saved agent for CartPole-v1 in logs/a2c/sac"),
    ],
)
def test_flags_that_choose_no_model_are_refused(copied_run, refused, flags, message):
    assert message in refused(f"enjoy {flags}")


@pytest.mark.parametrize(("flags", "warns"), [("", False), ("--algo a2c", False), ("--algo ppo", True)])
def test_an_algorithm_that_is_not_the_runs_gets_a_warning(copied_run, zoo, flags, warns):
    errors = zoo(f"evaluate -f {RUN} --episodes 1 {flags}").err
    assert ("was trained with a2c, not ppo" in errors) == warns


@pytest.mark.parametrize("flags", ["-f flat --exp-id -1", "flat/a2c"])
def test_a_model_may_lie_straight_in_the_algorithms_folder(cartpole_run, zoo, flags):
    shutil.copytree(cartpole_run.path, "flat/a2c")
    assert model_loaded_by(zoo, flags) == Path("flat/a2c/CartPole-v1.zip")


@pytest.mark.parametrize(
    "command",
    ["enjoy -n 1", "evaluate --episodes 1", "record_video -n 1 -o out", "push_to_hub -n 1 --episodes 1 --dry-run out"],
)
def test_a_run_after_f_needs_no_algorithm_and_no_env(lamp_run, zoo, command):
    assert f"Loaded {lamp_run.path / 'Lamp-v0.zip'}: a2c on Lamp-v0" in zoo(command, "-f", lamp_run.path).out


def test_resuming_with_a_run_after_f_gives_the_command_that_works(copied_run, refused):
    assert f"use --resume {RUN}" in refused(f"train --resume -f {RUN}")


def test_the_latest_run_is_the_newest_that_has_a_model(copied_run):
    newest = train(uuid=True, n_timesteps=10)
    Path("logs/a2c/CartPole-v1_3").mkdir()
    assert api.load_agent(algo="a2c").path.parent == newest.path


def test_a_killed_run_is_played_from_its_last_checkpoint():
    run = train(save_freq=40)
    (run.path / "CartPole-v1.zip").unlink()
    assert api.load_agent(algo="a2c").timesteps == 80


# Model files


def test_one_zip_is_a_whole_agent():
    run = train("Pendulum-v1", hyperparams={"normalize": True, "frame_stack": 2}, env_kwargs={"g": 3.0})
    expected = api.evaluate(run, episodes=2)
    shutil.move(run.path / "Pendulum-v1.zip", "alone.zip")
    shutil.rmtree("logs")
    assert api.evaluate("alone.zip", episodes=2) == expected


def test_a_normalised_model_without_its_statistics_is_refused(copied_run, refused):
    rewrite(RUN / "best_model.zip", lambda members: members.pop("rl_zoo/normalization.npz"))
    assert "statistics for returns are missing" in refused("enjoy", RUN / "best_model.zip")


def test_a_model_of_a_later_format_is_refused(copied_run, refused):
    rewrite(RUN / "best_model.zip", lambda members: members.update({"rl_zoo/agent.json": '{"format": 3}'}))
    assert "has format 3" in refused("enjoy", RUN / "best_model.zip")


def test_a_file_that_is_no_zip_is_refused(refused):
    Path("plain.zip").write_text("not a zip")
    assert "not a zip file" in refused("evaluate plain.zip")


def test_a_run_of_format_1_scores_as_it_did():
    expected = json.loads((FORMAT_1_RUN.parent / "scores.json").read_text())
    assert api.evaluate(FORMAT_1_RUN, episodes=2).returns == pytest.approx(expected["returns"], rel=1e-3)


def test_a_run_of_format_1_can_be_trained_further():
    assert api.train(trained_agent=FORMAT_1_RUN, n_timesteps=1, verbose=0).timesteps == 64


# Devices


@pytest.fixture
def devices_asked_for(monkeypatch):
    """The device of each model that is loaded. All are in fact built on the CPU."""
    devices = []
    load_model = Sb3Zip.load_model

    def load_on_the_cpu(file, algorithm, device, *arguments):
        devices.append(device)
        return load_model(file, algorithm, "cpu", *arguments)

    monkeypatch.setattr(Sb3Zip, "load_model", load_on_the_cpu)
    return devices


def pretend_there_is_a_gpu(monkeypatch, is_usable=True):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_usable)


@pytest.mark.parametrize(
    ("algorithm", "net_arch", "flag", "device"),
    [
        (stable_baselines3.A2C, [64, 64], "auto", "cpu"),
        (stable_baselines3.TD3, [400, 300], "auto", "cpu"),  # With its critics and targets, it would not be small.
        (stable_baselines3.A2C, [512, 512], "auto", "cuda"),
        (stable_baselines3.A2C, [64, 64], "cuda", "cuda"),
    ],
)
def test_auto_plays_only_a_large_network_on_the_gpu(devices_asked_for, monkeypatch, algorithm, net_arch, flag, device):
    algorithm("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": net_arch}, device="cpu").save("model.zip")
    pretend_there_is_a_gpu(monkeypatch)
    api.load_agent("model.zip", env="Pendulum-v1", device=flag)
    assert devices_asked_for[-1] == device


def test_auto_says_that_an_old_driver_keeps_a_large_network_on_the_cpu(monkeypatch, capsys):
    stable_baselines3.A2C("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [512, 512]}).save("model.zip")
    pretend_there_is_a_gpu(monkeypatch, is_usable=False)
    api.load_agent("model.zip")
    assert "playing on the CPU: there is a GPU, but its NVIDIA driver" in capsys.readouterr().err


# Scoring


@pytest.fixture
def evaluation_json(cartpole_run, zoo):
    return json.loads(zoo("evaluate --json --episodes 7 --n-envs 3 --seed 4 --stochastic", cartpole_run.path).out)


def sampled_returns(run, seed):
    return list(api.evaluate(run, episodes=7, n_envs=3, seed=seed, deterministic=False).returns)


def test_the_json_of_evaluate_has_each_episode(evaluation_json):
    assert evaluation_json["episodes"] == len(evaluation_json["truncated"]) == 7
    assert evaluation_json["returns"] == evaluation_json["lengths"]  # CartPole pays 1 for each step.


def test_the_json_of_evaluate_sums_up_its_episodes(evaluation_json):
    assert evaluation_json["mean_reward"] == np.mean(evaluation_json["returns"])
    assert evaluation_json["std_reward"] == np.std(evaluation_json["returns"])


def test_the_seed_decides_the_scores(cartpole_run, evaluation_json):
    assert sampled_returns(cartpole_run, seed=4) == evaluation_json["returns"]
    assert sampled_returns(cartpole_run, seed=5) != evaluation_json["returns"]


def test_scores_equal_those_of_a_plain_gymnasium_loop():
    agent = api.load_agent(train("Pendulum-v1"))
    normalize = agent.make_env().normalize_obs
    env = gym.make("Pendulum-v1")
    expected = []
    for seed in (3, None):  # Only the first episode is seeded.
        observation, _ = env.reset(seed=seed)
        score = 0.0
        truncated = False
        while not truncated:
            action, _ = agent.model.predict(normalize(observation), deterministic=True)
            observation, reward, _, truncated, _ = env.step(action)
            score += reward
        expected.append(score)
    assert api.evaluate(agent, episodes=2, seed=3).returns == pytest.approx(expected)


def test_several_envs_do_not_favour_short_episodes():
    env = make_env(EnvSpec("Counter-v0", n_envs=2), seed=0)
    env.unwrapped.envs[0].set_wrapper_attr("_max_episode_steps", 1)
    scores = score_episodes(stable_baselines3.A2C("MlpPolicy", env), env, 4, deterministic=True)
    assert sorted(scores.lengths) == [1, 1, 5, 5]


# The command `enjoy`


@pytest.mark.parametrize(
    "text",
    ["no display", "Episode 4: reward 5.00 (normalised ", "Result: mean reward 5.00 +/- 0.00 over 4 episodes"],
)
def test_what_enjoy_prints(counter_run, zoo, text):
    assert text in zoo("enjoy -n 11 --n-envs 2 --norm-reward", counter_run.path).out


def test_enjoy_logs_the_episodes_of_each_env(counter_run, zoo):
    zoo("enjoy -n 11 --n-envs 2 --reward-log rewards", counter_run.path)
    _header, _columns, *episodes = Path("rewards/1.monitor.csv").read_text().splitlines()
    assert len(episodes) == 2


def test_enjoy_prints_a_result_even_if_no_episode_ended(counter_run, zoo):
    output = zoo("enjoy -n 3 --verbose 0", counter_run.path).out
    assert output == "Result: no episode ended in 3 steps; reward so far 3.00\n"


def test_enjoy_draws_every_step(lamp_run, zoo, monkeypatch):
    import pygame

    colours = []
    draw = Window.draw

    def draw_and_read_a_pixel(window):
        draw(window)
        colours.append(pygame.display.get_surface().get_at((9, 9))[:3])

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(Window, "draw", draw_and_read_a_pixel)
    zoo("enjoy -n 4", lamp_run.path)
    assert colours == [(step, 0, 200) for step in (1, 2, 3, 4)]


def test_enjoy_says_that_an_env_does_not_render(counter_run, zoo, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert "Counter-v0 does not render" in zoo("enjoy -n 1", counter_run.path).out
