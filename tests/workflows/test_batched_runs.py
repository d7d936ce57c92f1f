"""Whole runs on batched envs, and what is done with them afterwards."""

import csv
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from batched_toys import Counters
from processes import ending, two_ranks
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from stopping import broken_run, record_of, with_mishap

from rl_zoo import api
from rl_zoo.runs.training_episodes import read_training_episodes
from rl_zoo.saving.saved_agent import SavedAgent

SMALL = {"n_steps": 12, "batch_size": 24, "n_epochs": 1}
COUNTERS = SMALL | {"n_envs": 4, "normalize": True, "frame_stack": 2}
OPTIONS = {"n_timesteps": 96, "seed": 0, "verbose": 0, "kernels": False}


def episodes_of(folder):
    return read_training_episodes(list(folder.glob("*monitor.csv")))


@pytest.fixture(scope="module")
def run(in_new_folder):
    """Of an id with only a batched form, which gives tensors and has reset steps."""
    hyperparams = COUNTERS | {"monitor_kwargs": {"info_keywords": ["count"]}}
    with in_new_folder() as folder:
        evaluation = {"n_eval_envs": 2, "eval_episodes": 4, "log_folder": str(folder)}
        return api.train(
            "ppo", "Counters-v0", hyperparams=hyperparams, env_kwargs={"device": "cpu"}, **evaluation, **OPTIONS
        )


def test_auto_takes_the_only_form_that_an_env_has(run):
    assert record_of(run.path)["vec_env"] == "native"


def test_one_monitor_file_has_each_episode_at_its_timestep(run):
    assert len(list(run.path.glob("*monitor.csv"))) == 1
    # Env i has an episode of i + 2 steps, and then a reset step.
    expected = [(4 * (end - 1), i + 2) for i in range(4) for end in range(i + 3, 26, i + 3)]
    episodes = episodes_of(run.path)
    assert list(zip(episodes.steps, episodes.length, strict=True)) == sorted(expected)
    np.testing.assert_array_equal(episodes.reward, episodes.length)
    np.testing.assert_array_equal(episodes.success, episodes.length == 2)


def test_the_monitor_file_has_the_info_keywords(run):
    rows = list(csv.DictReader((run.path / "0.monitor.csv").read_text().splitlines()[1:]))
    assert {(row["l"], row["count"]) for row in rows} == {("2", "2.0"), ("3", "3.0"), ("4", "4.0"), ("5", "5.0")}


def test_evaluation_scores_whole_episodes(run):
    for scores in (run.evaluations[96], api.evaluate(run, episodes=4, n_envs=2)):
        assert sorted(zip(scores.returns, scores.lengths, scores.truncated, scores.successes, strict=True)) == [
            *[(2, 2, False, True)] * 2,
            *[(3, 3, True, False)] * 2,
        ]


def test_the_agent_plays_with_its_statistics(run):
    statistics = SavedAgent.read(run.path / "Counters-v0.zip").statistics
    expected = -statistics["observations.mean"] / np.sqrt(statistics["observations.var"])
    np.testing.assert_allclose(api.load_agent(run).make_env().reset()[0, 2:], expected, rtol=1e-5)
    assert statistics["observations.mean"][1] > 1


def test_enjoy_and_record_video_play_it(run, zoo, capsys):
    assert "Episode 2: reward 2.00, length 2" in zoo("enjoy -n 6 --no-render", str(run.path)).out
    zoo("record_video -n 4 -o videos", str(run.path))
    assert len(list(Path("videos").glob("*.mp4"))) == 1


def test_a_resumed_run_says_that_it_has_fresh_episodes():
    hyperparams = with_mishap(COUNTERS, [100], "crash")
    options = OPTIONS | {"n_timesteps": 192, "state_interval": 0, "eval_freq": -1, "env_kwargs": {"device": "cpu"}}
    run = broken_run("ppo", "Counters-v0", hyperparams, **options)
    assert record_of(run.path)["resumes"][0]["inexact_because"] == ["fresh episodes: a batched env cannot be replayed"]
    steps = episodes_of(run.path).steps
    np.testing.assert_array_equal(steps[steps > 96], steps[steps <= 96] + 96)
    with pytest.raises(api.InputError, match="has vec_env native, not dummy"):
        api.train("ppo", "Counters-v0", resume=True, n_timesteps=300, vec_env="dummy")


