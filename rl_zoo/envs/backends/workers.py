"""This backend divides its envs among processes, for `--vec-env workers` and `--vec-env subproc`.

Each process steps its `EnvShare` into the same `StepArrays`. A `Channel` to each worker says when to step, and brings
back the infos that are not empty.
"""

import gc
import multiprocessing
import pickle
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import send_handle
from typing import Any, NamedTuple, NoReturn

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import (
    CloudpickleWrapper,
    VecEnv,
    VecEnvIndices,
    VecEnvObs,
    VecEnvStepReturn,
)
from stable_baselines3.common.vec_env.subproc_vec_env import _stack_obs

from rl_zoo.compute.randomness import derived_seed
from rl_zoo.envs.backends.channel import Channel
from rl_zoo.envs.backends.env_share import EnvShare, Extras, MakeEnv
from rl_zoo.envs.backends.step_arrays import EnvSpaces, StepArrays, nameless_file
from rl_zoo.envs.backends.worker_loop import NOTHING, Failure, Job, Request, serve
from rl_zoo.envs.backends.worker_processes import end_workers, reporting_dead_workers
from rl_zoo.envs.gym_types import Info
from rl_zoo.errors import TrainingError

CAN_FORK = sys.platform == "linux"
"""Whether a worker can be a copy of this process. macOS's own libraries may crash in one."""


