"""Envs in worker processes, which fail with a clear message and never outlive their run."""

import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import SubprocVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.errors import STOP_SIGNALS, TrainingError, describe

Env = TypeVar("Env")

_FAILURE = "rl_zoo.failure"
_SECONDS_TO_CLOSE = 3

# Workers are forked from one server, and then share its imports, which take seconds and 200 MB.
multiprocessing.set_forkserver_preload(["__main__", "rl_zoo.envs.factory"])


class WorkerVecEnv(SubprocVecEnv):
    def __init__(self, makers: Sequence[Callable[[], gym.Env]]) -> None:
        try:
            super().__init__([partial(in_worker, partial(_Reporting, make)) for make in makers])
        except BaseException:
            end_workers(self)
            raise

    def reset(self) -> VecEnvObs:
        with watching(self):
            observations = super().reset()
        _raise_failures(self.reset_infos)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        with watching(self):
            super().step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        with watching(self):
            result = super().step_wait()
        _raise_failures([*result[3], *self.reset_infos])
        return result

    def close(self) -> None:
        end_workers(self)


def in_worker(make: Callable[[], Env]) -> Env:
    """A signal may reach the whole process group, but the parent needs its envs until it has saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    np.random.seed()  # Or all would go on from the state that they were forked with.
    return make()


@contextmanager
def watching(pool: Any) -> Iterator[None]:
    """`pool` has SB3's `processes` and `remotes`."""
    try:
        yield
    except (EOFError, ConnectionError) as error:
        _wait(lambda: not all(process.is_alive() for process in pool.processes), seconds=1)
        for index, process in enumerate(pool.processes):
            if not process.is_alive():
                raise TrainingError(f"the process of env {index} {how_it_ended(process)}") from error
        raise


def how_it_ended(process: Any) -> str:
    status = process.exitcode or 0
    return f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"


def end_workers(pool: Any) -> None:
    """SB3's `close` would wait for ever on a worker that is stuck, and give up on all if one has died."""
    processes = vars(pool).get("processes", [])
    if vars(pool).get("closed", True):
        return
    pool.closed = True
    try:
        for remote in pool.remotes:
            with suppress(OSError):
                remote.send(("close", None))
        _wait(lambda: not any(process.is_alive() for process in processes), _SECONDS_TO_CLOSE)
    finally:
        for process, remote in zip(processes, pool.remotes, strict=False):
            if process.is_alive():
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            remote.close()


def _wait(is_done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not is_done() and time.monotonic() < deadline:
        time.sleep(0.005)


class _Reporting(gym.Wrapper):
    """Sends an error back as an info. Raised in the worker, it would reach the parent only as a closed pipe."""

    def __init__(self, make: Callable[[], gym.Env]) -> None:
        super().__init__(make())

    def reset(self, **how: Any) -> Any:
        try:
            return self.env.reset(**how)
        except Exception as error:
            return self.observation_space.sample(), _failure(error)

    def step(self, action: Any) -> Any:
        try:
            return self.env.step(action)
        except Exception as error:
            return self.observation_space.sample(), 0.0, False, False, _failure(error)


def _failure(error: Exception) -> dict[str, Any]:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    summary = f"{describe(error)} (at {frame.filename.rpartition(os.sep)[2]}:{frame.lineno}, in a worker process)"
    return {_FAILURE: (summary, "".join(traceback.format_exception(error)))}


def _raise_failures(infos: Sequence[dict[str, Any]]) -> None:
    for info in infos:
        if _FAILURE in info:
            summary, details = info[_FAILURE]
            raise TrainingError(summary) from RuntimeError(details)