def test_two_ranks_write_their_episodes_to_one_file():
    entry = "hp.n_envs=4 hp.n_steps=6 hp.batch_size=8 hp.n_epochs=1 hp.normalize=true"
    with two_ranks(f"--env batched_toys:Counters-v0 -n 48 --no-kernels --eval-freq -1 {entry}") as ranks:
        for rank in ranks:
            ending(rank, status=0)
    episodes = episodes_of(Path("logs/ppo/batched_toys-Counters-v0_1"))
    of_one_rank = [(4 * (end - 1), i + 2) for i in range(2) for end in range(i + 3, 14, i + 3)]
    assert sorted(zip(episodes.steps, episodes.length, strict=True)) == sorted(2 * of_one_rank)


def test_a_study_tunes_on_a_batched_env():
    options = {"n_trials": 1, "n_evaluations": 1, "confirm_seeds": 0, "no_optim_plots": True, "eval_episodes": 1}
    study = api.tune("ppo", "Counters-v0", hyperparams=COUNTERS, **options, **OPTIONS)
    assert study.best_trial == 0
    assert "2.0" in next(csv.DictReader((study.path / "trials.csv").read_text().splitlines())).values()


def test_gymnasiums_vector_wrappers_go_around_the_batched_form():
    wrapper = {"gymnasium.wrappers.vector.ClipReward": {"max_reward": 0.5}}
    run = api.train("ppo", "CartPole-v1", hyperparams=SMALL | {"vec_env_wrapper": [wrapper]}, **OPTIONS)
    scores = api.evaluate(run, episodes=1)
    assert (record_of(run.path)["vec_env"], scores.returns[0]) == ("native", scores.lengths[0] / 2)


def test_another_algorithm_trains_on_a_same_step_env():
    hyperparams = {"n_envs": 2, "learning_starts": 90, "buffer_size": 100, "normalize": True}
    run = api.train("dqn", "Counters-v0", hyperparams=hyperparams, env_kwargs={"mode": "SameStep"}, **OPTIONS)
    assert sorted(episodes_of(run.path).length) == [2] * 24 + [3] * 16


def short_cartpoles():
    return DummyVecEnv([lambda: gym.make("CartPole-v1", max_episode_steps=3)] * 4)


@pytest.mark.parametrize(("make", "lengths"), [(Counters, {2, 3, 4, 5}), (short_cartpoles, {3})])
def test_a_given_vector_env_is_trained_on_and_resumed(make, lengths):
    env = make()
    env.close = lambda: pytest.fail("it is the user's to close")
    api.train("ppo", env, hyperparams=SMALL, **OPTIONS)
    run = api.train("ppo", env, resume=True, n_timesteps=144)
    assert (run.timesteps, set(episodes_of(run.path).length)) == (144, lengths)
    with pytest.raises(api.InputError, match=r"given to rl_zoo\.api as an object"):
        api.load_agent(run)


class WrongRewards(Counters):
    def step(self, actions):
        observations, rewards, *others = super().step(actions)
        return observations, rewards[:, None], *others


def without_a_mode():
    env = Counters()
    env.metadata = {}
    return env


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (WrongRewards, {}, r"step gave rewards as the shape \(4, 1\), but an array of \(4,\)"),
        (without_a_mode, {}, "does not say when it resets"),
        (Counters, {"eval_freq": 10}, "evaluation need an env that can be made"),
        (Counters, {"hyperparams": {"n_envs": 2}}, "the env that was given has 4"),
        (lambda: VecNormalize(short_cartpoles()), {}, "take it off, and set normalize"),
    ],
)
def test_a_given_env_that_does_not_fit_leaves_no_folder(make, options, message):
    with pytest.raises(api.InputError, match=message):
        api.train("ppo", make(), **options)
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("hp.env_wrapper=gymnasium.wrappers.FlattenObservation", "gymnasium.wrappers.vector.FlattenObservation as a"),
        ("hp.env_wrapper=gymnasium.wrappers.NormalizeReward", "set normalize"),
        ("hp.env_wrapper=rl_zoo.wrappers.HistoryWrapper", "as a gymnasium.vector.VectorWrapper"),
        ("hp.vec_env_wrapper=gymnasium.wrappers.vector.NormalizeObservation", "set normalize"),
        ("hp.vec_env_wrapper=stable_baselines3.common.vec_env.VecMonitor", "VecMonitor would take for a transition"),
        ("--algo dqn", "would take for a transition"),
        ("--core sb3", "would take for a transition"),
        ("--env-groups 2", "steps all its envs at once"),
        ("--env Acrobot-v1", "has no batched form"),
        ("--env Counters-v0 --vec-env subproc", "can only be made in its batched form"),
    ],
)
def test_what_a_batched_env_cannot_do_is_refused(refused, flags, message):
    assert message in refused(f"train --vec-env native {flags}")
