"""Counting the usable cores, on made-up cgroup files."""

import os

import pytest

from rl_zoo.cpu_count import usable_cores

VERSION_1_PERIOD = {"cpu,cpuacct/job/cpu.cfs_period_us": "100000"}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


@pytest.mark.parametrize(
    ("membership", "cgroup_files", "cores"),
    [
        pytest.param("0::/", {"cpu.max": "max 100000"}, 16, id="no quota"),
        pytest.param("0::/", {"cpu.max": "250000 100000"}, 2, id="a fraction is rounded down"),
        pytest.param("0::/", {"cpu.max": "50000 100000"}, 1, id="never below one"),
        pytest.param("0::/", {"cpu.max": "6400000 100000"}, 16, id="a quota above the affinity"),
        pytest.param(
            "0::/pod/job",
            {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "800000 100000"},
            3,
            id="a parent's lower quota",
        ),
        pytest.param(
            "5:memory:/job\n4:cpu,cpuacct:/job",
            VERSION_1_PERIOD | {"cpu,cpuacct/job/cpu.cfs_quota_us": "400000"},
            4,
            id="version 1",
        ),
        pytest.param(
            "4:cpu,cpuacct:/job",
            VERSION_1_PERIOD | {"cpu,cpuacct/job/cpu.cfs_quota_us": "-1"},
            16,
            id="version 1 without a quota",
        ),
        pytest.param("nonsense", {}, 16, id="an unreadable membership"),
    ],
)
def test_a_cgroup_quota_limits_an_affinity_of_16_cores(membership, cgroup_files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    write(tmp_path / "proc/self/cgroup", membership)
    for name, text in cgroup_files.items():
        write(tmp_path / "sys/fs/cgroup" / name, text)
    assert usable_cores(tmp_path) == cores
