"""Times our cores against the installed RL Baselines3 Zoo, in turns, on RL Zoo's own hyperparameter files.

    python scripts/benchmark.py                 # Alien
    python scripts/benchmark.py all --turns 5
    python scripts/benchmark.py --dense [RUN]   # our CNN kernels against our plain torch path; RUN is a trained agent
    python scripts/benchmark.py --evaluation [RUN]   # the share of default evaluation; RUN is a trained Alien agent
    python scripts/benchmark.py --neighbours    # two runs at once, for each algorithm or for those named
    python scripts/benchmark.py --scaling       # --vec-env workers against dummy, on an env that takes 1 ms a step
    python scripts/benchmark.py --batched       # --vec-env native against dummy, on 1,024 CartPoles

Each trainer is run through its command line, with evaluation off. The same callback times them all, from the start
of the second rollout, or from just after `learning_starts`, to the end of training. If sbx-rl or rltools is installed,
it joins in where it can do the same work.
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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timing_file

from rl_zoo.cpu_count import usable_cores

SCRIPTS = Path(__file__).resolve().parent


class Work(NamedTuple):
    algo: str
    env: str
    steps: int  # A whole number of rollouts.
    changes: tuple[str, ...] = ()  # To RL Zoo's entry, as its -params takes them.
    peers: tuple[str, ...] = ()  # Beside RL Zoo.
    may_take_workers: bool = False  # Whether `--vec-env auto` is worth asking.


# The module that has to be installed for each peer, and the script that trains with it.
PEERS = {"SBX": ("sbx", "sbx_train"), "RLtools": ("rltools", "rltools_train")}
SMALL_SAC = ("policy_kwargs:dict(net_arch=[64,64])", "batch_size:100")


WORK = {
    "alien": Work("ppo", "Alien-v5", 9 * 1024),
    "breakout": Work("ppo", "Breakout-v5", 9 * 1024),
    "cartpole": Work("ppo", "CartPole-v1", 200 * 256, peers=("SBX",)),
    "pendulum": Work("ppo", "Pendulum-v1", 8 * 4096, peers=("SBX",)),
    "halfcheetah": Work("ppo", "HalfCheetah-v4", 20 * 512, peers=("SBX",)),
    "lunarlander": Work("ppo", "LunarLander-v3", 4 * 16384, peers=("SBX",), may_take_workers=True),
    "a2c-cartpole": Work("a2c", "CartPole-v1", 2000 * 40),
    "a2c-breakout": Work("a2c", "Breakout-v5", 100 * 80),
    "sac-halfcheetah": Work("sac", "HalfCheetah-v4", 11_000, peers=("SBX",)),
    "sac-pendulum": Work("sac", "Pendulum-v1", 3000, SMALL_SAC, peers=("SBX", "RLtools")),
    "td3-halfcheetah": Work("td3", "HalfCheetah-v4", 11_000, peers=("SBX",)),
    "tqc-halfcheetah": Work("tqc", "HalfCheetah-v4", 10_700, peers=("SBX",)),
    "dqn-cartpole": Work("dqn", "CartPole-v1", 40 * 256),
    # The entry plays 100,000 random steps first, which are not timed.
    "dqn-spaceinvaders": Work("dqn", "SpaceInvaders-v5", 6500, ("learning_starts:5000",)),
}


# Each algorithm, and each way in which our core computes, for a few seconds.
NEIGHBOURS = {
    "ppo": "--algo ppo --env CartPole-v1 -n 40000",
    "ppo-large": "--algo ppo --env CartPole-v1 -n 4096 hp.policy_kwargs.net_arch=[256,256]",
    "ppo-atari": "--algo ppo --env Breakout-v5 -n 3072",
    "ppo-torch": "--algo ppo --env CartPole-v1 -n 8192 --no-kernels",
    "ppo-torch-atari": "--algo ppo --env Breakout-v5 -n 768 --no-kernels hp.n_steps=32",
    "ppo-sebulba": "--algo ppo --env CartPole-v1 -n 40000 --loop sebulba",
    "ppo-subproc": "--algo ppo --env CartPole-v1 -n 8192 --vec-env subproc",
    "ppo-workers": "--algo ppo --env LunarLander-v3 -n 49152 --vec-env workers",
    "ppo-sb3": "--algo ppo --env CartPole-v1 -n 6144 --core sb3",
    "a2c": "--algo a2c --env CartPole-v1 -n 40000",
    "ars": "--algo ars --env CartPole-v1 -n 15000",
    "crossq": "--algo crossq --env Pendulum-v1 -n 100 hp.learning_starts=1",
    "ddpg": "--algo ddpg --env Pendulum-v1 -n 250 hp.learning_starts=1",
    "dqn": "--algo dqn --env CartPole-v1 -n 1536 hp.learning_starts=1",
    "ppo_lstm": "--algo ppo_lstm --env CartPoleNoVel-v1 -n 1280",
    "qrdqn": "--algo qrdqn --env CartPole-v1 -n 1536 hp.learning_starts=1",
    "sac": "--algo sac --env Pendulum-v1 -n 200 hp.learning_starts=1",
    "td3": "--algo td3 --env Pendulum-v1 -n 250 hp.learning_starts=1",
    "tqc": "--algo tqc --env Pendulum-v1 -n 100 hp.learning_starts=1",
    "trpo": "--algo trpo --env CartPole-v1 -n 6144",
}


# Whole commands with default evaluation. Where there is no -n, the budget is the table's.
EVALUATED = {
    "PPO on CartPole-v1": "--algo ppo --env CartPole-v1",
    "PPO on LunarLander-v3": "--algo ppo --env LunarLander-v3 -n 250000",
    "SAC on Pendulum-v1": "--algo sac --env Pendulum-v1",
}
EVALUATED_ALIEN = "--algo ppo --env Alien-v5 -n 50000"


class Measurement(NamedTuple):
    steps_per_second: float
    peak_megabytes: float
    process_seconds: float


# The warnings by which a run says that it is not computed in the way that was asked for.
FALLBACK_WORDS = ("eagerly", "without torch.compile", "without the CPU kernels", "sampling on the host")
NO_EVALUATION = ["--eval-freq", "-1"]


def measure(arguments: Sequence[str], timeout: float | None = None) -> tuple[Measurement, list[str]]:
    """Time a module that trains, given with its flags. Also returns the warnings of any fallback, and prints them."""
    with tempfile.TemporaryDirectory() as folder:
        timing = Path(folder) / timing_file.NAME
        # RL Zoo keeps only the last -params, so the callback has to join those that the arguments have.
        command = [sys.executable, "-m", *arguments, "--verbose", "0"]
        if "-params" not in command:
            command.append("-params")
        command.insert(command.index("-params") + 1, "callback:'stopwatch.Stopwatch'")
        started = time.perf_counter()
        process = subprocess.run(command, cwd=folder, env=_environment(), capture_output=True, timeout=timeout)
        seconds = time.perf_counter() - started
        messages = process.stderr.decode(errors="replace")
        if process.returncode:
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{messages[-2000:]}")
        fallbacks = [line for line in messages.splitlines() if any(words in line for words in FALLBACK_WORDS)]
        for line in fallbacks:
            print(line, file=sys.stderr)
        return Measurement(**json.loads(timing.read_text(encoding="utf-8")), process_seconds=seconds), fallbacks


def backend_of_plain_command(arguments: Sequence[str]) -> str:
    """Train once and see what `--vec-env auto` takes. In a timed run, the timing callback would make it `dummy`."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", *arguments, *NO_EVALUATION]
        subprocess.run(command, cwd=folder, env=_environment(), capture_output=True, check=True)
        (record,) = Path(folder).rglob("run.json")
        return json.loads(record.read_text(encoding="utf-8"))["vec_env"]


