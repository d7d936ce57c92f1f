"""Runs the tests' CUDA cases on this machine's GPU, and then times PPO on Breakout. It ends within 9 minutes.

    python scripts/check_gpu.py

It fails if a test does, or if any CUDA graph falls back on eager work. It needs a checkout but no installed rl_zoo,
and only these packages:

    torch stable-baselines3 gymnasium ale-py opencv-python-headless numba scipy threadpoolctl
    pyyaml rich tensorboard pytest hypothesis
"""

import argparse
import importlib.util
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmark import measure

ROOT = Path(__file__).resolve().parents[1]
LEANRL_STEPS_PER_SECOND = 6809  # As published for an H100 and 8 envs.
STEPS_PER_ROLLOUT = 8 * 128
TOTAL_SECONDS = 520
TEST_SECONDS = 240

# The packages that the docstring lists, by the name under which each is imported.
PACKAGES = {
    "torch": "torch",
    "stable_baselines3": "stable-baselines3",
    "gymnasium": "gymnasium",
    "ale_py": "ale-py",
    "cv2": "opencv-python-headless",
    "numba": "numba",
    "scipy": "scipy",
    "threadpoolctl": "threadpoolctl",
    "yaml": "pyyaml",
    "rich": "rich",
    "tensorboard": "tensorboard",
    "pytest": "pytest",
    "hypothesis": "hypothesis",
}
# Parity with SB3, and graphs against eager work: single updates, resuming, evaluation, gSDE and IMPALA.
TEST_FILES = [
    "tests/parity/test_ppo.py",
    "tests/parity/test_a2c.py",
    "tests/algorithms/on_policy/test_devices.py",
    "tests/algorithms/on_policy/test_whole_runs_on_graphs.py",
]


class Trainer(NamedTuple):
    name: str
    flags: list[str]
    n_rollouts: int


# The slow starter comes last, in case time runs out.
TRAINERS = [
    Trainer("SB3", ["--core", "sb3", "--eval-freq", "-1"], 12),
    Trainer("ours", ["--eval-freq", "-1"], 50),
    Trainer("ours, with the default evaluation", [], 75),
    Trainer("ours, Sebulba", ["--loop", "sebulba", "--eval-freq", "-1"], 50),
    Trainer("ours, eager", ["--no-cuda-graphs", "--eval-freq", "-1"], 25),
    Trainer("ours, compiled, bfloat16", ["--compile", "--bfloat16", "--eval-freq", "-1"], 50),
]


def run_tests(device: str) -> bool:
    """Run the cases for `device`, and return whether all passed."""
    selection = "cuda or gpu" if device == "cuda" else "cpu"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", selection, *TEST_FILES]
    try:
        return subprocess.run(command, cwd=ROOT, timeout=TEST_SECONDS).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"The tests took over {TEST_SECONDS} s")
        return False


def time_trainer(trainer: Trainer, device: str, deadline: float) -> bool:
    """Print a row of the table, and return whether the run was all that its name says."""
    steps = trainer.n_rollouts * STEPS_PER_ROLLOUT
    arguments = ["rl_zoo.train", "--env", "Breakout-v5", "--device", device, "-n", str(steps), *trainer.flags]
    try:
        measurement, fallbacks = measure(arguments, timeout=max(deadline - time.monotonic(), 0.1))
    except (RuntimeError, subprocess.TimeoutExpired) as error:
        outcome = "failed" if isinstance(error, RuntimeError) else "out of time"
        print(f"| {trainer.name} | {outcome} | | | |", flush=True)
        print(error, file=sys.stderr)
        return False
    speed = measurement.steps_per_second
    name = f"{trainer.name} (fell back)" if fallbacks else trainer.name
    ratio = speed / LEANRL_STEPS_PER_SECOND
    print(f"| {name} | {speed:,.0f} | {ratio:.2f}x | {steps:,} | {measurement.process_seconds:.0f} |", flush=True)
    return not fallbacks


def main() -> None:
    deadline = time.monotonic() + TOTAL_SECONDS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rehearse", action="store_true", help="go through the motions on a CPU, in short runs")
    is_rehearsal = parser.parse_args().rehearse
    missing = [package for module, package in PACKAGES.items() if not importlib.util.find_spec(module)]
    if missing:
        parser.error(f"some packages are missing; run: pip install {' '.join(missing)}")
    import torch

    if not (is_rehearsal or torch.cuda.is_available()):
        parser.error(f"torch {torch.__version__} sees no GPU")
    device = "cpu" if is_rehearsal else "cuda"
    hardware = "a CPU, as a rehearsal" if is_rehearsal else torch.cuda.get_device_name()
    print(f"On {hardware}, with torch {torch.__version__} and Python {sys.version.split()[0]}", flush=True)

    outcomes = [run_tests(device)]
    leanrl = f"Against LeanRL's {LEANRL_STEPS_PER_SECOND:,}"
    print(f"\n| PPO on Breakout-v5, 8 envs | Steps/s | {leanrl} | Steps | Whole process, s |\n|---|---|---|---|---|")
    for trainer in TRAINERS:
        if is_rehearsal:
            trainer = trainer._replace(n_rollouts=2)
        outcomes.append(time_trainer(trainer, device, deadline))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
