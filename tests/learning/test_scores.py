"""Do our tables learn? These take minutes each: `pytest -m slow -s` prints the figures in docs/performance.md."""

import csv
import statistics

import pytest
import scipy.stats
import toys

from rl_zoo import api

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("env", "target"), [("CartPole-v1", 475), ("Pendulum-v1", -220)])
def test_median_of_three_seeds(env, target, tmp_path):
    runs = [api.train("ppo", env, seed=seed, log_folder=tmp_path, verbose=0) for seed in (1, 2, 3)]
    scores = [api.evaluate(run, episodes=100).mean_reward for run in runs]
    print(env, "final models over 100 episodes:", scores)
    print(env, "the runs' own last evaluations:", [run.evaluations[run.timesteps].mean_reward for run in runs])
    assert statistics.median(scores) >= target


@pytest.mark.parametrize(("env", "steps"), [("CartPole-v1", 100_000), ("Acrobot-v1", 200_000)])
def test_five_seeds_agree_with_sb3(env, steps):
    intervals = []
    for core in ("fast", "sb3"):
        options = {"n_timesteps": steps, "core": core, "eval_freq": -1, "verbose": 0}
        runs = [api.train("ppo", env, seed=seed, **options) for seed in range(1, 6)]
        finals = [api.evaluate(run, episodes=20).mean_reward for run in runs]
        # Final scores saturate, so the mean over all training episodes says more about the speed of learning.
        curves = [statistics.mean(late_scores(run, after=0)) for run in runs]
        intervals.append([interval(finals), interval(curves)])
        print(env, core, "final, training:", *(f"{mean:.1f} +/- {margin:.1f}" for mean, margin in intervals[-1]))
    for (ours, our_margin), (theirs, their_margin) in zip(*intervals, strict=True):
        assert abs(ours - theirs) <= our_margin + their_margin


def test_breakout_after_250k_steps_of_the_full_schedule():
    means = []
    for seed in (1, 2, 3):
        stop = {"callback": toys.StopAt(250_000)}
        run = api.train("ppo", "Breakout-v5", seed=seed, hyperparams=stop, eval_freq=-1, verbose=0)
        games = late_scores(run, after=200_000)
        means.append(statistics.mean(games))
        print(f"Breakout-v5, seed {seed}: {means[-1]:.2f} over {len(games)} games, at {run.steps_per_second} steps/s")
    assert statistics.mean(means) >= 7


def late_scores(run, after):
    files, scores = list(run.path.glob("*.monitor.csv")), []
    for path in files:
        steps = 0
        for game in csv.DictReader(path.read_text().splitlines()[1:]):
            steps += int(game["l"]) * len(files)
            if steps > after:
                scores.append(float(game["r"]))
    return scores


def interval(values):
    return statistics.mean(values), scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values)
