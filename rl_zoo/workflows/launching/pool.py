"""A pool of processes that each train one run after another, and so import torch and load kernels only once.

Each process is driven by a thread of the parent, over a pipe:

    parent                                  worker
    the run and its deadline       ->
                                   <-       an `_Evaluation`, at each of the run's evaluations
    whether the run goes on        ->
                                   <-       the finished `Run`, or an exception
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import NamedTuple

import cloudpickle
import torch

from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.cpu_count import usable_cores
from rl_zoo.envs.backends.workers import describe_exit
from rl_zoo.errors import CalledOffError, InputError, Stopped, TrainingError, describe
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.run import Run, train
from rl_zoo.workflows.training.signals import ignore_repeats, raising_signals

# Trains a run as `train` does, though perhaps in another process.
Trainer = Callable[[ResolvedRun, RunHooks], Run]

_SECONDS_TO_EXIT = 5
# What multiprocessing reports for a process once its fork server is gone, whether or not it has ended.
_UNKNOWN_EXIT_CODE = 255


class WorkerDiedError(TrainingError):
    """The process that was training a run ended without an answer, for instance because memory ran out."""


class _Evaluation(NamedTuple):
    steps: int
    mean_reward: float


def run_side_by_side(work: Callable[[Trainer], None], n_jobs: int) -> None:
    """Call `work` from `n_jobs` threads, each with a process to train in. A single job needs neither.

    A signal makes each trainer save and raise `Stopped`. A second one kills them, which corrupts nothing.
    """
    with raising_signals():
        if n_jobs == 1:
            work(_train_and_free_memory)
            return
        multiprocessing.set_forkserver_preload(["__main__", __name__, "torch._dynamo"])
        workers = [_Worker(index, n_jobs) for index in range(n_jobs)]
        with ThreadPoolExecutor(n_jobs) as threads:
            futures = [threads.submit(work, worker.train) for worker in workers]
            try:
                _wait_for_all(futures, workers)
            finally:
                for worker in workers:
                    worker.kill()


def _wait_for_all(futures: Sequence[Future[None]], workers: Sequence["_Worker"]) -> None:
    """Wait for the threads. At a signal or at the first error, stop every worker and wait until all have saved."""
    try:
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
    except BaseException as error:
        signal_number = error.number if isinstance(error, Stopped) else signal.SIGTERM
        for worker in workers:
            worker.stop(signal_number)
        wait(futures)
        raise


def _train_and_free_memory(resolved: ResolvedRun, hooks: RunHooks) -> Run:
    try:
        return train(resolved, hooks)
    finally:
        gc.collect()  # A model is full of cycles, and may hold a replay buffer.


class _Worker:
    """The parent's handle on one process, which starts with the first run and again after it has died."""

    _pipe: Connection

    def __init__(self, index: int, n_jobs: int) -> None:
        self._index = index
        self._num_threads = max(usable_cores() // n_jobs, 1)
        self._process: BaseProcess | None = None
        self._stop_signal: int | None = None

    def train(self, resolved: ResolvedRun, hooks: RunHooks) -> Run:
        """Train a run in the process, with its share of the cores. `hooks.on_evaluation` is called in this thread."""
        if resolved.spec.num_threads <= 0:
            resolved = replace(resolved, spec=replace(resolved.spec, num_threads=self._num_threads))
        try:
            self._raise_if_stopped()
            if self._process is None or not self._process.is_alive():
                self._start(shares_gpus=resolved.spec.device in ("auto", "cuda"))
            self._raise_if_stopped()  # A stop that came while the process was starting has not reached it.
            outcome = self._run_in_process(resolved, hooks)
        except (EOFError, ConnectionError):
            self._raise_if_stopped()
            assert self._process is not None
            self._process.join(_SECONDS_TO_EXIT)
            raise WorkerDiedError(f"its process {describe_exit(self._process)}") from None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def stop(self, signal_number: int) -> None:
        """Ask the present run to save and end, and refuse any further one."""
        self._stop_signal = signal_number
        self._send_signal(signal_number)

    def kill(self) -> None:
        """End the process at once."""
        if self._stop_signal is None:
            self._stop_signal = signal.SIGKILL
        self._send_signal(signal.SIGKILL)
        if self._process is not None:
            self._process.join(_SECONDS_TO_EXIT)

    def _run_in_process(self, resolved: ResolvedRun, hooks: RunHooks) -> Run | BaseException:
        # cloudpickle, since a spec may hold a user's lambdas and classes.
        self._pipe.send_bytes(cloudpickle.dumps((resolved, hooks.deadline)))
        while True:
            message = self._pipe.recv()
            if not isinstance(message, _Evaluation):
                return message
            self._pipe.send(hooks.on_evaluation(message.steps, message.mean_reward))

    def _raise_if_stopped(self) -> None:
        if self._stop_signal is not None:
            raise Stopped(self._stop_signal)

    def _send_signal(self, signal_number: int) -> None:
        # Not `Process.kill`: a signal to the whole group ends the fork server, and the process then looks dead.
        process = self._process
        if process is None or process.pid is None or self._pipe.closed:
            return
        if process.exitcode in (None, _UNKNOWN_EXIT_CODE):
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal_number)

    def _start(self, shares_gpus: bool) -> None:
        gpu = _choose_gpu(self._index) if shares_gpus else None
        context = multiprocessing.get_context("forkserver")
        self._pipe, worker_end = context.Pipe()
        process = context.Process(target=_serve, args=(worker_end, gpu))
        with worker_end:  # With our copy of that end closed, the worker's death shows as an `EOFError`.
            process.start()
        self._process = process


def _choose_gpu(worker_index: int) -> str | None:
    """Deal out the visible GPUs in turn. Return a worker's `CUDA_VISIBLE_DEVICES`, or None if there is no choice."""
    n_gpus = torch.cuda.device_count()
    if n_gpus <= 1:
        return None
    position = worker_index % n_gpus
    visible_gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_gpus:
        return visible_gpus.split(",")[position]
    return str(position)


def _serve(pipe: Connection, gpu: str | None) -> None:
    """Be a worker's process: train the runs that come down `pipe`, until a signal comes or the parent is gone."""

    def ask_parent(steps: int, mean_reward: float) -> bool:
        pipe.send(_Evaluation(steps, mean_reward))
        return pipe.recv()

    if gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    gc.freeze()  # The collection after each run then skips all that was imported.
    ignore_repeats()  # Ctrl-C reaches this process twice: from the terminal, and from the parent.
    threading.Thread(target=_stop_when_parent_ends, daemon=True).start()
    with suppress(EOFError, ConnectionError, Stopped), raising_signals():
        while True:
            resolved, deadline = cloudpickle.loads(pipe.recv_bytes())
            try:
                pipe.send(_train_and_free_memory(resolved, RunHooks(on_evaluation=ask_parent, deadline=deadline)))
            except Stopped as stop:
                pipe.send(stop)
                return
            except Exception as error:
                pipe.send(_picklable(error))


def _stop_when_parent_ends() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _picklable(error: Exception) -> Exception:
    """Return one of our errors with the same message, since a user's own exception may not survive pickling."""
    if isinstance(error, CalledOffError):
        return CalledOffError(describe(error))
    if isinstance(error, InputError):
        return InputError(describe(error))
    return TrainingError(describe(error))
