"""Processes that train one run after another, and so import torch and load kernels once."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import torch

from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.cpu_count import usable_cores
from rl_zoo.envs.backends.workers import how_it_ended
from rl_zoo.errors import CalledOffError, InputError, Stopped, TrainingError, describe
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.run import Run, train
from rl_zoo.workflows.training.signals import ignore_repeats, raising_signals

Trainer = Callable[[ResolvedRun, RunHooks], Run]


class WorkerDiedError(TrainingError):
    pass


def run_side_by_side(work: Callable[[Trainer], None], n_jobs: int) -> None:
    """Call `work` from `n_jobs` threads, each with a process to train in. One job needs neither.

    A signal makes each trainer save and raise `Stopped`. A second one kills them, which corrupts nothing.
    """
    with raising_signals():
        if n_jobs == 1:
            return work(_train_and_tidy)
        multiprocessing.set_forkserver_preload(["__main__", __name__, "torch._dynamo"])
        workers = [_Worker(index, n_jobs) for index in range(n_jobs)]
        with ThreadPoolExecutor(n_jobs) as threads:
            futures = [threads.submit(work, worker.train) for worker in workers]
            try:
                try:
                    for future in wait(futures, return_when="FIRST_EXCEPTION").done:
                        future.result()
                except BaseException as error:
                    for worker in workers:
                        worker.stop(error.number if isinstance(error, Stopped) else signal.SIGTERM)
                    wait(futures)
                    raise
            finally:
                for worker in workers:
                    worker.end()


def _train_and_tidy(resolved: ResolvedRun, hooks: RunHooks) -> Run:
    try:
        return train(resolved, hooks)
    finally:
        gc.collect()  # A model is full of cycles, and may hold a replay buffer.


class _Worker:
    def __init__(self, index: int, n_jobs: int) -> None:
        self._index, self._threads = index, max(usable_cores() // n_jobs, 1)
        self._process: Any = None
        self._stopped_by: int | None = None

    def train(self, resolved: ResolvedRun, hooks: RunHooks) -> Run:
        if resolved.spec.num_threads <= 0:
            resolved = replace(resolved, spec=replace(resolved.spec, num_threads=self._threads))
        try:
            self._check_stopped()
            if not (self._process and self._process.is_alive()):
                self._start(shares_gpus=resolved.spec.device in ("auto", "cuda"))
            self._check_stopped()
            self._pipe.send_bytes(cloudpickle.dumps((resolved, hooks.deadline)))
            while isinstance(message := self._pipe.recv(), tuple):
                self._pipe.send(hooks.on_evaluation(*message))
        except (EOFError, ConnectionError):
            self._check_stopped()
            self._process.join(5)
            raise WorkerDiedError(f"its process {how_it_ended(self._process)}") from None
        if isinstance(message, BaseException):
            raise message
        return message

    def stop(self, number: int) -> None:
        self._stopped_by = number
        self._signal(number)

    def end(self) -> None:
        self._stopped_by = self._stopped_by or signal.SIGKILL
        self._signal(signal.SIGKILL)
        if self._process:
            self._process.join(5)

    def _check_stopped(self) -> None:
        if self._stopped_by:
            raise Stopped(self._stopped_by)

    def _signal(self, number: int) -> None:
        # Not `Process.kill`: a signal to the whole group ends the fork server, and the process then looks dead.
        if self._process and not self._pipe.closed and self._process.exitcode in (None, 255):
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def _start(self, shares_gpus: bool) -> None:
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        count = torch.cuda.device_count() if shares_gpus else 0
        gpu = (gpus[self._index % count] if gpus[0] else str(self._index % count)) if count > 1 else None
        context = multiprocessing.get_context("forkserver")
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, gpu))
        with theirs:
            process.start()
        self._process = process


def _serve(pipe: Connection, gpu: str | None) -> None:
    def ask(*report: Any) -> bool:
        pipe.send(report)
        return pipe.recv()

    def stop_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os.kill(os.getpid(), signal.SIGTERM)

    if gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    gc.freeze()
    ignore_repeats()
    threading.Thread(target=stop_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError, Stopped), raising_signals():
        while True:
            resolved, deadline = cloudpickle.loads(pipe.recv_bytes())
            try:
                pipe.send(_train_and_tidy(resolved, RunHooks(ask, deadline)))
            except Stopped as stop:
                return pipe.send(stop)
            except Exception as error:  # A user's own exception may not survive pickling.
                kind = next((kind for kind in (CalledOffError, InputError) if isinstance(error, kind)), TrainingError)
                pipe.send(kind(describe(error)))
