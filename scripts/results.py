"""Trains our tables' entries at their full budgets, and rewrites the figures and the plot of docs/results.md.

    python scripts/results.py

Each run has one core, and all cores are used. Started again, it trains only what is unfinished or has changed.
Run nothing else meanwhile.
"""

import argparse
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
from rl_zoo.text_tables import markdown_table
from rl_zoo.workflows.reporting import plotting
from rl_zoo.workflows.reporting.reading import RunData

DOCS = Path(__file__).resolve().parents[1] / "docs"
EPISODES = 300


class Entry(NamedTuple):
    algo: str
    env: str
    published: float | None
    seeds: tuple[int, ...] = (1,)


class Result(NamedTuple):
    run: api.Run
    score: float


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


def measure(entry: Entry, seed: int, folder: Path) -> Result:
    quiet = {"verbose": 0, "num_threads": 1, "device": "cpu"}
    run = api.train(entry.algo, entry.env, seed=seed, name="results", log_folder=folder, eval_freq=-1, **quiet)  # type: ignore[arg-type]
    if not (kept := run.path / "score.txt").is_file():
        kept.write_text(str(api.evaluate(run, episodes=EPISODES, n_envs=10, **quiet).mean_reward), encoding="utf-8")
    score = float(kept.read_text(encoding="utf-8"))
    print(f"{entry.algo} on {entry.env}, seed {seed}: {score:.1f}", file=sys.stderr, flush=True)
    return Result(run, score)


def table(results: Mapping[Entry, Sequence[Result]]) -> str:
    rows = []
    for entry, own in results.items():
        scores = [result.score for result in own]
        seconds = statistics.mean(result.run.timesteps / result.run.steps_per_second for result in own)
        each = ", ".join(f"{score:.1f}" for score in scores) if len(scores) > 1 else ""
        published = "none" if entry.published is None else f"{entry.published:.1f}"
        steps, mean = f"{own[0].run.timesteps:,}", f"{statistics.mean(scores):.1f}"
        rows.append([entry.algo, entry.env, steps, mean, each, published, f"{seconds:.0f}"])
    return markdown_table(["Algorithm", "Env", "Steps", "Score", "By seed", "Published", "Seconds a run"], rows)


def picture(results: Mapping[Entry, Sequence[Result]]) -> bytes:
    with plotting.plain_style(8):
        figure = Figure((10, 2.2 * (rows := -(-len(results) // 4))), layout="constrained")
        for place, (entry, own) in enumerate(results.items(), start=1):
            runs = [RunData.read(RunFolder.at(result.run.path)) for result in own]
            curves = [plotting.training_curve(run, "steps", "reward", None) for run in runs]
            axes = figure.add_subplot(rows, 4, place, title=entry.env)
            plotting.draw_curves(axes, {"": curves}, {"": {"color": "C0"}}, "steps", "reward")
            axes.axhline(entry.published or 0, color="C1", linestyle="--", linewidth=1)
        return plotting.png(figure)


def regenerate(entries: Sequence[Entry], folder: Path, docs: Path) -> None:
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
        futures = {entry: [pool.submit(measure, entry, seed, folder) for seed in entry.seeds] for entry in entries}
        results = {entry: [future.result() for future in own] for entry, own in futures.items()}
    page = docs / "results.md"
    text = re.sub(r"(?m)(^\|.*\n)+", lambda _: table(results), page.read_text(encoding="utf-8"), count=1)
    page.write_text(text, encoding="utf-8")
    of_ppo = {entry: own for entry, own in results.items() if entry.algo == "ppo"}
    (docs / "images" / "results.png").write_bytes(picture(of_ppo))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-f", "--log-folder", type=Path, default=Path("logs/results"))
    regenerate(ENTRIES, parser.parse_args().log_folder, DOCS)


if __name__ == "__main__":
    main()
