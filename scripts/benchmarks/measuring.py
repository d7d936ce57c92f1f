"""Runs trainers through their command lines, in turns, and reads what their timing callback wrote."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import timing_file

SCRIPTS = Path(__file__).resolve().parents[1]

# The warnings by which a run says that it is not computed in the way that was asked for.
FALLBACK_WORDS = ("eagerly", "without torch.compile", "without the CPU kernels", "sampling on the host")
NO_EVALUATION = ["--eval-freq", "-1"]


class Measurement(NamedTuple):
    steps_per_second: float
    peak_megabytes: float
    process_seconds: float


def run_module(arguments: Sequence[str], folder: str, timeout: float | None = None) -> str:
    """Run a module, given with its flags, in `folder`. Return what it wrote to standard error."""
    paths = [str(SCRIPTS), str(SCRIPTS.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-m", *arguments]
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=timeout)
    messages = process.stderr.decode(errors="replace")
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{messages[-2000:]}")
    return messages


def with_callback(arguments: Sequence[str], callback: str) -> list[str]:
    """Add a callback, by its import path, to a trainer's flags."""
    # RL Zoo keeps only the last -params, so the callback has to join those that the arguments have.
    arguments = [*arguments, "--verbose", "0"]
    if "-params" not in arguments:
        arguments.append("-params")
    arguments.insert(arguments.index("-params") + 1, f"callback:'{callback}'")
    return arguments


def measure(arguments: Sequence[str], timeout: float | None = None) -> tuple[Measurement, list[str]]:
    """Time a module that trains, given with its flags. Also returns the warnings of any fallback, and prints them."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        messages = run_module(with_callback(arguments, "benchmarks.stopwatch.Stopwatch"), folder, timeout)
        seconds = time.perf_counter() - started
        timing = json.loads((Path(folder) / timing_file.NAME).read_text(encoding="utf-8"))
    fallbacks = [line for line in messages.splitlines() if any(words in line for words in FALLBACK_WORDS)]
    for line in fallbacks:
        print(line, file=sys.stderr)
    return Measurement(**timing, process_seconds=seconds), fallbacks


def measure_side_by_side(arguments: Sequence[str], n_copies: int) -> Measurement:
    """Start `n_copies` of one command at once, and return their mean."""
    with ThreadPoolExecutor(n_copies) as threads:
        measurements = [measurement for measurement, _ in threads.map(measure, [arguments] * n_copies)]
    return Measurement(*map(statistics.mean, zip(*measurements, strict=True)))


def compare(trainers: Mapping[str, Sequence[str]], turns: int, n_copies: int = 1) -> dict[str, Measurement]:
    """For each trainer, the medians over the turns."""
    runs: dict[str, list[Measurement]] = {name: [] for name in trainers}
    for turn in range(turns):
        # Who goes first alternates, so that a drifting machine favours nobody.
        for name in sorted(runs, reverse=turn % 2 == 1):
            runs[name].append(measure_side_by_side([*trainers[name], *NO_EVALUATION, "--seed", str(turn)], n_copies))
            print(f"turn {turn + 1}, {name}: {runs[name][-1]}", file=sys.stderr)
    return {name: Measurement(*map(statistics.median, zip(*runs[name], strict=True))) for name in runs}