def _environment() -> dict[str, str]:
    paths = [str(SCRIPTS), str(SCRIPTS.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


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


def row(work: Work, tables: Path, turns: int) -> str:
    """One line of the table. `tables` is the folder of RL Zoo's hyperparameter files."""
    flags = ["--algo", work.algo, "-conf", str(tables / f"{work.algo}.yml"), "-n", str(work.steps), "--device", "cpu"]
    if work.changes:
        flags += ["-params", *work.changes]
    # This is RL Zoo's id for a game with 4 frames a step and no sticky actions.
    zoo3_env = work.env.replace("-v5", "NoFrameskip-v4")
    trainers = {
        "ours": ["rl_zoo.train", *flags, "--env", work.env],
        "RL Zoo": ["rl_zoo3.train", *flags, "--env", zoo3_env],
    }
    for peer in work.peers:
        package, script = PEERS[peer]
        if importlib.util.find_spec(package):
            trainers[peer] = [script, *flags, "--env", work.env]
    title = f"{work.algo.upper()} on {work.env}"
    if work.may_take_workers and backend_of_plain_command(trainers["ours"]) == "workers":
        trainers["ours"] += ["--vec-env", "workers"]
        title += ", in workers"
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


def as_neighbours(names: Sequence[str], turns: int) -> None:
    """Print how much slower two runs are by default than two that were each told to use one thread."""
    print("| Two runs of | By default, steps/s each | With --num-threads 1 | Cost |\n|---|---|---|---|")
    for name in names:
        command = ["rl_zoo.train", *NEIGHBOURS[name].split(), "--device", "cpu"]
        results = compare({"default": command, "one thread": [*command, "--num-threads", "1"]}, turns, n_copies=2)
        default = results["default"].steps_per_second
        one_thread = results["one thread"].steps_per_second
        print(f"| {name} | {default:,.0f} | {one_thread:,.0f} | {one_thread / default:.2f}x |", flush=True)


def scaling(turns: int) -> None:
    """Print how near `--vec-env workers` comes to being as many times faster as there are cores."""
    n_cores = usable_cores()
    n_envs = 4 * n_cores
    entry = f"hp.policy=MlpPolicy hp.n_envs={n_envs} hp.n_steps=256 hp.batch_size={n_envs * 64} hp.n_epochs=1"
    command = ["rl_zoo.train", "--env", "busy:Busy-v0", "-n", str(n_envs * 256 * 3), "--device", "cpu", *entry.split()]
    results = compare({backend: [*command, "--vec-env", backend] for backend in ("dummy", "workers")}, turns)
    dummy = results["dummy"].steps_per_second
    workers = results["workers"].steps_per_second
    print("| Cores | Envs | dummy, steps/s | workers | Share of linear scaling |\n|---|---|---|---|---|")
    print(f"| {n_cores} | {n_envs} | {dummy:,.0f} | {workers:,.0f} | {workers / dummy / n_cores:.0%} |")


def evaluation_row(title: str, flags: Sequence[str]) -> str:
    """Train once with default evaluation, and give the run's own account of its time."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "rl_zoo.train", *flags, "--seed", "0", "--verbose", "0", "-f", folder]
        started = time.perf_counter()
        subprocess.run(command, cwd=SCRIPTS.parent, check=True)
        seconds = time.perf_counter() - started
        (run,) = Path(folder).glob("*/*")
        record = json.loads((run / "run.json").read_text(encoding="utf-8"))
        with np.load(run / "evaluations.npz") as evaluations:
            lengths = evaluations["ep_lengths"]  # (n_evaluations, n_episodes)
    cells = [title, f"{record['timesteps']:,}", f"{seconds:.0f}", f"{record['timesteps'] / seconds:,.0f}"]
    cells += [str(len(lengths)), f"{lengths[-1].mean():,.0f}", f"{record['evaluation_seconds']:.2f}"]
    cells.append(f"{record['evaluation_seconds'] / seconds:.1%}")
    return f"| {' | '.join(cells)} |"


def with_evaluation(alien_run: str) -> None:
    cases = {title: flags.split() for title, flags in EVALUATED.items()}
    if alien_run:
        cases["PPO on Alien-v5, with -i"] = [*EVALUATED_ALIEN.split(), "-i", str(Path(alien_run).absolute())]
    print("| Whole command | Steps | Seconds | Steps/s | Evaluations | Last episodes' length | Evaluating, s | Share |")
    print("|---|---|---|---|---|---|---|---|")
    for title, flags in cases.items():
        print(evaluation_row(title, flags), flush=True)


def batched(turns: int) -> None:
    """Print the speed and the memory of CartPole's batched form, beside those of as many single envs."""

    def command(backend: str, n_envs: int, n_rollouts: int) -> list[str]:
        entry = f"hp.n_envs={n_envs} hp.n_steps=32 hp.batch_size=1024 hp.n_epochs=2"
        flags = f"--env CartPole-v1 --vec-env {backend} -n {n_envs * 32 * n_rollouts} --device cpu"
        return ["rl_zoo.train", *flags.split(), *entry.split()]

    trainers = {
        "`dummy`, 1,024 envs": command("dummy", 1024, n_rollouts=5),
        "`native`, 1,024 envs": command("native", 1024, n_rollouts=30),
        "`native`, 10,240 envs": command("native", 10_240, n_rollouts=4),
    }
    results = compare(trainers, turns)
    baseline = next(iter(results.values())).steps_per_second
    print("| PPO on CartPole-v1 | Steps/s | Ratio | Peak MB |\n|---|---|---|---|")
    for name, result in results.items():
        speed = result.steps_per_second
        print(f"| {name} | {speed:,.0f} | {speed / baseline:.1f}x | {result.peak_megabytes:,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", nargs="*", help=f"all, or any of {', '.join(WORK)} [alien]")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--dense", nargs="?", const="", metavar="RUN")
    parser.add_argument("--neighbours", nargs="*", choices=list(NEIGHBOURS), metavar="NAME")
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--evaluation", nargs="?", const="", metavar="RUN")

    parser.add_argument("--batched", action="store_true")
    arguments = parser.parse_args()
    if arguments.batched:
        batched(arguments.turns)
        return
    if arguments.scaling:
        scaling(arguments.turns)
        return
    if arguments.evaluation is not None:
        with_evaluation(arguments.evaluation)
        return
    if arguments.neighbours is not None:
        as_neighbours(arguments.neighbours or list(NEIGHBOURS), arguments.turns)
        return
    if arguments.dense is not None:
        against_dense(arguments.dense, arguments.turns)
        return
    names = list(WORK) if arguments.work == ["all"] else arguments.work or ["alien"]
    if unknown := set(names) - WORK.keys():
        parser.error(f"unknown work: {', '.join(sorted(unknown))}")
    peer = importlib.util.find_spec("rl_zoo3")
    if peer is None or peer.origin is None:
        parser.error('rl_zoo3 is not installed; run: pip install -e ".[dev]"')
    print("Ours / RL Zoo / SBX / RLtools\n\n| Work | Ratio | Steps/s | Peak MB | Steps | Whole process, s |")
    print("|---|---|---|---|---|---|")
    for name in names:
        print(row(WORK[name], Path(peer.origin).parent / "hyperparams", arguments.turns), flush=True)


if __name__ == "__main__":
    main()
