"""Runs the tests' CUDA cases on this machine's GPU, and then times SAC, DQN and PPO. It ends within 9 minutes.

    python scripts/check_gpu.py

It fails if a test does, or if any CUDA graph falls back on eager work. It needs a checkout but no installed rl_zoo,
and only these packages:

    torch stable-baselines3 sb3-contrib gymnasium ale-py opencv-python-headless mujoco imageio numba scipy
    threadpoolctl pyyaml rich tensorboard pytest hypothesis
"""

import argparse
import importlib.util
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import NO_EVALUATION, measure

ROOT = Path(__file__).resolve().parents[1]
TOTAL_SECONDS = 520
TEST_SECONDS = 240

# The packages that the docstring lists, by the name under which each is imported.
PACKAGES = {
    "torch": "torch",
    "stable_baselines3": "stable-baselines3",
    "sb3_contrib": "sb3-contrib",
    "gymnasium": "gymnasium",
    "ale_py": "ale-py",
    "cv2": "opencv-python-headless",
    "mujoco": "mujoco",
    "imageio": "imageio",
    "numba": "numba",
    "scipy": "scipy",
    "threadpoolctl": "threadpoolctl",
    "yaml": "pyyaml",
    "rich": "rich",
    "tensorboard": "tensorboard",
    "pytest": "pytest",
    "hypothesis": "hypothesis",
}
# Parity with SB3, graphs against eager work, and a batched env in torch. The two groups run side by side.
TEST_GROUPS = [
    [
        "tests/parity/test_ppo.py",
        "tests/parity/test_a2c.py",
        "tests/parity/test_maskable_ppo.py",
        "tests/algorithms/on_policy/test_devices.py",
        "tests/algorithms/on_policy/test_whole_runs_on_graphs.py",
        "tests/algorithms/on_policy/test_batched_envs.py",
    ],
    ["tests/parity/test_off_policy.py", "tests/algorithms/off_policy/test_graphs.py"],
]


class Trainer(NamedTuple):
    name: str
    flags: list[str]
    steps: int


class Table(NamedTuple):
    title: str
    flags: list[str]
    trainers: list[Trainer]
    rehearsal_steps: int
    leanrl_steps_per_second: int | None = None  # As published for an H100.


ON_SB3 = ["--core", "sb3", *NO_EVALUATION]
PPO_ROLLOUT = 8 * 128
# The entries play many more random steps first, which are not timed.
SHORT_WARM_UP = ["-params", "learning_starts:200"]

# The slow starter comes last, in case time runs out.
TABLES = [
    Table(
        "SAC on HalfCheetah-v4",
        ["--algo", "sac", "--env", "HalfCheetah-v4", *SHORT_WARM_UP],
        [Trainer("SB3", ON_SB3, 1000), Trainer("ours", NO_EVALUATION, 4000)],
        rehearsal_steps=240,
        leanrl_steps_per_second=725,
    ),
    Table(
        "DQN on Breakout-v5",
        ["--algo", "dqn", "--env", "Breakout-v5", *SHORT_WARM_UP],
        [Trainer("SB3", ON_SB3, 3000), Trainer("ours", NO_EVALUATION, 5000)],
        rehearsal_steps=240,
    ),
    Table(
        "PPO on Breakout-v5, 8 envs",
        ["--algo", "ppo", "--env", "Breakout-v5"],
        [
            Trainer("SB3", ON_SB3, 12 * PPO_ROLLOUT),
            Trainer("ours", NO_EVALUATION, 50 * PPO_ROLLOUT),
            Trainer("ours, with the default evaluation", [], 75 * PPO_ROLLOUT),
            Trainer("ours, Sebulba", ["--loop", "sebulba", *NO_EVALUATION], 50 * PPO_ROLLOUT),
            Trainer("ours, eager", ["--no-cuda-graphs", *NO_EVALUATION], 25 * PPO_ROLLOUT),
            Trainer("ours, compiled, bfloat16", ["--compile", "--bfloat16", *NO_EVALUATION], 50 * PPO_ROLLOUT),
        ],
        rehearsal_steps=2 * PPO_ROLLOUT,
        leanrl_steps_per_second=6809,
    ),
]


def run_tests(device: str, files: list[str]) -> bool:
    """Run the cases for `device`, and return whether all passed."""
    selection = "cuda or gpu" if device == "cuda" else "cpu"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", selection, *files]
    try:
        process = subprocess.run(command, cwd=ROOT, timeout=TEST_SECONDS, stdout=subprocess.PIPE)
    except subprocess.TimeoutExpired as timeout:
        print(f"{(timeout.stdout or b'').decode(errors='replace')}\nThe tests took over {TEST_SECONDS} s", flush=True)
        return False
    print(process.stdout.decode(errors="replace"), flush=True)
    return process.returncode == 0


def time_trainer(table: Table, trainer: Trainer, device: str, deadline: float) -> bool:
    """Print a row of the table, and return whether the run was all that its name says."""
    arguments = ["rl_zoo.train", *table.flags, "--device", device, "-n", str(trainer.steps), *trainer.flags]
    try:
        measurement, fallbacks = measure(arguments, timeout=max(deadline - time.monotonic(), 0.1))
    except (RuntimeError, subprocess.TimeoutExpired) as error:
        outcome = "failed" if isinstance(error, RuntimeError) else "out of time"
        print(f"| {trainer.name} | {outcome} | | | |", flush=True)
        print(error, file=sys.stderr)
        return False
    speed = measurement.steps_per_second
    name = f"{trainer.name} (fell back)" if fallbacks else trainer.name
    published = table.leanrl_steps_per_second
    ratio = f"{speed / published:.2f}x of {published:,}" if published else ""
    print(f"| {name} | {speed:,.0f} | {ratio} | {trainer.steps:,} | {measurement.process_seconds:.0f} |", flush=True)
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

    with ThreadPoolExecutor() as threads:
        outcomes = list(threads.map(partial(run_tests, device), TEST_GROUPS))
    for table in TABLES:
        print(f"\n| {table.title} | Steps/s | Against LeanRL | Steps | Whole process, s |\n|---|---|---|---|---|")
        for trainer in table.trainers:
            if is_rehearsal:
                trainer = trainer._replace(steps=table.rehearsal_steps)
            outcomes.append(time_trainer(table, trainer, device, deadline))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
