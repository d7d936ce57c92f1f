"""Where helper threads may run."""

import os
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from rl_zoo.compute import placement
from rl_zoo.compute.kernels.thread_pool import ThreadPool

pytestmark = pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.mark.parametrize("is_crowded", [False, True])
def test_a_helper_avoids_its_callers_core_unless_cores_are_short(is_crowded, monkeypatch):
    cores = os.sched_getaffinity(0)
    monkeypatch.setattr(placement, "_libc", SimpleNamespace(sched_getcpu=lambda: min(cores)))
    monkeypatch.setattr(placement, "cores_are_crowded", lambda: is_crowded)
    cores_of_threads = {}
    with closing(ThreadPool(2)) as pool:
        pool.run(int)  # This starts the helper.
        pool.run(lambda thread: cores_of_threads.update({thread: os.sched_getaffinity(0)}))
    assert cores_of_threads == {0: cores, 1: cores if is_crowded else cores - {min(cores)}}
