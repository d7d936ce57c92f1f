"""Without `--eval-freq` and `--n-eval-envs`, a run chooses when to evaluate and in how many envs."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stopping import broken_run, record_of, with_mishap
from studies import tune_command

from rl_zoo import api
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.workflows.training import evaluation_spacing, evaluator, run_callback
from rl_zoo.workflows.training.evaluation_spacing import affordable_interval
from rl_zoo.workflows.training.planning import plan_run


def planned(algo, env, hyperparams=None, **options):
    origin = Origin(Source.ARGUMENT, "argument")
    settings = [Setting((name,), value, origin) for name, value in {"algo": algo, "env": env, **options}.items()]
    settings += [Setting(("hp", key), value, origin) for key, value in (hyperparams or {}).items()]
    return plan_run(settings).spec


@pytest.mark.parametrize(
    ("algo", "env", "hyperparams", "length", "interval"),
    [
        ("ppo", "CartPole-v1", {}, 20, 25_000),
        ("ppo", "CartPole-v1", {}, 500, 100_000),
        ("ppo", "CartPole-v1", {"n_envs": 1024, "batch_size": 1024}, 500, 25_000_000),
        ("a2c", "CartPole-v1", {}, 500, 250_000),
        ("ppo", "Breakout-v5", {}, 2500, 500_000),
        ("dqn", "Breakout-v5", {}, 2500, 250_000),
        ("sac", "Pendulum-v1", {}, 1000, 25_000),
        ("sac", "Pendulum-v1", {"train_freq": (10, "step")}, 1000, 100_000),
        ("sac", "Pendulum-v1", {"train_freq": (1, "episode"), "gradient_steps": -1}, 1000, 25_000),
        ("sac", "Pendulum-v1", {"train_freq": (1, "episode")}, 1000, 250_000),
    ],
)
def test_long_episodes_and_fast_training_space_evaluations_out(algo, env, hyperparams, length, interval):
    assert affordable_interval(planned(algo, env, hyperparams), [length] * 5) == interval


@pytest.fixture(scope="module")
def a2c_spec():
    return planned("a2c", "CartPole-v1")


@given(lengths=st.lists(st.integers(1, 100_000), min_size=1, max_size=20))
def test_an_interval_is_on_the_common_grid_and_far_longer_than_the_evaluation(a2c_spec, lengths):
    interval = affordable_interval(a2c_spec, lengths)
    assert interval % 25_000 == 0
    assert interval >= 25 * sum(lengths)


@pytest.mark.parametrize(
    ("env", "options", "count"),
    [
        ("CartPole-v1", {}, 5),
        ("CartPole-v1", {"eval_episodes": 100}, 10),
        ("CartPole-v1", {"n_eval_envs": 1}, 1),
        ("toys:Counter-v0", {}, 1),
        ("toys:Counter-v0", {"n_eval_envs": 3}, 3),
    ],
)
def test_only_known_envs_play_side_by_side_unasked(env, options, count):
    assert planned("ppo", env, **options).evaluation_env.n_envs == count


# Each episode takes 4 steps, so an evaluation costs as much as 2 * 4 steps of training, and 25 * 8 need 250 between.
HYPERPARAMS = {"n_envs": 2, "n_steps": 5, "env_kwargs": {"max_episode_steps": 4}}
OPTIONS = {"n_timesteps": 600, "seed": 1, "eval_episodes": 2, "kernels": False, "verbose": 0}
EVERY_25_STEPS = list(range(25, 601, 25))


@pytest.fixture
def small_grid(monkeypatch):
    """A thousandth of the real steps."""
    for module in (evaluation_spacing, evaluator, run_callback):
        monkeypatch.setattr(module, "SHORTEST_INTERVAL", 25)
    monkeypatch.setattr(evaluation_spacing, "_COST_OF_SAVING_THE_BEST_MODEL", 0)


def train(hyperparams=HYPERPARAMS, **options):
    return api.train("a2c", "CartPole-v1", hyperparams=hyperparams, **OPTIONS | options)


def test_the_first_evaluation_sets_the_pace_of_the_next(small_grid):
    assert list(train().evaluations) == [25, 250, 500, 600]


def test_a_given_frequency_is_kept_even_if_it_is_the_shortest_interval(small_grid):
    assert list(train(eval_freq=25).evaluations) == EVERY_25_STEPS


def test_early_stopping_keeps_the_shortest_interval(small_grid):
    callback = {"stable_baselines3.common.callbacks.StopTrainingOnRewardThreshold": {"reward_threshold": 5}}
    assert list(train(HYPERPARAMS | {"callback": [callback]}).evaluations) == EVERY_25_STEPS


def test_a_trained_agent_is_first_evaluated_as_its_training_episodes_allow(small_grid):
    parent = train(n_timesteps=10, eval_freq=-1)
    assert list(train(trained_agent=parent.path).evaluations) == [250, 500, 600]


def test_a_resumed_run_evaluates_as_an_unbroken_one(small_grid):
    resumed = broken_run("a2c", "CartPole-v1", with_mishap(HYPERPARAMS, [100, 300]), **OPTIONS)
    assert resumed.evaluations == train().evaluations


def test_a_named_run_with_one_evaluation_env_is_found_by_a_command_that_leaves_the_count_open():
    first = train(name="done", n_timesteps=10, n_eval_envs=1)
    assert train(name="done", n_timesteps=10).path == first.path


@pytest.mark.parametrize(("first_flags", "count"), [("", 2), ("--n-eval-envs 1", 1)])
def test_a_continued_study_keeps_its_number_of_evaluation_envs(first_flags, count, zoo):
    command = tune_command(space="gamma: {float: [0.9, 1]}", entry="n_timesteps: 4, n_envs: 1, n_steps: 2")
    command = command.replace("Counter-v0", "CartPole-v1") + " --eval-episodes 2 --n-trials 1"
    zoo(f"{command} {first_flags}")
    zoo(command)
    records = [record_of(path.parent) for path in Path("logs").rglob("run.json")]
    assert [record["settings"]["n_eval_envs"] for record in records] == [count, count]


def seconds_evaluating(run):
    return record_of(run.path)["evaluation_seconds"]


def test_a_run_without_evaluation_records_no_time_for_it():
    assert seconds_evaluating(train(n_timesteps=10, eval_freq=-1)) == 0


def test_the_time_of_evaluations_is_kept_through_a_resume():
    run = train(n_timesteps=10)
    seconds = seconds_evaluating(run)
    api.train(resume=run.path, n_timesteps=20, eval_freq=-1)
    assert seconds_evaluating(run) == seconds > 0
