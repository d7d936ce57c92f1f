"""This backend steps each env in a worker process. Workers fail with a clear message, and never outlive their run."""

import multiprocessing
import signal
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import SubprocVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rl_zoo.envs.gym_types import Info, ResetOptions, ResetResult, StepResult
from rl_zoo.errors import STOP_SIGNALS, TrainingError, describe

Env = TypeVar("Env")

_FAILURE_KEY = "rl_zoo.failure"
_SECONDS_TO_CLOSE = 3
_SECONDS_TO_NOTICE_A_DEATH = 1

# Workers are forked from one server, and then share its imports, which take seconds and 200 MB.
multiprocessing.set_forkserver_preload(["__main__", "rl_zoo.envs.factory"])


class WorkerPool(Protocol):
    """Worker processes with a pipe to each, as SB3's `SubprocVecEnv` and sb3-contrib's `AsyncEval` have them."""

    closed: bool

    @property
    def processes(self) -> Sequence[BaseProcess]: ...

    @property
    def remotes(self) -> Sequence[Connection]:
        """The parent's end of the pipe to each process."""


class WorkerVecEnv(SubprocVecEnv):
    """Works as SB3's `SubprocVecEnv` does, except that an env that raises, dies or hangs ends the run cleanly."""

    def __init__(self, env_fns: Sequence[Callable[[], gym.Env]]) -> None:
        # SB3's constructor sets these one by one, and `end_workers` needs them all wherever it fails.
        self.closed = False
        self.remotes = ()
        self.processes = []
        self._early_result: VecEnvStepReturn | None = None
        self._is_out_of_step = False
        try:
            super().__init__([partial(_make_worker_env, env_fn) for env_fn in env_fns])
        except BaseException:
            end_workers(self)
            raise

    def reset(self) -> VecEnvObs:
        with self._talking_to_workers():
            observations = super().reset()
        _raise_first_failure(self.reset_infos)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        with self._talking_to_workers():
            super().step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self._early_result or self._receive_step()
        self._early_result = None
        _raise_first_failure(infos)
        _raise_first_failure(self.reset_infos)  # A worker resets its env by itself at the end of an episode.
        return observations, rewards, dones, infos

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        with reporting_dead_workers(self):
            return super().env_method(method_name, *args, indices=indices, **kwargs)

    def close(self) -> None:
        end_workers(self)

    def _get_target_remotes(self, indices: VecEnvIndices) -> list[Any]:
        """SB3 calls this before it asks the workers for anything but a step or a reset."""
        if self._is_out_of_step:
            raise TrainingError("the env's workers cannot be reached after a step that failed")
        # With `--env-groups`, callbacks run while a step is under way. Its result would be taken for the answer.
        if self.waiting:
            self._early_result = self._receive_step()
        return super()._get_target_remotes(indices)

    def _receive_step(self) -> VecEnvStepReturn:
        with self._talking_to_workers():
            return super().step_wait()

    @contextmanager
    def _talking_to_workers(self) -> Iterator[None]:
        """After an error inside this context, nobody knows which workers still owe an answer."""
        self._is_out_of_step = True
        with reporting_dead_workers(self):
            yield
        self._is_out_of_step = False


def make_in_worker(make: Callable[[], Env]) -> Env:
    """Prepare this process to be a worker, and then make its env."""
    # A signal may reach the whole process group, but the parent needs its envs until it has saved.
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    # Otherwise all workers would draw the same numbers, from the state that they were forked with.
    np.random.seed()
    return make()


@contextmanager
def reporting_dead_workers(pool: WorkerPool) -> Iterator[None]:
    """Turn a pipe that breaks inside this context into an error that says which worker died, and how."""
    try:
        yield
    except (EOFError, ConnectionError) as error:
        # The pipe closes a moment before the process is seen to have ended.
        _wait_until(lambda: _count_alive(pool) < len(pool.processes), _SECONDS_TO_NOTICE_A_DEATH)
        for index, process in enumerate(pool.processes):
            if not process.is_alive():
                raise TrainingError(f"the process of env {index} {describe_exit(process)}") from error
        raise


def describe_exit(process: BaseProcess) -> str:
    """Describe the end of a process in words that follow its name, such as "was killed by SIGKILL"."""
    status = process.exitcode or 0
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


def end_workers(pool: WorkerPool) -> None:
    """Ask the workers to close their envs, and kill those that have not ended after a few seconds.

    SB3's `close` would wait for ever on a worker that is stuck, and give up on all of them if one has died.
    """
    if pool.closed:
        return
    pool.closed = True
    try:
        for remote in pool.remotes:
            with suppress(OSError):
                remote.send(("close", None))
        _wait_until(lambda: _count_alive(pool) == 0, _SECONDS_TO_CLOSE)
    finally:
        for process in pool.processes:
            if process.is_alive():
                process.kill()
        for remote in pool.remotes:
            remote.close()


def _count_alive(pool: WorkerPool) -> int:
    return sum(process.is_alive() for process in pool.processes)


def _wait_until(condition: Callable[[], bool], timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)


def _make_worker_env(env_fn: Callable[[], gym.Env]) -> gym.Env:
    return _FailureReporter(make_in_worker(env_fn))


class _Failure(NamedTuple):
    """An env's error as text, since the exception itself may not survive pickling."""

    summary: str
    traceback: str


class _FailureReporter(gym.Wrapper):
    """Sends an env's error to the parent as an info. Raised in the worker, it would arrive only as a closed pipe."""

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        try:
            return self.env.reset(seed=seed, options=options)
        except Exception as error:
            return self.observation_space.sample(), _failure_info(error)

    def step(self, action: object) -> StepResult:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except Exception as error:
            return self.observation_space.sample(), 0.0, False, False, _failure_info(error)
        if terminated or truncated:
            # The worker resets the env before it sends these, and a reset may overwrite the env's arrays.
            observation = deepcopy(observation)
            info = deepcopy(info)
        return observation, reward, terminated, truncated, info


def _failure_info(error: Exception) -> Info:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    summary = f"{describe(error)} (at {Path(frame.filename).name}:{frame.lineno}, in a worker process)"
    return {_FAILURE_KEY: _Failure(summary, "".join(traceback.format_exception(error)))}


def _raise_first_failure(infos: Iterable[Info]) -> None:
    for info in infos:
        if _FAILURE_KEY in info:
            failure: _Failure = info[_FAILURE_KEY]
            raise TrainingError(failure.summary) from RuntimeError(failure.traceback)
