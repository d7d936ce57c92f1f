"""Trains our tables' entries, and rewrites the figures and the plots of docs/results.md.

    python scripts/results.py                      everything
    python scripts/results.py trpo Pendulum-v1     the entries of an algorithm, and those of an env
    python scripts/results.py sac:HalfCheetah-v4   one entry

Each run has one core, and all cores are used. Started again, it goes on with what is unfinished. What it measures
is kept in docs/results.json, so the entries that are not named keep their figures.
"""

import argparse
import json
import math
import multiprocessing
import re
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo import api
from rl_zoo.cpu_count import usable_cores
from rl_zoo.errors import hint
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.training_episodes import read_training_episodes
from rl_zoo.text_tables import markdown_table
from rl_zoo.workflows.reporting import figures

DOCS = Path(__file__).resolve().parents[1] / "docs"
EPISODES = 300
CURVE_POINTS = 40
CURVE_WINDOW = 20  # The published curves are means of this many training episodes.
PLOT_COLUMNS = 4
MARKDOWN_TABLE = re.compile(r"(^\|.*\n)+", re.MULTILINE)


class Entry(NamedTuple):
    """An entry of a hyperparameter table, what to compare it with, and the seeds to train it on."""

    algo: str
    env: str
    published_score: float | None = None
    published_curve: Mapping[int, float] = {}
    """Training scores by step. With these, a run keeps its full schedule but stops at the last of the steps."""
    seeds: tuple[int, ...] = (1, 2, 3)

    @property
    def name(self) -> str:
        return f"{self.algo}:{self.env}"


class Measurement(TypedDict):
    """What one seed of an entry has reached."""

    steps: int
    score: float | None  # Of the final model. A run that is stopped early has none.
    curve: list[float | None]  # The training score after each of `CURVE_POINTS` equal parts of the steps.


Measurements = dict[str, dict[str, Measurement]]
"""By an entry's name, and then by seed."""

# The published figures are from RL Baselines3 Zoo's trained agents: their benchmark, and their Monitor files.
ENTRIES = [
    Entry("ppo", "CartPole-v1", 500.0),
    Entry("ppo", "Acrobot-v1", -73.5),
    Entry("ppo", "Pendulum-v1", -172.2),
    Entry("ppo", "MountainCar-v0", -110.4),
    Entry("ppo", "MountainCarContinuous-v0", 88.3),
    Entry("ppo", "LunarLander-v3", 242.1),
    Entry("ppo", "HalfCheetah-v4", 5819.1),
    Entry("a2c", "CartPole-v1", 500.0),
    Entry("ars", "CartPole-v1", 500.0),
    Entry("crossq", "Pendulum-v1"),
    Entry("ddpg", "Pendulum-v1", -152.1),
    Entry("dqn", "CartPole-v1", 500.0),
    Entry("maskable_ppo", "Taxi-v4"),
    Entry("ppo_lstm", "CartPoleNoVel-v1", 500.0, seeds=(1,)),
    Entry("qrdqn", "CartPole-v1", 500.0),
    Entry("sac", "Pendulum-v1", -157.0),
    Entry("td3", "Pendulum-v1", -151.9),
    Entry("tqc", "Pendulum-v1", -151.3),
    Entry("trpo", "CartPole-v1", 500.0),
    Entry("sac", "HalfCheetah-v4", published_curve={50_000: 1565.3, 100_000: 4302.3}, seeds=(1,)),
    Entry("td3", "HalfCheetah-v4", published_curve={50_000: 2910.9, 100_000: 5131.7}, seeds=(1,)),
    Entry("tqc", "HalfCheetah-v4", published_curve={50_000: 1688.7, 100_000: 4440.6}, seeds=(1,)),
    Entry("dqn", "BreakoutNoFrameskip-v4", published_curve={250_000: 3.5, 500_000: 7.8}, seeds=(1,)),
    Entry(
        "ppo", "PongNoFrameskip-v4", published_curve={500_000: -16.9, 1_000_000: -9.2, 2_000_000: 17.9}, seeds=(1, 2)
    ),
]


class StopAtStepCallback(BaseCallback):
    """Ends a run early. A smaller budget would instead make its schedules decay faster."""

    def __init__(self, step: int) -> None:
        super().__init__()
        self.step = step

    def _on_step(self) -> bool:
        return self.num_timesteps < self.step


def measure(entry: Entry, seed: int, log_folder: Path) -> Measurement:
    """Train one seed of an entry on one core, and score it."""
    last_step = max(entry.published_curve, default=None)
    stopping = {"callback": [{"results.StopAtStepCallback": {"step": last_step}}]} if last_step else {}
    on_one_core: dict[str, Any] = {"verbose": 0, "num_threads": 1, "device": "cpu"}
    # A run with a name is continued, or skipped if it has finished.
    run = api.train(
        entry.algo,
        entry.env,
        hyperparams=stopping,
        seed=seed,
        name="results",
        log_folder=log_folder,
        eval_freq=-1,
        **on_one_core,
    )
    if last_step:
        return Measurement(steps=last_step, score=None, curve=training_scores(run.path, last_step))
    scores = api.evaluate(run, episodes=EPISODES, n_envs=10, **on_one_core)
    curve = training_scores(run.path, run.timesteps)
    return Measurement(steps=run.timesteps, score=round(scores.mean_reward, 1), curve=curve)


def curve_steps(n_steps: int) -> np.ndarray:
    return np.arange(1, CURVE_POINTS + 1) * n_steps / CURVE_POINTS


