"""Do our tables learn? These take minutes each: `pytest -m slow -s` prints the figures in docs/performance.md."""

import csv
import statistics

import pytest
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


def test_breakout_after_250k_steps_of_the_full_schedule(tmp_path):
    stop = {"callback": toys.StopAt(250_000)}
    run = api.train("ppo", "Breakout-v5", seed=1, hyperparams=stop, eval_freq=-1, log_folder=tmp_path, verbose=0)
    files = list(run.path.glob("*.monitor.csv"))
    late = []
    for path in files:
        steps = 0
        for game in csv.DictReader(path.read_text().splitlines()[1:]):
            steps += int(game["l"]) * len(files)
            if steps > 200_000:
                late.append(float(game["r"]))
    print(f"Breakout-v5: {statistics.mean(late):.2f} over {len(late)} games, at {run.steps_per_second} steps/s")
    assert statistics.mean(late) >= 7