class Division(NamedTuple):
    """Which process has which envs."""

    main_rows: slice | None
    worker_rows: list[slice]
    # A fork starts at once, and shares this process's memory. But it cannot use CUDA or a thread that is running here.
    forks: bool
    has_core_for_each_process: bool

    @classmethod
    def by_core(cls, n_envs: int, n_cores: int) -> "Division":
        """A process for each core, of which the main process is one. Its share is never the larger."""
        n_processes = min(n_cores, n_envs)
        bounds = [n_envs * index // n_processes for index in range(n_processes + 1)]
        main_rows, *worker_rows = (slice(start, stop) for start, stop in pairwise(bounds))
        return cls(main_rows, worker_rows, forks=CAN_FORK, has_core_for_each_process=True)

    @classmethod
    def by_env(cls, n_envs: int, n_cores: int) -> "Division":
        """A fresh process for each env."""
        worker_rows = [slice(index, index + 1) for index in range(n_envs)]
        return cls(None, worker_rows, forks=False, has_core_for_each_process=n_envs < n_cores)

    @property
    def rows(self) -> list[slice]:
        """The envs of each process, in their order."""
        return [self.main_rows, *self.worker_rows] if self.main_rows else self.worker_rows


class WorkerVecEnv(VecEnv):
    """Gives what `LeanVecEnv` gives, bit for bit. An env that raises, dies or hangs ends the run cleanly.

    `seed` is for the workers' global random generators, from which some envs draw.
    """

    def __init__(self, make_env: MakeEnv, division: Division, seed: int) -> None:
        self.closed = False
        self.processes: list[BaseProcess] = []
        self.remotes: list[Connection] = []
        self._channels: list[Channel] = []
        self._division = division
        self._main_share: EnvShare | None = None
        self._workers_are_stepping = False
        self._step_answers: list[Any] = []
        self._is_out_of_step = False
        self._on_close = ExitStack()
        self._on_close.callback(end_workers, self)
        try:
            self._start(make_env, seed)
        except BaseException:
            self.close()
            raise

    def reset(self) -> VecEnvObs:
        requests = [Request("reset_share", (self._seeds[rows], self._options[rows])) for rows in self._division.rows]
        all_extras = self._ask(requests)
        self._reset_seeds()
        self._reset_options()
        return self._gather(all_extras, infos=[])

    def step_async(self, actions: np.ndarray) -> None:
        self._let_workers_finish()
        self._actions = actions
        action_type = self._arrays.write_actions(actions)
        if action_type:
            messages = [action_type.encode()] * len(self.remotes)
        else:
            messages = [pickle.dumps(Request("step_share", (actions[rows],))) for rows in self._division.worker_rows]
        self._send(self._channels, messages)
        self._workers_are_stepping = True

    def step_wait(self) -> VecEnvStepReturn:
        all_extras = []
        if self._main_share is not None:
            all_extras.append(self._step_main_share(self._main_share))
        infos: list[Info] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        self._let_workers_finish()
        all_extras += _without_failures(self._step_answers)
        observations = self._gather(all_extras, infos)
        return observations, self._arrays.rewards.copy(), self._arrays.dones.copy(), infos

    def close(self) -> None:
        self._on_close.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return [image for images in self._ask_all(Request("get_images")) for image in images]

    def has_attr(self, attr_name: str) -> bool:
        return all(self._ask_all(Request("has_attr", (attr_name,))))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._ask_envs(Request("get_attr", (attr_name,)), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._ask(self._addressed(Request("set_attr", (attr_name, value)), self._locate(indices)))

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return self._ask_envs(Request("env_method", (method_name, *args), kwargs), indices)

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return self._ask_envs(Request("env_is_wrapped", (wrapper_class,)), indices)

    def _start(self, make_env: MakeEnv, seed: int) -> None:
        division = self._division
        n_envs = division.rows[-1].stop
        # For each env, the number of its share and its index within that share.
        self._locations = [
            (share, index) for share, rows in enumerate(division.rows) for index in range(rows.stop - rows.start)
        ]
        if division.forks and division.worker_rows and not gc.get_freeze_count():
            gc.freeze()  # A search for garbage writes to every object, and the workers could then share none.
            self._on_close.callback(gc.unfreeze)
        # The workers come first, so that no fork inherits what an env has opened.
        for rows in division.worker_rows:
            worker_seed = derived_seed(seed, rows.start)
            may_spin = division.has_core_for_each_process
            self._start_worker(Job(CloudpickleWrapper(make_env), rows, n_envs, worker_seed, may_spin))
        descriptions = []
        if division.main_rows:
            self._main_share = EnvShare(make_env, division.main_rows)
            self._on_close.callback(self._main_share.close)
            descriptions.append(self._main_share.describe())
        with reporting_dead_workers(self, self._name_envs):
            descriptions += _without_failures([remote.recv() for remote in self.remotes])

        env_spaces, metadata = descriptions[0]
        self._share_arrays(n_envs, env_spaces)
        super().__init__(n_envs, env_spaces.observation, env_spaces.action)
        self.metadata = metadata

    def _start_worker(self, job: Job) -> None:
        context = multiprocessing.get_context("fork" if self._division.forks else "forkserver")
        pipe, workers_pipe = context.Pipe()
        self.remotes.append(pipe)
        process = context.Process(target=serve, args=(workers_pipe, pipe, job), daemon=True)  # type: ignore[attr-defined]
        # Python warns of any fork beside other threads. Ours only watch, and hold no lock that a worker needs.
        with workers_pipe, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process.start()
        self.processes.append(process)

    def _share_arrays(self, n_envs: int, env_spaces: EnvSpaces) -> None:
        with nameless_file() as file, reporting_dead_workers(self, self._name_envs):
            self._arrays = StepArrays(file.fileno(), n_envs, env_spaces)
            for remote, process in zip(self.remotes, self.processes, strict=True):
                remote.send("the file follows")
                send_handle(remote, file.fileno(), process.pid)
        if self._main_share is not None:
            self._main_share.use_arrays(self._arrays)
        # With no envs of its own, this process waits for whole steps, and should leave the GIL to a learner's thread.
        may_spin = self._main_share is not None
        for remote, rows in zip(self.remotes, self._division.worker_rows, strict=True):
            to_worker, from_worker = self._arrays.mailboxes(rows)
            self._channels.append(Channel(remote, inbox=from_worker, outbox=to_worker, may_spin=may_spin))

    def _step_main_share(self, share: EnvShare) -> Extras | None:
        try:
            return share.step_share(self._actions[share.rows])
        except KeyboardInterrupt as interruption:  # This env may have hung, and then the workers' may have too.
            self._give_up(interruption)

    def _gather(self, all_extras: Sequence[Extras | None], infos: list[Info]) -> VecEnvObs:
        """Return the observations of all envs, and put the infos that have come into `infos` and `reset_infos`."""
        unshared_observations: list[Any] = []
        for extras in filter(None, all_extras):
            for index, info in extras.infos.items():
                infos[index] = info
            for index, info in extras.reset_infos.items():
                self.reset_infos[index] = info
            unshared_observations += extras.observations
        if unshared_observations:
            return _stack_obs(unshared_observations, self.observation_space)
        return self._arrays.read_observations()

    def _locate(self, indices: VecEnvIndices) -> list[tuple[int, int]]:
        return [self._locations[index] for index in self._get_indices(indices)]

    def _addressed(self, request: Request, locations: list[tuple[int, int]]) -> list[Request | None]:
        """For each share, `request` with the indices of its envs among `locations`, or None if it has none."""
        indices_of_shares: list[list[int]] = [[] for _ in self._division.rows]
        for share, index in locations:
            indices_of_shares[share].append(index)
        return [
            request._replace(kwargs={**request.kwargs, "indices": indices}) if indices else None
            for indices in indices_of_shares
        ]

    def _ask_envs(self, request: Request, indices: VecEnvIndices) -> list[Any]:
        """Return the answer of each env that `indices` names, in that order."""
        locations = self._locate(indices)
        answers_of_shares = [iter(answers or ()) for answers in self._ask(self._addressed(request, locations))]
        return [next(answers_of_shares[share]) for share, _ in locations]

    def _ask_all(self, request: Request) -> list[Any]:
        return self._ask([request] * len(self._division.rows))

    def _ask(self, requests: Sequence[Request | None]) -> list[Any]:
        """Give each share its request, and return the answers. A share with no request answers None."""
        self._let_workers_finish()
        answers = []
        if self._main_share is not None:
            main_request, *requests = requests
            answers.append(main_request.answer(self._main_share) if main_request else None)
        asked = {channel: request for channel, request in zip(self._channels, requests, strict=True) if request}
        self._send(asked, [pickle.dumps(request) for request in asked.values()])
        answer_by_channel = dict(zip(asked, _without_failures(self._receive(asked)), strict=True))
        return answers + [answer_by_channel.get(channel) for channel in self._channels]

    def _let_workers_finish(self) -> None:
        """With `--env-groups`, callbacks run while a step is under way. Its result must not be taken for an answer."""
        if self._is_out_of_step:
            raise TrainingError("the env's workers cannot be reached after a step that failed")
        if self._workers_are_stepping:
            self._step_answers = self._receive(self._channels)
            self._workers_are_stepping = False

    def _send(self, channels: Iterable[Channel], messages: Iterable[bytes]) -> None:
        try:
            for channel, message in zip(channels, messages, strict=True):
                channel.send(message)
        except BaseException as error:
            self._give_up(error)

    def _receive(self, channels: Iterable[Channel]) -> list[Any]:
        answers = []
        try:
            for channel in channels:
                message = channel.receive()
                answers.append(None if message == NOTHING else pickle.loads(message))
        except BaseException as error:
            self._give_up(error)
        return answers

    def _give_up(self, error: BaseException) -> NoReturn:
        """Raise `error`, after which nobody knows which workers still owe an answer."""
        self._is_out_of_step = True
        with reporting_dead_workers(self, self._name_envs):
            raise error

    def _name_envs(self, worker: int) -> str:
        rows = self._division.worker_rows[worker]
        last = rows.stop - 1
        return f"env {last}" if rows.start == last else f"envs {rows.start} to {last}"


def _without_failures(answers: list[Any]) -> list[Any]:
    """Return `answers`, or raise the error of the first that is a `Failure`."""
    for answer in answers:
        if isinstance(answer, Failure):
            raise answer.error()
    return answers
