"""What a worker process of `WorkerVecEnv` does: it makes its share of the envs, and answers one message after another.

A message of one byte asks for a step with the shared actions, and is the character of their type. Any other is a
pickled `Request`, or `CLOSE`. An answer is `NOTHING`, or a pickled result or `Failure`. So most steps pickle nothing.
"""

import gc
import multiprocessing
import os
import pickle
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import NamedTuple

import torch
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from rl_zoo.envs.backends.channel import Channel
from rl_zoo.envs.backends.env_share import EnvShare
from rl_zoo.envs.backends.step_arrays import StepArrays
from rl_zoo.envs.backends.worker_processes import CLOSE, SECONDS_TO_CLOSE, make_in_worker
from rl_zoo.errors import TrainingError, describe

NOTHING = b"-"
"""The answer that stands for None."""


class Job(NamedTuple):
    """What a worker is started with."""

    make_env: CloudpickleWrapper
    rows: slice  # Which of the envs are its own.
    n_envs: int  # Of all processes.
    seed: int  # For the global random generators.
    may_spin: bool


class Request(NamedTuple):
    """A call of a method of `EnvShare`."""

    method: str
    args: tuple[object, ...] = ()
    kwargs: Mapping[str, object] = {}

    def answer(self, share: EnvShare) -> object:
        return getattr(share, self.method)(*self.args, **self.kwargs)


class Failure(NamedTuple):
    """An env's error as text, since the exception itself may not survive pickling."""

    summary: str
    traceback: str
    is_missing_attribute: bool

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        frame = traceback.extract_tb(error.__traceback__)[-1]
        summary = f"{describe(error)} (at {Path(frame.filename).name}:{frame.lineno}, in a worker process)"
        return cls(summary, "".join(traceback.format_exception(error)), isinstance(error, AttributeError))

    def error(self) -> TrainingError:
        """The exception to raise in the main process."""
        error_class = _MissingAttributeError if self.is_missing_attribute else TrainingError
        error = error_class(self.summary)
        error.__cause__ = RuntimeError(self.traceback)
        return error


class _MissingAttributeError(TrainingError, AttributeError):
    """Code that asks for an attribute that an env may lack catches an `AttributeError`."""


def serve(pipe: Connection, parents_pipe: Connection, job: Job) -> None:
    """Be a worker, until the main process says `CLOSE` or is gone. `parents_pipe` is its end of `pipe`."""
    parents_pipe.close()  # Or the pipe would stay open after that process has died.
    gc.freeze()  # Looking for garbage among what was inherited would copy its memory.
    torch.set_num_threads(1)  # A worker has one core, and a fork has none of OpenMP's threads.
    threading.Thread(target=_exit_after_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        try:
            share = make_in_worker(partial(_make_share, job))
        except Exception as error:
            pipe.send(Failure.of(error))
            return
        with closing(share):
            pipe.send_bytes(_packed_answer(share.describe))
            # Only with the spaces can the main process size the shared memory. It says when the file is on its way.
            if pipe.recv() != CLOSE:
                _answer_messages(pipe, share, job)


def _make_share(job: Job) -> EnvShare:
    set_random_seed(job.seed)
    return EnvShare(job.make_env.var, job.rows)


def _answer_messages(pipe: Connection, share: EnvShare, job: Job) -> None:
    descriptor = recv_handle(pipe)
    arrays = StepArrays(descriptor, job.n_envs, share.env_spaces)
    os.close(descriptor)
    share.use_arrays(arrays)
    to_worker, from_worker = arrays.mailboxes(job.rows)
    channel = Channel(pipe, inbox=to_worker, outbox=from_worker, may_spin=job.may_spin)

    def answer(message: bytes) -> object:
        if len(message) == 1:
            return share.step_share(arrays.read_actions(message.decode(), job.rows))
        request: Request = pickle.loads(message)
        return request.answer(share)

    close_message = pickle.dumps(CLOSE)  # As `Connection.send` pickles it.
    message = channel.receive()
    while message != close_message:
        channel.send(_packed_answer(answer, message))
        message = channel.receive()


def _packed_answer(function: Callable[..., object], *args: object) -> bytes:
    """An error has to be sent too. Raised here, it would reach the main process only as a closed pipe."""
    try:
        result = function(*args)
        return NOTHING if result is None else pickle.dumps(result)
    except Exception as error:
        return pickle.dumps(Failure.of(error))


def _exit_after_parent() -> None:
    """A worker whose env hangs does not see its pipe close, and nobody is left to kill it."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    time.sleep(SECONDS_TO_CLOSE)
    os._exit(1)
