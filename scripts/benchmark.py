"""Times rl_zoo against the installed RL Baselines3 Zoo, in turns, on RL Zoo's own hyperparameter files.

    python scripts/benchmark.py                 # PPO on Alien
    python scripts/benchmark.py alien cartpole --turns 5

Both are run through their command lines, with evaluation off. The same callback times both, from the
start of the second rollout to the end of training. Run nothing else meanwhile.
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
from dataclasses import dataclass
from pathlib import Path

PEER = "rl_zoo3"
SCRIPTS = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Work:
    env: str
    peer_env: str
    steps: int


# RL Zoo's id for a game with 4 frames a step and no sticky actions is GameNoFrameskip-v4.
WORK = {
    "alien": Work("Alien-v5", "AlienNoFrameskip-v4", 9 * 1024),
    "breakout": Work("Breakout-v5", "BreakoutNoFrameskip-v4", 9 * 1024),
    "cartpole": Work("CartPole-v1", "CartPole-v1", 100 * 256),
    "pendulum": Work("Pendulum-v1", "Pendulum-v1", 5 * 4096),
    "halfcheetah": Work("HalfCheetah-v4", "HalfCheetah-v4", 13 * 512),
    "lunarlander": Work("LunarLander-v3", "LunarLander-v3", 3 * 16384),
}


@dataclass(frozen=True)
class Measurement:
    steps_per_second: float
    peak_megabytes: float
    process_seconds: float


def measure(package: str, env: str, steps: int, seed: int, table: Path) -> Measurement:
    with tempfile.TemporaryDirectory() as folder:
        timing, log = Path(folder) / "timing.json", Path(folder) / "log.txt"
        command = [sys.executable, "-m", f"{package}.train", "--algo", "ppo", "--env", env, "-conf", str(table)]
        command += ["-n", str(steps), "--seed", str(seed), "--eval-freq", "-1", "--verbose", "0", "--device", "cpu"]
        command += ["-params", f"callback:[{{'stopwatch.Stopwatch': {{'path': {str(timing)!r}}}}}]"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(SCRIPTS), str(SCRIPTS.parent)])}
        started = time.perf_counter()
        with log.open("wb") as output:
            process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit(f"{package} failed on {env}:\n{log.read_text(encoding='utf-8')[-2000:]}")
        peak = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
        return Measurement(json.loads(timing.read_text(encoding="utf-8"))["steps_per_second"], peak, seconds)


def compare(work: Work, turns: int, table: Path) -> str:
    """One row of the results: medians over the turns."""
    runs: dict[str, list[Measurement]] = {"rl_zoo": [], PEER: []}
    for turn in range(turns):
        # Who goes first alternates, so that a drifting machine favours neither.
        for package in sorted(runs, reverse=turn % 2 == 1):
            runs[package].append(
                measure(package, work.peer_env if package == PEER else work.env, work.steps, turn, table)
            )
            print(f"{work.env}, turn {turn + 1}, {package}: {runs[package][-1]}", file=sys.stderr)
    (speed, peer_speed), (peak, peer_peak), (seconds, peer_seconds) = (
        [statistics.median(getattr(run, name) for run in runs[package]) for package in runs]
        for name in ("steps_per_second", "peak_megabytes", "process_seconds")
    )
    return (
        f"| {work.env} | {speed:,.0f} | {peer_speed:,.0f} | {speed / peer_speed:.2f}x "
        f"| {peak:,.0f} | {peer_peak:,.0f} | {seconds:.0f} | {peer_seconds:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)} [alien]")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.work) - WORK.keys():
        parser.error(f"unknown work: {', '.join(sorted(unknown))}")
    peer = importlib.util.find_spec(PEER)
    if peer is None or peer.origin is None:
        parser.error(f'{PEER} is not installed; run: pip install -e ".[dev]"')
    table = Path(peer.origin).parent / "hyperparams" / "ppo.yml"
    rows = [compare(WORK[name], arguments.turns, table) for name in arguments.work or ["alien"]]
    print("| PPO on | Steps/s | RL Zoo | Ratio | Peak MB | RL Zoo | Process, s | RL Zoo |")
    print("|---|---|---|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