def training_scores(run_path: Path, n_steps: int) -> list[float | None]:
    """The mean of the last `CURVE_WINDOW` training episodes at each of the `curve_steps`. None before the first."""
    episodes = read_training_episodes(RunFolder.at(run_path).monitor_files())
    scores: list[float | None] = []
    for step in curve_steps(n_steps):
        last_episodes = episodes.reward[episodes.steps <= step][-CURVE_WINDOW:]
        scores.append(round(float(last_episodes.mean()), 1) if len(last_episodes) else None)
    return scores


def measure_all(entries: Sequence[Entry], log_folder: Path, n_jobs: int) -> Iterator[tuple[Entry, int, Measurement]]:
    """Yield the measurement of each seed of each entry, as they come."""
    with ProcessPoolExecutor(n_jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {}
        for entry in entries:
            for seed in entry.seeds:
                runs[pool.submit(measure, entry, seed, log_folder)] = (entry, seed)
        for future in as_completed(runs):
            yield *runs[future], future.result()


def scores_table(entries: Sequence[Entry], measurements: Measurements) -> str:
    rows = []
    for entry in entries:
        runs = list(measurements[entry.name].values())
        scores = [run["score"] for run in runs if run["score"] is not None]
        by_seed = ", ".join(f"{score:.1f}" for score in scores)
        published = "none" if entry.published_score is None else f"{entry.published_score:.1f}"
        rows.append(
            [entry.algo, entry.env, f"{runs[0]['steps']:,}", f"{statistics.mean(scores):.1f}", by_seed, published]
        )
    return markdown_table(["Algorithm", "Env", "Steps", "Score", "By seed", "Published"], rows)


def early_table(entries: Sequence[Entry], measurements: Measurements) -> str:
    rows = []
    for entry in entries:
        for step, published in entry.published_curve.items():
            runs = measurements[entry.name].values()
            scores = [run["curve"][step * CURVE_POINTS // run["steps"] - 1] for run in runs]
            rows.append([entry.algo, entry.env, f"{step:,}", ", ".join(map(str, scores)), f"{published:.1f}"])
    return markdown_table(["Algorithm", "Env", "Step", "Training score, by seed", "Published"], rows)


def curves_png(entries: Sequence[Entry], measurements: Measurements) -> bytes:
    """A plot for each entry, with a line for each seed and the published figures in orange."""
    n_rows = math.ceil(len(entries) / PLOT_COLUMNS)
    with figures.plain_style(fontsize=8):
        figure = Figure(figsize=(10, 1.9 * n_rows), layout="constrained")
        for position, entry in enumerate(entries, start=1):
            axes = figure.add_subplot(n_rows, PLOT_COLUMNS, position, title=f"{entry.algo}, {entry.env}")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            for run in measurements[entry.name].values():
                axes.plot(curve_steps(run["steps"]), np.array(run["curve"], float), color="C0", linewidth=1)
            if entry.published_score is not None:
                axes.axhline(entry.published_score, color="C1", linestyle="--", linewidth=1)
            axes.plot(list(entry.published_curve), list(entry.published_curve.values()), "o", color="C1")
        figure.supxlabel("Steps")
        figure.supylabel("Training score")
        return figures.to_png(figure)


def tables_of(entries: Sequence[Entry], measurements: Measurements) -> list[str]:
    """The table of whole runs, and that of the runs that are stopped early."""
    measured = [entry for entry in entries if entry.name in measurements]
    return [
        scores_table([entry for entry in measured if not entry.published_curve], measurements),
        early_table([entry for entry in measured if entry.published_curve], measurements),
    ]


def rewrite_page(entries: Sequence[Entry], measurements: Measurements, docs: Path) -> None:
    """Replace the first two tables of `results.md` in `docs`, and its plot."""
    measured = [entry for entry in entries if entry.name in measurements]
    tables = tables_of(entries, measurements)
    page = docs / "results.md"
    text = MARKDOWN_TABLE.sub(lambda _: tables.pop(0), page.read_text(encoding="utf-8"), count=len(tables))
    page.write_text(text, encoding="utf-8")
    (docs / "images" / "results.png").write_bytes(curves_png(measured, measurements))


def to_json(measurements: Measurements) -> str:
    """One line for each entry, so that a change to one shows as that."""
    lines = [f"{json.dumps(name)}: {json.dumps(measurements[name], sort_keys=True)}" for name in sorted(measurements)]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def regenerate(entries: Sequence[Entry], chosen: Sequence[Entry], log_folder: Path, docs: Path, n_jobs: int) -> None:
    """Measure the `chosen` of `entries`, and bring `docs` up to date after each run."""
    file = docs / "results.json"
    for entry, seed, measurement in measure_all(chosen, log_folder, n_jobs):
        print(f"Measured {entry.name}, seed {seed}", file=sys.stderr, flush=True)
        measurements: Measurements = json.loads(file.read_bytes())
        by_seed = measurements.get(entry.name, {}) | {str(seed): measurement}
        measurements[entry.name] = dict(sorted(by_seed.items()))
        file.write_text(to_json(measurements), encoding="utf-8")
        rewrite_page(entries, measurements, docs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="algorithms, envs or ALGO:ENV; all by default")
    parser.add_argument("-f", "--log-folder", type=Path, default=Path("logs/results"))
    parser.add_argument("--n-jobs", type=int, default=usable_cores())
    arguments = parser.parse_args()

    chosen = [] if arguments.names else ENTRIES
    for name in arguments.names:
        matches = [entry for entry in ENTRIES if name in (entry.algo, entry.env, entry.name)]
        if not matches:
            parser.error(f"no entry is called {name}{hint(name, [entry.name for entry in ENTRIES])}")
        chosen += [entry for entry in matches if entry not in chosen]
    regenerate(ENTRIES, chosen, arguments.log_folder, DOCS, arguments.n_jobs)


if __name__ == "__main__":
    main()
