"""Times our cores against the installed RL Baselines3 Zoo, in turns, on RL Zoo's own hyperparameter files.

    python scripts/benchmark.py                 # Alien
    python scripts/benchmark.py all --turns 5
    python scripts/benchmark.py --dense [RUN]   # our CNN kernels against our plain torch path; RUN is a trained agent

Each trainer is run through its command line, with evaluation off. The same callback times them all, from the start
of the second rollout to the end of training. If sbx-rl is installed, it joins in for PPO on MLPs.
Run nothing else meanwhile.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

SCRIPTS = Path(__file__).resolve().parent


class Work(NamedTuple):
    algo: str
    env: str
    steps: int  # A whole number of rollouts.


WORK = {
    "alien": Work("ppo", "Alien-v5", 9 * 1024),
    "breakout": Work("ppo", "Breakout-v5", 9 * 1024),
    "cartpole": Work("ppo", "CartPole-v1", 200 * 256),
    "pendulum": Work("ppo", "Pendulum-v1", 8 * 4096),
    "halfcheetah": Work("ppo", "HalfCheetah-v4", 20 * 512),
    "lunarlander": Work("ppo", "LunarLander-v3", 4 * 16384),
    "a2c-cartpole": Work("a2c", "CartPole-v1", 2000 * 40),
    "a2c-breakout": Work("a2c", "Breakout-v5", 100 * 80),
}


class Measurement(NamedTuple):
    steps_per_second: float
    peak_megabytes: float
    process_seconds: float


def measure(arguments: Sequence[str], timeout: float | None = None) -> Measurement:
    """`arguments` are a module that trains, and its flags."""
    with tempfile.TemporaryDirectory() as folder:
        timing = Path(folder) / "timing.json"
        command = [sys.executable, "-m", *arguments, "--eval-freq", "-1", "--verbose", "0"]
        command += ["-params", f"callback:[{{'stopwatch.Stopwatch': {{'path': {str(timing)!r}}}}}]"]
        paths = [str(SCRIPTS), str(SCRIPTS.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=timeout)
        seconds, messages = time.perf_counter() - started, done.stderr.decode(errors="replace")
        if done.returncode:
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{messages[-2000:]}")
        sys.stderr.writelines(line for line in messages.splitlines(keepends=True) if "eagerly" in line)
        return Measurement(**json.loads(timing.read_text(encoding="utf-8")), process_seconds=seconds)


def compare(trainers: Mapping[str, Sequence[str]], turns: int) -> dict[str, Measurement]:
    """Medians over the turns."""
    runs: dict[str, list[Measurement]] = {name: [] for name in trainers}
    for turn in range(turns):
        # Who goes first alternates, so that a drifting machine favours nobody.
        for name in sorted(runs, reverse=turn % 2 == 1):
            runs[name].append(measure([*trainers[name], "--seed", str(turn)]))
            print(f"turn {turn + 1}, {name}: {runs[name][-1]}", file=sys.stderr)
    return {name: Measurement(*map(statistics.median, zip(*own, strict=True))) for name, own in runs.items()}


def row(work: Work, tables: Path, turns: int) -> str:
    """One line of the table. `tables` is the folder of RL Zoo's hyperparameter files."""
    flags = ["--algo", work.algo, "-conf", str(tables / f"{work.algo}.yml"), "-n", str(work.steps), "--device", "cpu"]
    # This is RL Zoo's id for a game with 4 frames a step and no sticky actions.
    zoo3_env = work.env.replace("-v5", "NoFrameskip-v4")
    trainers = {
        "ours": ["rl_zoo.train", *flags, "--env", work.env],
        "RL Zoo": ["rl_zoo3.train", *flags, "--env", zoo3_env],
    }
    is_atari = zoo3_env != work.env
    if work.algo == "ppo" and not is_atari and importlib.util.find_spec("sbx"):
        trainers["SBX"] = ["sbx_train", *flags, "--env", work.env]
    title = f"{work.algo.upper()} on {work.env}"
    print(title, file=sys.stderr)
    results = compare(trainers, turns)

    def cell(field: str) -> str:
        return " / ".join(f"{getattr(result, field):,.0f}" for result in results.values())

    ratio = results["ours"].steps_per_second / results["RL Zoo"].steps_per_second
    cells = [title, f"{ratio:.1f}x", cell("steps_per_second"), cell("peak_megabytes")]
    cells += [f"{work.steps:,}", cell("process_seconds")]
    return f"| {' | '.join(cells)} |"


def against_dense(run: str, turns: int) -> None:
    atari = "policy=CnnPolicy n_envs=8 n_steps=128 n_epochs=4 batch_size=256"
    cases = {
        "Enduro-v5": ["--env", "Enduro-v5"],
        "Random pixels": ["--env", "static:Static-v0", *(f"hp.{setting}" for setting in atari.split())],
        **({run: ["-i", str(Path(run).absolute())]} if run else {}),
    }
    print("| PPO on | Kernels, steps/s | Dense | Ratio |\n|---|---|---|---|")
    for name, flags in cases.items():
        command = ["rl_zoo.train", *flags, "-n", "4096", "--device", "cpu"]
        results = compare({"kernels": command, "dense": [*command, "--no-kernels"]}, turns)
        ours, dense = (result.steps_per_second for result in results.values())
        print(f"| {name} | {ours:,.0f} | {dense:,.0f} | {ours / dense:.2f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", nargs="*", help=f"all, or any of {', '.join(WORK)} [alien]")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--dense", nargs="?", const="", metavar="RUN")
    arguments = parser.parse_args()
    if arguments.dense is not None:
        against_dense(arguments.dense, arguments.turns)
        return
    names = list(WORK) if arguments.work == ["all"] else arguments.work or ["alien"]
    if unknown := set(names) - WORK.keys():
        parser.error(f"unknown work: {', '.join(sorted(unknown))}")
    peer = importlib.util.find_spec("rl_zoo3")
    if peer is None or peer.origin is None:
        parser.error('rl_zoo3 is not installed; run: pip install -e ".[dev]"')
    print("Ours / RL Zoo / SBX\n\n| Work | Ratio | Steps/s | Peak MB | Steps | Whole process, s |")
    print("|---|---|---|---|---|---|")
    for name in names:
        print(row(WORK[name], Path(peer.origin).parent / "hyperparams", arguments.turns), flush=True)


if __name__ == "__main__":
    main()
