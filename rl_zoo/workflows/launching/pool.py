"""A pool of processes that each train one run after another, and so import torch and load kernels only once.

Each process is driven by a thread of the parent, over a pipe:

    parent                                  worker
    a `_Job`                       ->
                                   <-       an `_Evaluation`, at each of the run's evaluations
    a `_Verdict`, or a `_Failure`  ->
                                   <-       the finished `Run`, or a `_Failure`

A process in which a run has failed is replaced. The failure may have left it unfit for the next, as CUDA errors do.
"""

import gc
import multiprocessing
import multiprocessing.spawn
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple, TypeVar

import cloudpickle

from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.spec import RunSpec
from rl_zoo.cpu_count import usable_cores
from rl_zoo.envs.backends.worker_processes import describe_exit
from rl_zoo.errors import CalledOffError, InputError, Stopped, TrainingError, WriteError, describe
from rl_zoo.runs.run import Run
from rl_zoo.runs.scores import Scores
from rl_zoo.workflows.launching.gpus import is_cuda_broken, take_share_of_gpus
from rl_zoo.workflows.launching.registrations import with_registrations
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.run import train
from rl_zoo.workflows.training.signals import ignore_repeats, raising_signals

# Trains a run as `train` does, though perhaps in another process.
Trainer = Callable[[ResolvedRun, RunHooks], Run]
Result = TypeVar("Result")

_SECONDS_TO_EXIT = 5
# What multiprocessing reports for a process once its fork server is gone, whether or not it has ended.
_UNKNOWN_EXIT_CODE = 255


class WorkerDiedError(TrainingError):
    """The process that was training a run ended without an answer, for instance because memory ran out."""


class _Job(NamedTuple):
    # A `Trainer` and its `ResolvedRun`. By cloudpickle, since they may hold a user's lambdas and classes.
    pickled_run: bytes
    deadline: float


class _Start(NamedTuple):
    folder: Path


class _Evaluation(NamedTuple):
    steps: int
    scores: Scores


class _Verdict(NamedTuple):
    should_continue: bool


class _Failure(NamedTuple):
    """An exception on one side of the pipe, for the other side to raise."""

    error: BaseException

    @classmethod
    def of(cls, error: Exception) -> "_Failure":
        """Put the message into one of our errors, since a user's own exception may not survive pickling."""
        for kind in (CalledOffError, InputError, WriteError):
            if isinstance(error, kind):
                return cls(kind(describe(error)))
        return cls(TrainingError(describe(error)))


def run_side_by_side(work: Callable[[Trainer], None], n_jobs: int) -> None:
    """Call `work` from `n_jobs` threads, each with a process to train in. A single job needs neither.

    A signal makes each trainer save and raise `Stopped`. A second one kills them, which corrupts nothing.
    """
    # A new worker imports the user's script. If that has no `__main__` guard, it must not do all the work again.
    multiprocessing.spawn._check_not_importing_main()  # type: ignore[attr-defined]
    with raising_signals():
        if n_jobs == 1:
            work(_train_single_job)
        else:
            _run_in_workers(work, n_jobs)


