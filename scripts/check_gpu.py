"""Runs the CUDA tests, then times PPO on Breakout against SB3's, on this machine's GPU. It ends within 8 minutes.

    python scripts/check_gpu.py

It needs no installed rl_zoo: only the packages in pyproject.toml's `dependencies`, pytest and hypothesis.
"""

import argparse
import importlib.util
import subprocess
import sys
import time
from pathlib import Path

from benchmark import measure

ROOT = Path(__file__).resolve().parents[1]
LEANRL = 6809  # Steps per second, as published for an H100 and 8 envs.
MODULES = "ale_py cv2 gymnasium hypothesis numba pytest rich stable_baselines3 threadpoolctl torch yaml"
SECONDS, TEST_SECONDS = 460, 200

# Flags, and rollouts to run. The slow starter comes last, in case time runs out.
TRAINERS = {
    "SB3": (["--core", "sb3"], 12),
    "ours": ([], 50),
    "ours, Sebulba": (["--loop", "sebulba"], 50),
    "ours, eager": (["--no-cuda-graphs"], 25),
    "ours, compiled, bfloat16": (["--compile", "--bfloat16"], 50),
}


def run_tests() -> bool:
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/algorithms/on_policy/test_devices.py",
    ]
    try:
        return subprocess.run(command, cwd=ROOT, timeout=TEST_SECONDS).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"The tests took over {TEST_SECONDS} s")
        return False


def run_benchmark(device: str, deadline: float, most_rollouts: int) -> bool:
    print(f"\n| PPO on Breakout-v5, 8 envs | Steps/s | Against LeanRL's {LEANRL:,} |\n|---|---|---|")
    all_ran = True
    for name, (flags, rollouts) in TRAINERS.items():
        steps = min(rollouts, most_rollouts) * 1024
        arguments = ["rl_zoo.train", "--env", "Breakout-v5", "--device", device, "-n", str(steps), *flags]
        try:
            speed = measure(arguments, timeout=max(deadline - time.monotonic(), 0.1)).steps_per_second
            print(f"| {name} | {speed:,.0f} | {speed / LEANRL:.2f}x |", flush=True)
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            print(f"| {name} | {'failed' if isinstance(error, RuntimeError) else 'out of time'} | |", flush=True)
            print(error, file=sys.stderr)
            all_ran = False
    return all_ran


def main() -> None:
    deadline = time.monotonic() + SECONDS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rehearse", action="store_true", help="go through the motions on a CPU, in short runs")
    rehearse = parser.parse_args().rehearse
    if missing := [name for name in MODULES.split() if not importlib.util.find_spec(name)]:
        parser.error(f"cannot import {', '.join(missing)}")
    import torch

    if not (rehearse or torch.cuda.is_available()):
        parser.error(f"torch {torch.__version__} sees no GPU")
    name = "a CPU, as a rehearsal" if rehearse else torch.cuda.get_device_name()
    print(f"On {name}, with torch {torch.__version__} and Python {sys.version.split()[0]}", flush=True)
    results = run_tests(), run_benchmark("cpu" if rehearse else "cuda", deadline, 2 if rehearse else sys.maxsize)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
