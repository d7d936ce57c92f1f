"""The share of a whole command that its default evaluation takes."""

import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.measuring import run_module

# Whole commands with default evaluation. Where there is no -n, the budget is the table's.
EVALUATED = {
    "PPO on CartPole-v1": "--algo ppo --env CartPole-v1",
    "PPO on LunarLander-v3": "--algo ppo --env LunarLander-v3 -n 250000",
    "SAC on Pendulum-v1": "--algo sac --env Pendulum-v1",
}
EVALUATED_ALIEN = "--algo ppo --env Alien-v5 -n 50000"


def with_evaluation(alien_run: str) -> None:
    cases = {title: flags.split() for title, flags in EVALUATED.items()}
    if alien_run:
        cases["PPO on Alien-v5, with -i"] = [*EVALUATED_ALIEN.split(), "-i", str(Path(alien_run).absolute())]
    print("| Whole command | Steps | Seconds | Steps/s | Evaluations | Last episodes' length | Evaluating, s | Share |")
    print("|---|---|---|---|---|---|---|---|")
    for title, flags in cases.items():
        print(_row(title, flags), flush=True)


def _row(title: str, flags: Sequence[str]) -> str:
    """Train once with default evaluation, and give the run's own account of its time."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        run_module(["rl_zoo.train", *flags, "--seed", "0", "--verbose", "0", "-f", folder], folder)
        seconds = time.perf_counter() - started
        (run,) = Path(folder).glob("*/*")
        record = json.loads((run / "run.json").read_text(encoding="utf-8"))
        with np.load(run / "evaluations.npz") as evaluations:
            lengths = evaluations["ep_lengths"]  # (n_evaluations, n_episodes)
    cells = [title, f"{record['timesteps']:,}", f"{seconds:.0f}", f"{record['timesteps'] / seconds:,.0f}"]
    cells += [str(len(lengths)), f"{lengths[-1].mean():,.0f}", f"{record['evaluation_seconds']:.2f}"]
    cells.append(f"{record['evaluation_seconds'] / seconds:.1%}")
    return f"| {' | '.join(cells)} |"
