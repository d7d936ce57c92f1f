"""Settles `--vec-env auto`, on the machine that trains.

Workers take the same steps as this process would, so the choice changes the speed of a run and nothing that it learns.
"""

import copy
import math
import multiprocessing
import statistics
import threading
import time
from contextlib import closing
from dataclasses import replace

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rl_zoo.algorithms.registry import env_spec_for, registered_class_name
from rl_zoo.compute.torch_threads import usable_threads
from rl_zoo.config.spec import RunSpec, VecBackend
from rl_zoo.console import Printer
from rl_zoo.cpu_count import usable_cores
from rl_zoo.envs.atari_protocol import atari_protocol
from rl_zoo.envs.backends.reporting import backends_of
from rl_zoo.envs.backends.workers import CAN_FORK
from rl_zoo.envs.batched.building import is_batched
from rl_zoo.envs.factory import make_env
from rl_zoo.envs.known_code import is_known_code

# What workers add to a step of all envs, as measured with LunarLander: the messages, and waiting for the slowest share.
_SECONDS_TO_HAND_OVER = 60e-6
_SECONDS_FOR_EACH_WORKER = 10e-6
_SLOWEST_SHARE_TO_MEAN = 1.2
# Workers take cores that other work may want, so they have to save this share of the envs' time.
_LEAST_SHARE_SAVED = 0.2
# They also have to repay starting them, many times over. A run of fewer steps is not even measured.
_LEAST_SECONDS_SAVED = 0.5
_LEAST_TIMESTEPS = 10_000
_TIMED_STEPS = 30


def choose_backend(spec: RunSpec) -> VecBackend:
    """Return the backend that `auto` stands for in a run that has not begun."""
    if is_batched(spec.training_env):
        return "native"
    if not _has_use_for_workers(spec) or runs_users_code(spec) or not _can_fork_unnoticed():
        return "dummy"
    return "workers" if _workers_pay_off(spec, _measure_step(spec)) else "dummy"


def runs_users_code(spec: RunSpec) -> bool:
    """Whether the run has code that we do not know, and that could notice where its envs are."""
    has_users_algorithm = registered_class_name(spec.algo) is not None
    return bool(spec.hp.callback) or has_users_algorithm or not is_known_code(spec.training_env)


def hint_at_workers(spec: RunSpec, env: VecEnv, show: Printer) -> None:
    """Time the first steps that the run takes in `env`, and `show` one line if workers would have been faster.

    This is for a run that `auto` has kept in one process. A user's env is not made or stepped just to be timed.
    """
    if not _has_use_for_workers(spec) or (_can_fork_unnoticed() and not runs_users_code(spec)):
        return
    backend = backends_of(env)[0]
    step_wait = backend.step_wait
    durations: list[float] = []

    def timed_step_wait() -> VecEnvStepReturn:
        started_at = time.perf_counter()
        result = step_wait()
        durations.append(time.perf_counter() - started_at)
        if len(durations) == _TIMED_STEPS:
            del backend.step_wait  # This uncovers the method of the class again.
            seconds = statistics.median(durations) / backend.num_envs
            if _workers_pay_off(spec, seconds):
                speedup = spec.hp.n_envs * seconds / _seconds_with_workers(spec, seconds)
                show(f"Hint: --vec-env workers would step these envs about {speedup:.1f}x as fast, in other processes")
        return result

    backend.step_wait = timed_step_wait  # type: ignore[method-assign]


def _has_use_for_workers(spec: RunSpec) -> bool:
    """ARS has processes of its own, and the native Atari backend has threads. A batched env has no single envs."""
    if is_batched(spec.training_env):
        return False
    if spec.algo == "ars" or spec.hp.n_timesteps < _LEAST_TIMESTEPS or _count_processes(spec) < 2:
        return False
    protocol = atari_protocol(spec.training_env)
    return protocol is None or not protocol.is_native


def _can_fork_unnoticed() -> bool:
    """A daemon may not have children, and a script that trains in a thread may hold any lock in its others."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return CAN_FORK and is_main_thread and not multiprocessing.current_process().daemon


def _count_processes(spec: RunSpec) -> int:
    """The number of processes that could step envs at the same time, this one included."""
    n_cores = usable_cores()
    if spec.num_threads > 0:
        n_cores = min(n_cores, spec.num_threads)
    elif usable_threads() == 1:  # With OMP_NUM_THREADS=1, the user is likely to run one such process on each core.
        n_cores = 1
    if spec.loop == "sebulba":  # Its learner works meanwhile.
        n_cores -= 1
    return min(n_cores, spec.hp.n_envs)


def _workers_pay_off(spec: RunSpec, seconds_per_step: float) -> bool:
    seconds_without = spec.hp.n_envs * seconds_per_step
    seconds_saved = seconds_without - _seconds_with_workers(spec, seconds_per_step)
    seconds_saved_in_all = seconds_saved * spec.hp.n_timesteps / spec.hp.n_envs
    return seconds_saved >= _LEAST_SHARE_SAVED * seconds_without and seconds_saved_in_all >= _LEAST_SECONDS_SAVED


def _seconds_with_workers(spec: RunSpec, seconds_per_step: float) -> float:
    """How long a step of all envs would take, if that of one env takes `seconds_per_step`."""
    n_processes = _count_processes(spec)
    largest_share = math.ceil(spec.hp.n_envs / n_processes)
    messages = _SECONDS_TO_HAND_OVER + (n_processes - 1) * _SECONDS_FOR_EACH_WORKER
    return largest_share * seconds_per_step * _SLOWEST_SHARE_TO_MEAN + messages


def _measure_step(spec: RunSpec) -> float:
    """Return the seconds that a step takes, in an env that is made for this alone."""
    one_env = replace(env_spec_for(spec.algo, spec.training_env), n_envs=1, groups=1, backend="dummy")
    with closing(make_env(one_env, seed=0)) as env:
        (seconds,) = env.unwrapped.env_method("call_with_env", _median_step_seconds)
    return seconds


def _median_step_seconds(env: gym.Env) -> float:
    """The median ignores steps during which another process had the core. An env that fails counts as instant."""
    action_space = copy.deepcopy(env.action_space)
    action_space.seed(0)
    durations = []
    try:
        env.reset(seed=0)
        for action in [action_space.sample() for _ in range(_TIMED_STEPS)]:
            started_at = time.perf_counter()
            _, _, terminated, truncated, _ = env.step(action)
            durations.append(time.perf_counter() - started_at)
            if terminated or truncated:
                env.reset()
    except Exception:  # The run will meet the error again, and explain it.
        return 0.0
    return statistics.median(durations)
