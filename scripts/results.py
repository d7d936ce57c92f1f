"""Trains our tables' entries at their full budgets, and rewrites the figures and the plot of docs/results.md.

    python scripts/results.py

Each run has one core, and all cores are used. Started again, it trains only what is unfinished or has changed.
Run nothing else meanwhile.
"""

import argparse
import math
import multiprocessing
import re
import statistics
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from rl_zoo import api
from rl_zoo.cpu_count import usable_cores
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.reading import read_run
from rl_zoo.text_tables import markdown_table
from rl_zoo.workflows.reporting import figures
from rl_zoo.workflows.reporting.curves import training_curve

DOCS = Path(__file__).resolve().parents[1] / "docs"
EPISODES = 300
PLOT_COLUMNS = 4
MARKDOWN_TABLE = re.compile(r"(^\|.*\n)+", re.MULTILINE)


class Entry(NamedTuple):
    """An entry of a hyperparameter table, the score to compare it with, and the seeds to train it on."""

    algo: str
    env: str
    published: float | None
    seeds: tuple[int, ...] = (1,)


class Result(NamedTuple):
    """A finished run, and the mean score of its final model."""

    run: api.Run
    score: float


Results = Mapping[Entry, Sequence[Result]]
"""For each entry, the result of each of its seeds."""

# The published scores are from the benchmark of RL Baselines3 Zoo's trained agents.
ENTRIES = [
    Entry("ppo", "CartPole-v1", 500.0, (1, 2, 3)),
    Entry("ppo", "Acrobot-v1", -73.5, (1, 2, 3)),
    Entry("ppo", "Pendulum-v1", -172.2, (1, 2, 3)),
    Entry("ppo", "MountainCar-v0", -110.4, (1, 2, 3)),
    Entry("ppo", "MountainCarContinuous-v0", 88.3, (1, 2, 3)),
    Entry("ppo", "LunarLander-v3", 242.1, (1, 2, 3)),
    Entry("ppo", "HalfCheetah-v4", 5819.1, (1, 2, 3)),
    Entry("a2c", "CartPole-v1", 500.0),
    Entry("ars", "CartPole-v1", 500.0),
    Entry("crossq", "Pendulum-v1", None),
    Entry("ddpg", "Pendulum-v1", -152.1),
    Entry("dqn", "CartPole-v1", 500.0),
    Entry("ppo_lstm", "CartPoleNoVel-v1", 500.0),
    Entry("qrdqn", "CartPole-v1", 500.0),
    Entry("sac", "Pendulum-v1", -157.0),
    Entry("td3", "Pendulum-v1", -151.9),
    Entry("tqc", "Pendulum-v1", -151.3),
    Entry("trpo", "CartPole-v1", 500.0),
]


def train_and_score(entry: Entry, seed: int, log_folder: Path) -> Result:
    """Train one seed of an entry on one core and score it, unless an earlier call has done so."""
    # A run with a name is continued, or skipped if it has finished.
    run = api.train(
        entry.algo,
        entry.env,
        seed=seed,
        name="results",
        log_folder=log_folder,
        eval_freq=-1,
        verbose=0,
        num_threads=1,
        device="cpu",
    )
    score_file = run.path / "score.txt"
    if not score_file.is_file():
        scores = api.evaluate(run, episodes=EPISODES, n_envs=10, verbose=0, num_threads=1, device="cpu")
        score_file.write_text(str(scores.mean_reward), encoding="utf-8")
    score = float(score_file.read_text(encoding="utf-8"))
    print(f"{entry.algo} on {entry.env}, seed {seed}: {score:.1f}", file=sys.stderr, flush=True)
    return Result(run, score)


def measure_all(entries: Sequence[Entry], log_folder: Path) -> Results:
    """Train and score all seeds of all entries, with a process for each core."""
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
        futures = {}
        for entry in entries:
            futures[entry] = [pool.submit(train_and_score, entry, seed, log_folder) for seed in entry.seeds]
        return {entry: [future.result() for future in futures[entry]] for entry in entries}


def results_table(results: Results) -> str:
    header = ["Algorithm", "Env", "Steps", "Score", "By seed", "Published", "Seconds a run"]
    return markdown_table(header, [table_row(entry, seed_results) for entry, seed_results in results.items()])


def table_row(entry: Entry, seed_results: Sequence[Result]) -> list[str]:
    scores = [result.score for result in seed_results]
    seconds = [result.run.timesteps / result.run.steps_per_second for result in seed_results]
    scores_by_seed = ", ".join(f"{score:.1f}" for score in scores)
    return [
        entry.algo,
        entry.env,
        f"{seed_results[0].run.timesteps:,}",
        f"{statistics.mean(scores):.1f}",
        scores_by_seed if len(scores) > 1 else "",
        "none" if entry.published is None else f"{entry.published:.1f}",
        f"{statistics.mean(seconds):.0f}",
    ]


def curves_png(results: Results) -> bytes:
    """A plot of the training curve for each entry, with its published score as a dashed line."""
    n_rows = math.ceil(len(results) / PLOT_COLUMNS)
    with figures.plain_style(fontsize=8):
        figure = Figure(figsize=(10, 2.2 * n_rows), layout="constrained")
        for position, (entry, seed_results) in enumerate(results.items(), start=1):
            runs = [read_run(RunFolder.at(result.run.path)) for result in seed_results]
            curves = {entry.algo: [training_curve(run, "steps", "reward") for run in runs]}
            styles = {entry.algo: figures.LineStyle(color="C0")}
            axes = figure.add_subplot(n_rows, PLOT_COLUMNS, position, title=entry.env)
            figures.draw_curves(axes, curves, styles, "steps", figures.Y_LABELS["reward"])
            axes.axhline(entry.published or 0, color="C1", linestyle="--", linewidth=1)
        return figures.to_png(figure)


def regenerate(entries: Sequence[Entry], log_folder: Path, docs: Path) -> None:
    """Measure `entries`, and replace the first table of `results.md` in `docs` and its plot of PPO's curves."""
    results = measure_all(entries, log_folder)
    page = docs / "results.md"
    table = results_table(results)
    # With a function as the replacement, backslashes in the table are not read as escapes.
    text = MARKDOWN_TABLE.sub(lambda _: table, page.read_text(encoding="utf-8"), count=1)
    page.write_text(text, encoding="utf-8")
    ppo_results = {entry: results[entry] for entry in entries if entry.algo == "ppo"}
    (docs / "images" / "results.png").write_bytes(curves_png(ppo_results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-f", "--log-folder", type=Path, default=Path("logs/results"))
    regenerate(ENTRIES, parser.parse_args().log_folder, DOCS)


if __name__ == "__main__":
    main()
