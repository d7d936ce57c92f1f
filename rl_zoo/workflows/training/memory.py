"""Estimates a run's memory before it is taken, and names the setting that asks for too much.

The estimates err low, and are held against all of the machine's memory, so that a run that could fit is not refused.
"""

import math
import os
import resource
import sys
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from rl_zoo.algorithms.choosing import choose_core
from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.algorithms.replay_frames import can_share_frames
from rl_zoo.config.spec import EnvSpec, RunSpec
from rl_zoo.config.values import thaw
from rl_zoo.console import warn
from rl_zoo.envs.batched.building import is_batched
from rl_zoo.envs.factory import make_env
from rl_zoo.envs.isolation import in_isolation
from rl_zoo.errors import InputError

# Fewer envs than this are simply made. For more, a sample is measured first.
_MANY_ENVS = 256
_SAMPLE_SIZE = 16
_QUICK_ENV_SECONDS = 0.1
# Making this many takes so long that the user is told what is going on.
_ENVS_WORTH_A_WARNING = 10_000
_BYTES_PER_WORKER = 10_000_000  # What a forked Python process does not share with the others.
_FLOAT32_BYTES = 4
_REFERENCE_BYTES = 8
_SB3_REPLAY_BUFFERS = (None, ReplayBuffer, DictReplayBuffer, NStepReplayBuffer, HerReplayBuffer)


class _Need(NamedTuple):
    n_bytes: int
    what: str
    setting: str  # What to lower, with its present value.


class _EnvSample(NamedTuple):
    bytes_per_env: int
    observation_space: spaces.Space
    action_space: spaces.Space


def check_memory_before_envs(spec: RunSpec) -> None:
    """Refuse a run with so many envs that they and its buffers cannot fit, without waiting for them to be made."""
    n_envs = spec.hp.n_envs
    if n_envs < _MANY_ENVS or is_batched(spec.training_env):  # That is made in one call, which fails at once.
        return
    needs: list[_Need] = []
    bytes_per_env = 0
    if spec.vec_env == "subproc" or spec.algo == "ars":  # ARS takes `n_envs` as its number of worker processes.
        bytes_per_env += _BYTES_PER_WORKER
    sample = in_isolation(partial(_measure_envs, spec.training_env))
    if sample:
        bytes_per_env += sample.bytes_per_env
        needs += _buffer_needs(spec, sample.observation_space, sample.action_space)
    needs.append(_Need(n_envs * bytes_per_env, "the envs", f"n_envs ({n_envs:,})"))
    _refuse_excess(needs)
    if n_envs >= _ENVS_WORTH_A_WARNING:
        total = sum(need.n_bytes for need in needs)
        memory = f"needs at least {_gigabytes(total)}" if sample else "may run out of memory"
        warn(f"n_envs is {n_envs:,}: making so many envs is slow, and the run {memory}")


def check_memory_for_buffers(spec: RunSpec, observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse a run whose rollout or replay buffer cannot fit, and warn of one that fits only while part empty."""
    _refuse_excess(list(_buffer_needs(spec, observation_space, action_space)))
    capacity = _replay_capacity(spec)
    full_size = capacity * replay_transition_bytes(spec, observation_space, action_space)
    limit = memory_limit()
    if full_size <= limit:
        return
    excess = f"a full replay buffer would take {_gigabytes(full_size)}, and this run can have {_gigabytes(limit)}"
    if not _can_reserve(capacity * _bytes_of_largest_array(spec, observation_space)):
        raise InputError(f"{excess}; lower buffer_size ({capacity:,})")
    warn(f"{excess}; buffer_size ({capacity:,}) fits only because {spec.hp.n_timesteps:,} steps do not fill it")


def replay_transition_bytes(spec: RunSpec, observation_space: spaces.Space, action_space: spaces.Space) -> int:
    """The memory that one transition takes in the run's replay buffer."""
    # The three are the reward, whether the episode ended, and whether a time limit ended it.
    n_bytes = _bytes_of(action_space, _FLOAT32_BYTES) + 3 * _FLOAT32_BYTES
    for space in _parts_of(observation_space):
        n_bytes += _observations_per_transition(spec) * _bytes_in_array(spec, space)
        if _shares_frames(spec, space):
            n_bytes += _bytes_of_new_frames(spec, space)
    return n_bytes


def memory_limit(root: Path = Path("/")) -> int:
    """Return the bytes that this process could take at most: the machine's memory or its cgroup's limit, and swap.

    `root` is the folder that holds `proc` and `sys`, so that tests can supply their own.
    """
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_cgroup_limits(root)]) + _swap(root)


def _refuse_excess(needs: list[_Need]) -> None:
    total = sum(need.n_bytes for need in needs)
    limit = memory_limit()
    if total > limit:
        largest = max(needs)
        raise InputError(
            f"{largest.what} would take at least {_gigabytes(largest.n_bytes)} of memory, and the whole run more than "
            f"the {_gigabytes(limit)} that it can have here; lower {largest.setting}"
        )


