"""Do our tables learn? These take minutes each: `pytest -m slow -s` prints the figures in docs/performance.md."""

import csv
import statistics
from typing import NamedTuple

import pytest
import scipy.stats
import toys

from rl_zoo import api

pytestmark = pytest.mark.slow


class Interval(NamedTuple):
    """A mean over seeds, with its 95% confidence interval from Student's t."""

    mean: float
    margin: float

    @classmethod
    def of(cls, values):
        t_quantile = scipy.stats.t.ppf(0.975, df=len(values) - 1)
        return cls(statistics.mean(values), t_quantile * scipy.stats.sem(values))

    def overlaps(self, other):
        return abs(self.mean - other.mean) <= self.margin + other.margin

    def __str__(self):
        return f"{self.mean:.1f} +/- {self.margin:.1f}"


def training_scores(run, after_step=0):
    """Return the scores of the training episodes that ended after `after_step`, from the Monitor file of each env."""
    monitor_files = list(run.path.glob("*.monitor.csv"))
    n_envs = len(monitor_files)
    scores = []
    for path in monitor_files:
        _json_header, *rows = path.read_text().splitlines()
        step = 0
        for episode in csv.DictReader(rows):
            step += int(episode["l"]) * n_envs  # The envs step together.
            if step > after_step:
                scores.append(float(episode["r"]))
    return scores


@pytest.mark.parametrize(("env", "target"), [("CartPole-v1", 475), ("Pendulum-v1", -220)])
def test_the_median_of_three_seeds_reaches_the_target(env, target):
    runs = [api.train("ppo", env, seed=seed, verbose=0) for seed in (1, 2, 3)]
    scores = [api.evaluate(run, episodes=100).mean_reward for run in runs]
    print(env, "final models over 100 episodes:", scores)
    print(env, "the runs' own last evaluations:", [run.evaluations[run.timesteps].mean_reward for run in runs])
    assert statistics.median(scores) >= target


def test_batched_cartpole_reaches_the_target():
    options = {"vec_env": "native", "n_timesteps": 1e6, "eval_freq": -1, "verbose": 0}
    hyperparams = {"n_envs": 1024, "n_steps": 32, "batch_size": 1024, "n_epochs": 2}
    runs = [api.train("ppo", "CartPole-v1", hyperparams=hyperparams, seed=seed, **options) for seed in (1, 2, 3)]
    scores = [api.evaluate(run, episodes=100, n_envs=100).mean_reward for run in runs]
    print("CartPole-v1 on native, final models over 100 episodes:", scores)
    assert statistics.median(scores) >= 475


def scores_of_five_seeds(env, steps, core):
    """Return the intervals of the final score, and of the mean score during training.

    Final scores saturate, so the second says more about the speed of learning.
    """
    options = {"n_timesteps": steps, "core": core, "eval_freq": -1, "verbose": 0}
    runs = [api.train("ppo", env, seed=seed, **options) for seed in range(1, 6)]
    final = Interval.of([api.evaluate(run, episodes=20).mean_reward for run in runs])
    training = Interval.of([statistics.mean(training_scores(run)) for run in runs])
    print(env, core, "final, training:", final, training)
    return final, training


@pytest.mark.parametrize(("env", "steps"), [("CartPole-v1", 100_000), ("Acrobot-v1", 200_000)])
def test_five_seeds_agree_with_sb3(env, steps):
    our_final, our_training = scores_of_five_seeds(env, steps, core="fast")
    sb3_final, sb3_training = scores_of_five_seeds(env, steps, core="sb3")
    assert our_final.overlaps(sb3_final)
    assert our_training.overlaps(sb3_training)


def areas_under_the_curve(algo, env, steps, **options):
    """For five seeds, the mean over all steps of the score of the episode under way."""
    areas = []
    for seed in range(1, 6):
        run = api.train(algo, env, seed=seed, n_timesteps=steps, eval_freq=-1, verbose=0, **options)
        _json_header, *rows = (run.path / "0.monitor.csv").read_text().splitlines()
        episodes = list(csv.DictReader(rows))
        areas.append(statistics.fmean([float(row["r"]) for row in episodes], [int(row["l"]) for row in episodes]))
    return areas


# SB3 would take half an hour for five seeds of the entries' own networks.
SMALL_NETWORKS = {"policy_kwargs": {"net_arch": [64, 64]}, "learning_starts": 1000}


@pytest.mark.parametrize(
    ("algo", "env", "steps", "changes"),
    [
        ("sac", "Pendulum-v1", 8000, SMALL_NETWORKS),
        ("td3", "Pendulum-v1", 12_000, SMALL_NETWORKS),
        ("dqn", "CartPole-v1", 50_000, {}),
    ],
)
def test_off_policy_learning_curves_agree_with_sb3s(algo, env, steps, changes):
    """An update whose target networks stand still shows that the comparison can fail."""
    ours = Interval.of(areas_under_the_curve(algo, env, steps, core="fast", hyperparams=changes))
    sb3s = Interval.of(areas_under_the_curve(algo, env, steps, core="sb3", hyperparams=changes))
    broken = Interval.of(areas_under_the_curve(algo, env, steps, core="fast", hyperparams=changes | {"tau": 1e-9}))
    print(algo, env, "ours:", ours, "SB3's:", sb3s, "broken:", broken)
    assert ours.overlaps(sb3s)
    assert not broken.overlaps(sb3s)


def test_breakout_learns_in_250k_steps_of_the_full_schedule():
    means = []
    for seed in (1, 2, 3):
        # A smaller `n_timesteps` would shorten the schedules too.
        hyperparams = {"callback": toys.StopAt(250_000)}
        run = api.train("ppo", "Breakout-v5", seed=seed, hyperparams=hyperparams, eval_freq=-1, verbose=0)
        scores = training_scores(run, after_step=200_000)
        mean = statistics.mean(scores)
        print(f"Breakout-v5, seed {seed}: {mean:.2f} over {len(scores)} games, at {run.steps_per_second} steps/s")
        means.append(mean)
    assert statistics.mean(means) >= 7
