"""RLtools' SAC on Gymnasium's Pendulum-v1, for `benchmark.py`. It ignores the flags that are meant for other trainers.

Its defaults are two hidden layers of 64 and a batch of 100. It needs a C++ compiler, and OpenBLAS as `libblas`.
"""

import argparse
import time

import gymnasium as gym
import numpy as np
import rltools

from benchmarks.timing_file import write_timing

WARM_UP_STEPS = 200  # It starts to learn after 100.


def make_env() -> gym.Env:
    env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1))
    env.reset()
    return env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    arguments, _ = parser.parse_known_args()

    training = rltools.SAC(make_env, STEP_LIMIT=arguments.n, enable_evaluation=False).State(arguments.seed)
    for _ in range(WARM_UP_STEPS):
        training.step()
    started = time.perf_counter()
    for _ in range(arguments.n - WARM_UP_STEPS):
        training.step()
    write_timing((arguments.n - WARM_UP_STEPS) / (time.perf_counter() - started))


if __name__ == "__main__":
    main()