def with_share_of_cores(spec: RunSpec, n_jobs: int) -> RunSpec:
    """Return the spec of one of `n_jobs` runs that train side by side. A given `--num-threads` stays."""
    if spec.num_threads > 0:
        return spec
    return replace(spec, num_threads=max(usable_cores() // n_jobs, 1))


def _run_in_workers(work: Callable[[Trainer], Result], n_jobs: int) -> list[Result]:
    multiprocessing.set_forkserver_preload(["__main__", __name__, "torch._dynamo"])
    workers = [_Worker(index, n_jobs) for index in range(n_jobs)]
    with ThreadPoolExecutor(n_jobs) as threads:
        try:
            futures = [threads.submit(work, worker.train) for worker in workers]
            _wait_for_all(futures, workers)
        finally:
            for worker in workers:
                worker.close()
    return [future.result() for future in futures]


def _wait_for_all(futures: Sequence[Future[Result]], workers: Sequence["_Worker"]) -> None:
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


def _train_single_job(resolved: ResolvedRun, hooks: RunHooks) -> Run:
    """Train in this process. That cannot be replaced, so once CUDA is broken here, each run gets a worker."""
    if is_cuda_broken(resolved.spec):
        (run,) = _run_in_workers(lambda trainer: trainer(resolved, hooks), n_jobs=1)
        return run
    return _train_and_free_memory(resolved, hooks)


class _Worker:
    """The parent's handle on one process, which starts with the first run and again after a death or a failure."""

    _pipe: Connection

    def __init__(self, index: int, n_jobs: int) -> None:
        self._index = index
        self._n_jobs = n_jobs
        self._process: BaseProcess | None = None
        self._stop_signal: int | None = None

    def train(self, resolved: ResolvedRun, hooks: RunHooks) -> Run:
        """Train a run in the process, with its share of the cores. The hooks are called in this thread."""
        resolved = replace(resolved, spec=with_share_of_cores(resolved.spec, self._n_jobs))
        try:
            self._raise_if_stopped()
            if self._process is None or not self._process.is_alive():
                self._start()
            self._raise_if_stopped()  # A stop that came while the process was starting has not reached it.
            outcome = self._run_in_process(resolved, hooks)
        except (EOFError, ConnectionError):
            self._raise_if_stopped()
            assert self._process is not None
            self._process.join(_SECONDS_TO_EXIT)
            raise WorkerDiedError(f"its process {describe_exit(self._process)}") from None

        if isinstance(outcome, Run):
            return outcome
        if not isinstance(outcome.error, CalledOffError):  # Pruning is no fault, and happens to most trials.
            self._kill_process()
        raise outcome.error

    def stop(self, signal_number: int) -> None:
        """Ask the present run to save and end, and refuse any further one."""
        self._stop_signal = signal_number
        self._send_signal(signal_number)

    def close(self) -> None:
        """End the process at once, and refuse any further run."""
        if self._stop_signal is None:
            self._stop_signal = signal.SIGKILL
        self._kill_process()

    def _kill_process(self) -> None:
        self._send_signal(signal.SIGKILL)
        if self._process is not None:
            self._process.join(_SECONDS_TO_EXIT)

    def _run_in_process(self, resolved: ResolvedRun, hooks: RunHooks) -> Run | _Failure:
        """Follow the run to its last message. If the hook raises, the run fails with the hook's error."""
        hook_failure = None
        trainer = with_registrations([resolved.spec], _train_and_free_memory)
        self._pipe.send(_Job(cloudpickle.dumps((trainer, resolved)), hooks.deadline))
        message: _Start | _Evaluation | Run | _Failure = self._pipe.recv()
        if isinstance(message, _Start):
            hooks.on_start(message.folder)
            message = self._pipe.recv()
        while isinstance(message, _Evaluation):
            answer: _Verdict | _Failure
            try:
                answer = _Verdict(hooks.on_evaluation(message.steps, message.scores))
            except Exception as error:
                hook_failure = _Failure(error)
                answer = _Failure.of(error)
            self._pipe.send(answer)
            message = self._pipe.recv()
        assert not isinstance(message, _Start)
        return hook_failure or message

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

    def _start(self) -> None:
        context = multiprocessing.get_context("forkserver")
        self._pipe, worker_end = context.Pipe()
        process = context.Process(target=_serve, args=(worker_end, self._index))
        with worker_end:  # With our copy of that end closed, the worker's death shows as an `EOFError`.
            process.start()
        self._process = process


def _serve(pipe: Connection, worker_index: int) -> None:
    """Be a worker's process: train the jobs that come down `pipe`, until a signal comes or the parent is gone."""

    def ask_parent(steps: int, scores: Scores) -> bool:
        pipe.send(_Evaluation(steps, scores))
        answer: _Verdict | _Failure = pipe.recv()
        if isinstance(answer, _Failure):
            raise answer.error
        return answer.should_continue

    gc.freeze()  # The collection after each run then skips all that was imported.
    ignore_repeats()  # Ctrl-C reaches this process twice: from the terminal, and from the parent.
    threading.Thread(target=_stop_when_parent_ends, daemon=True).start()
    with suppress(EOFError, ConnectionError, Stopped), raising_signals():
        while True:
            job: _Job = pipe.recv()
            try:
                trainer, resolved = cloudpickle.loads(job.pickled_run)
                take_share_of_gpus(resolved.spec, worker_index)
                hooks = RunHooks(ask_parent, job.deadline, on_start=lambda folder: pipe.send(_Start(folder)))
                pipe.send(trainer(resolved, hooks))
            except Stopped as stop:
                pipe.send(_Failure(stop))
                return
            except Exception as error:
                pipe.send(_Failure.of(error))


def _stop_when_parent_ends() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