def _buffer_needs(spec: RunSpec, observation_space: spaces.Space, action_space: spaces.Space) -> Iterator[_Need]:
    """A user's own buffer class may compress its data or keep it on disk, so nothing is said of one."""
    hp = spec.hp
    arguments = hp.arguments
    algorithm = algorithm_class(spec.algo)
    action_bytes = _bytes_of(action_space, _FLOAT32_BYTES)

    if issubclass(algorithm, OnPolicyAlgorithm) and not arguments.get("rollout_buffer_class"):
        n_steps = arguments.get("n_steps") or 0
        # The six are the reward, the episode start, the value, the log-probability, the advantage and the return.
        step_bytes = _bytes_of(observation_space, _FLOAT32_BYTES) + action_bytes + 6 * _FLOAT32_BYTES
        setting = f"n_envs ({hp.n_envs:,}) or n_steps ({n_steps:,})"
        yield _Need(hp.n_envs * n_steps * step_bytes, "a rollout", setting)

    capacity = _replay_capacity(spec)
    if capacity:
        # An array of zeros takes memory only as it is written to.
        n_bytes = min(capacity, hp.n_timesteps) * replay_transition_bytes(spec, observation_space, action_space)
        if thaw(arguments.get("replay_buffer_class")) is HerReplayBuffer:
            n_bytes += capacity * sys.getsizeof({})  # It makes an info for every place at once.
        n_unfilled = max(capacity - hp.n_timesteps, 0)
        for space in _parts_of(observation_space):
            if _shares_frames(spec, space):  # Its references are all written at once.
                n_bytes += n_unfilled * _observations_per_transition(spec) * _bytes_in_array(spec, space)
        yield _Need(n_bytes, "the replay buffer", f"buffer_size ({capacity:,})")


def _replay_capacity(spec: RunSpec) -> int:
    """The transitions that the run's replay buffer holds. It is 0 if there is none, or if it is a user's own."""
    arguments = spec.hp.arguments
    if not issubclass(algorithm_class(spec.algo), OffPolicyAlgorithm):
        return 0
    if thaw(arguments.get("replay_buffer_class")) not in _SB3_REPLAY_BUFFERS:
        return 0
    return arguments.get("buffer_size") or 0


def _can_reserve(n_bytes: int) -> bool:
    """Whether the system grants an array of this size. Nothing is written to it, so it takes no memory."""
    try:
        np.empty(n_bytes, np.uint8)
    except (MemoryError, ValueError):  # The second is for a size beyond 64 bits.
        return False
    return True


def _observations_per_transition(spec: RunSpec) -> int:
    return 1 if spec.hp.arguments.get("optimize_memory_usage") else 2


def _parts_of(space: spaces.Space) -> list[spaces.Space]:
    """A buffer has an array for each key of a Dict."""
    return list(space.values()) if isinstance(space, spaces.Dict) else [space]


def _bytes_of_largest_array(spec: RunSpec, observation_space: spaces.Space) -> int:
    return max((_bytes_in_array(spec, space) for space in _parts_of(observation_space)), default=0)


def _shares_frames(spec: RunSpec, space: spaces.Space) -> bool:
    buffer_class = thaw(spec.hp.arguments.get("replay_buffer_class"))
    return can_share_frames(buffer_class, space) and choose_core(spec).core == "fast"


def _bytes_in_array(spec: RunSpec, space: spaces.Space) -> int:
    """What one value of `space` takes in a replay buffer's array. Shared frames lie outside it."""
    if _shares_frames(spec, space):
        assert space.shape is not None
        return space.shape[0] * _REFERENCE_BYTES
    return _bytes_of(space)


def _bytes_of_new_frames(spec: RunSpec, space: spaces.Space) -> int:
    """What a step adds to the shared frames. Without `frame_stack`, a wrapper may still stack, so one is assumed."""
    assert space.shape is not None
    return _bytes_of(space) // (spec.hp.frame_stack or space.shape[0])


def _bytes_of(space: spaces.Space, max_item_bytes: int = 8) -> int:
    """The size of one value of `space`, in a buffer that gives a number at most `max_item_bytes`."""
    if isinstance(space, spaces.Dict):
        return sum(_bytes_of(subspace, max_item_bytes) for subspace in space.values())
    if space.shape is None or space.dtype is None:
        return 0
    return math.prod(space.shape) * min(space.dtype.itemsize, max_item_bytes)


def _measure_envs(env_spec: EnvSpec) -> _EnvSample:
    """Make a few envs and see what they take. They are never closed, so call this in isolation."""
    env_spec = replace(env_spec, backend="dummy", groups=1)
    first = make_env(replace(env_spec, n_envs=1), seed=0, n_threads=1)  # This one also pays for the imports.
    started_at = time.monotonic()
    bytes_per_env = _bytes_per_env(replace(env_spec, n_envs=1))
    if time.monotonic() - started_at < _QUICK_ENV_SECONDS:  # It may be so small that its vector env outweighs it.
        bytes_per_env = _bytes_per_env(replace(env_spec, n_envs=_SAMPLE_SIZE))
    return _EnvSample(bytes_per_env, first.observation_space, first.action_space)


def _bytes_per_env(env_spec: EnvSpec) -> int:
    """The process's growth shows a simulator's own memory, but misses small envs, which fit in what it has freed."""
    before = _peak_memory()
    tracemalloc.start()
    env = make_env(env_spec, seed=0, n_threads=1)
    growth = _peak_memory() - before - tracemalloc.get_tracemalloc_memory()
    python_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return max(growth, python_bytes) // env.num_envs


def _peak_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limit of each of this process's cgroups and their parents that has one."""
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            # A line reads "4:memory:/job" in version 1 of cgroups, and "0::/job" in version 2.
            _, controllers, name = line.split(":", 2)
            file_name = "memory.limit_in_bytes" if controllers else "memory.max"
            cgroup = Path(name.lstrip("/"))
            for level in (cgroup, *cgroup.parents):
                with suppress(OSError, ValueError):  # Other controllers lack the file, and no limit reads "max".
                    yield int((root / "sys/fs/cgroup" / controllers / level / file_name).read_text(encoding="utf-8"))


def _swap(root: Path) -> int:
    with suppress(OSError):
        for line in (root / "proc/meminfo").read_text(encoding="utf-8").splitlines():
            if line.startswith("SwapTotal:"):
                return int(line.split()[1]) * 1024
    return 0


def _gigabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:,.1f} GB"
