import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
from rigs import rewrite

from rl_zoo import api
from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.factory import make_env
from rl_zoo.workflows.playing.scoring import score_episodes
from rl_zoo.workflows.playing.window import Window

FIXTURES = Path(__file__).parents[1] / "fixtures"


def train(env="CartPole-v1", **options):
    options = {"n_timesteps": 100, "hyperparams": {"n_envs": 1}, "eval_episodes": 1, "verbose": 0, **options}
    return api.train("a2c", env, **options)


def test_choosing_a_model(zoo, refused):
    run = train(save_freq=10)

    def loaded(flags):
        return Path(zoo(f"enjoy --algo a2c -n 1 --no-render --custom-objects {flags}").out.split()[1].rstrip(":"))

    assert loaded("") == loaded("-f logs --exp-id 1") == loaded(str(run.path)) == run.path / "CartPole-v1.zip"
    assert loaded("--load-best") == loaded(str(run.path / "best_model.zip")) == run.path / "best_model.zip"
    assert loaded("--load-checkpoint 90").name == "rl_model_90_steps.zip"
    assert loaded("--load-last-checkpoint").name == "rl_model_100_steps.zip"
    assert "it has 10, 20, 30" in refused("enjoy --algo a2c --load-checkpoint 777")
    assert "there are runs 1" in refused("enjoy --algo a2c --exp-id 4")
    assert "only one of" in refused("enjoy --algo a2c --load-best --load-last-checkpoint")
    assert "no saved agent for CartPole-v1 in logs/ppo or rl-trained-agents/ppo" in refused("enjoy")
    assert "there are runs of CartPole-v1" in refused("enjoy --algo a2c --env cartpole-v1")
    shutil.copytree(run.path, "flat/a2c")
    assert loaded("-f flat --exp-id -1") == loaded("flat/a2c") == Path("flat/a2c/CartPole-v1.zip")


def test_latest_is_the_newest_run_with_a_model():
    train()
    newest = train(uuid=True, save_freq=40)
    Path("logs/a2c/CartPole-v1_3").mkdir()
    assert api.load_agent(algo="a2c").path.parent == newest.path
    (newest.path / "CartPole-v1.zip").unlink()  # As after SIGKILL.
    assert api.load_agent(algo="a2c").timesteps == 80


def test_one_zip_is_a_whole_agent():
    run = train("Pendulum-v1", hyperparams={"normalize": True, "frame_stack": 2}, env_kwargs={"g": 3.0})
    expected = api.evaluate(run, episodes=2)
    shutil.move(run.path / "Pendulum-v1.zip", "alone.zip")
    shutil.rmtree("logs")
    assert api.evaluate("alone.zip", episodes=2) == expected


def test_files_that_would_play_wrongly_are_refused(refused):
    path = train(hyperparams={"normalize": True}).path / "best_model.zip"
    rewrite(path, lambda members: members.pop("rl_zoo/normalization.npz"))
    assert "statistics for returns are missing" in refused("enjoy", path)
    rewrite(path, lambda members: members.update({"rl_zoo/agent.json": '{"format": 2}'}))
    assert "has format 2" in refused("enjoy", path)
    stable_baselines3.A2C("MlpPolicy", "CartPole-v1").save("plain.zip")
    assert "holds no settings" in refused("enjoy plain.zip")
    Path("plain.zip").write_text("not a zip")
    assert "not a zip file" in refused("evaluate plain.zip")


def test_evaluate_json(zoo):
    run = train()
    result = json.loads(zoo("evaluate --json --episodes 7 --n-envs 3 --seed 4 --stochastic", run.path).out)
    assert result["episodes"] == len(result["truncated"]) == 7 and result["returns"] == result["lengths"]
    assert (result["mean_reward"], result["std_reward"]) == (np.mean(result["returns"]), np.std(result["returns"]))
    same, other = (api.evaluate(run, episodes=7, n_envs=3, seed=seed, deterministic=False) for seed in (4, 5))
    assert list(same.returns) == result["returns"] != list(other.returns)


def test_scores_equal_a_plain_gymnasium_loop():
    agent = api.load_agent(train("Pendulum-v1"))
    env = gym.make("Pendulum-v1")
    normalize, expected = agent.make_env().normalize_obs, []
    for seed in (3, None):
        (seen, _), total, ended = env.reset(seed=seed), 0.0, False
        while not ended:
            seen, reward, _, ended, _ = env.step(agent.model.predict(normalize(seen), deterministic=True)[0])
            total += reward
        expected.append(total)
    assert api.evaluate(agent, episodes=2, seed=3).returns == pytest.approx(expected)


def test_several_envs_do_not_favour_short_episodes():
    env = make_env(EnvSpec("Counter-v0", n_envs=2), seed=0)
    env.unwrapped.envs[0].set_wrapper_attr("_max_episode_steps", 1)
    scores = score_episodes(stable_baselines3.A2C("MlpPolicy", env), env, 4, deterministic=True)
    assert sorted(scores.lengths) == [1, 1, 5, 5]


def test_enjoy_always_prints_a_result(zoo):
    path = train("Counter-v0", hyperparams={"normalize": True}).path
    out = zoo("enjoy -n 11 --n-envs 2 --norm-reward --reward-log rewards", path).out
    assert "no display" in out and "Episode 4: reward 5.00 (normalised " in out
    assert "Result: mean reward 5.00 +/- 0.00 over 4 episodes" in out
    assert len(Path("rewards/1.monitor.csv").read_text().splitlines()) == 4
    assert zoo("enjoy -n 3 --verbose 0", path).out == "Result: no episode ended in 3 steps; reward so far 3.00\n"


def test_enjoy_draws_every_step(zoo, monkeypatch):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    draw, pixels = Window.draw, []
    monkeypatch.setattr(
        Window, "draw", lambda self: (draw(self), pixels.append(pygame.display.get_surface().get_at((9, 9))[:3]))[0]
    )
    zoo("enjoy -n 4", train("Lamp-v0").path)
    assert pixels == [(count, 0, 200) for count in (1, 2, 3, 4)]
    assert "Counter-v0 does not render" in zoo("enjoy -n 1", train("Counter-v0").path).out


def test_a_run_folder_of_format_1_still_opens():
    run = FIXTURES / "format_1" / "Pendulum-v1_1"
    expected = json.loads((run.parent / "scores.json").read_text())
    assert api.evaluate(run, episodes=2).returns == pytest.approx(expected["returns"], rel=1e-3)
    assert api.train(trained_agent=run, n_timesteps=1, verbose=0).timesteps == 64
