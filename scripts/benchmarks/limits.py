"""How fast a trainer would be if it did nothing but step the env on all cores, and multiply matrices at BLAS speed."""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measuring import NO_EVALUATION, run_module, with_callback
from benchmarks.work import WORK, Work
from rl_zoo.cpu_count import usable_cores

# `flop_counter.py` writes this in the trainer's working directory.
FLOPS_FILE = "flops_per_step.txt"
_SECONDS = 1.0
_MATRIX_SIZE = 512


def limits(names: Sequence[str], turns: int) -> None:
    print("| Work | MFLOP a step | BLAS, GFLOP/s | Arithmetic alone, steps/s | Env alone | Both |")
    print("|---|---|---|---|---|---|")
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:

        def on_all_cores(rate: Callable[[], float]) -> float:
            totals = []
            for _ in range(turns):
                futures = [pool.submit(rate) for _ in range(usable_cores())]
                totals.append(sum(future.result() for future in futures))
            return statistics.median(totals)

        for name in names:
            work = WORK[name]
            flops = _flops_per_step(work)
            blas = on_all_cores(_blas_flops_per_second)
            arithmetic = blas / flops
            env = on_all_cores(partial(_env_steps_per_second, work.env))
            both = 1 / (1 / arithmetic + 1 / env)
            cells = [work.title, f"{flops / 1e6:,.2f}", f"{blas / 1e9:.0f}"]
            cells += [f"{speed:,.0f}" for speed in (arithmetic, env, both)]
            print(f"| {' | '.join(cells)} |", flush=True)


def _flops_per_step(work: Work) -> float:
    """The matrix products and dense convolutions of our plain torch path, for acting and learning together."""
    arguments = ["rl_zoo.train", *work.flags(work.steps), "--env", work.env, "--no-kernels", *NO_EVALUATION]
    with tempfile.TemporaryDirectory() as folder:
        run_module(with_callback(arguments, "benchmarks.flop_counter.FlopCounter"), folder)
        return float((Path(folder) / FLOPS_FILE).read_text(encoding="utf-8"))


def _blas_flops_per_second() -> float:
    matrix = np.ones((_MATRIX_SIZE, _MATRIX_SIZE), np.float32)
    with threadpool_limits(1):
        return 2 * _MATRIX_SIZE**3 * _calls_per_second(partial(np.matmul, matrix, matrix, out=matrix.copy()))


def _env_steps_per_second(env_id: str) -> float:
    """With random actions, on one core."""
    if env_id.endswith("-v5"):
        return _atari_steps_per_second(env_id)
    env = gym.make(env_id)
    env.reset(seed=0)
    # Drawing an action takes longer than some envs' steps.
    actions = [env.action_space.sample() for _ in range(1000)]

    def play() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return len(actions) * _calls_per_second(play)


def _atari_steps_per_second(env_id: str) -> float:
    """ale-py's vector env skips, shrinks and stacks frames in C++."""
    envs = gym.make_vec(f"ale_py:ALE/{env_id}", num_envs=8, num_threads=1)
    envs.reset(seed=0)
    return envs.num_envs * _calls_per_second(lambda: envs.step(envs.action_space.sample()))


def _calls_per_second(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    n_calls = 0
    while time.perf_counter() < started + _SECONDS:
        function()
        n_calls += 1
    return n_calls / (time.perf_counter() - started)
