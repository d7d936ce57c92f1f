"""When torch's threads stop spinning. What that gains is measured by `scripts/benchmark.py --neighbours`."""

import os
import threading
from contextlib import contextmanager

import pytest
import torch
from processes import wait_for

from rl_zoo.compute import sharing_cores
from rl_zoo.compute.torch_threads import torch_threads

pytestmark = pytest.mark.skipif(not sharing_cores._gnu_openmp(), reason="needs Linux and GNU OpenMP")

CROWDED = 0.5
CALM = 0.01


def switches_for(waiting_shares, monkeypatch):
    """When spinning goes off and on, in seconds, if each of `waiting_shares` lasts for one."""
    clock = [0]
    switches = []

    def shares(finished):
        for share in waiting_shares:
            yield share
            clock[0] += 1

    @contextmanager
    def no_spinning():
        switches.append(("off", clock[0]))
        yield
        switches.append(("on", clock[0]))

    monkeypatch.setattr(sharing_cores, "_waiting_shares", shares)
    monkeypatch.setattr(sharing_cores, "_no_spinning", no_spinning)
    monkeypatch.setattr(sharing_cores.time, "monotonic", lambda: clock[0])
    sharing_cores._watch(threading.Event())
    return switches


def test_a_lone_run_keeps_spinning(monkeypatch):
    assert switches_for([CALM] * 5, monkeypatch) == []


def test_spinning_is_off_until_the_neighbour_has_been_gone_for_a_while(monkeypatch):
    shares = [CROWDED, CROWDED, CALM, CROWDED, CALM, CALM, CALM, CALM]
    assert switches_for(shares, monkeypatch) == [("off", 1), ("on", 6)]


def test_a_short_command_is_no_neighbour(monkeypatch):
    assert switches_for([CALM, CROWDED, CALM, CROWDED, CALM], monkeypatch) == []


def test_the_spare_team_outnumbers_the_cpus_until_it_is_released():
    before = set(sharing_cores._seconds_waited())

    def new_threads():
        return len(set(sharing_cores._seconds_waited()) - before)

    with sharing_cores._no_spinning():
        wait_for(lambda: new_threads() > len(os.sched_getaffinity(0)), seconds=20)
    wait_for(lambda: new_threads() == 0, seconds=20)


@pytest.mark.parametrize(("n_threads", "is_watched"), [(1, False), (2, True)])
def test_only_work_on_several_threads_is_watched(n_threads, is_watched):
    with torch_threads(n_threads):
        assert ("sharing cores" in [thread.name for thread in threading.enumerate()]) == is_watched
    assert "sharing cores" not in [thread.name for thread in threading.enumerate()]


def test_sleeping_threads_compute_the_same():
    matrix = torch.randn(300, 300)
    with torch_threads(2):
        expected = (matrix @ matrix).sum()
        with sharing_cores._no_spinning():
            assert torch.equal((matrix @ matrix).sum(), expected)
