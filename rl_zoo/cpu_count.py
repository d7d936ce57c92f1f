"""Counts the CPU cores that this process may use. In a container, `os.cpu_count` would count the whole host."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """Return the smaller of the process's CPU affinity and its cgroup quota, and at least 1.

    `root` is the folder that holds `proc` and `sys`, so that tests can supply their own.
    """
    cores = _cores_in_affinity()
    for quota in _cgroup_quotas(root):
        cores = min(cores, math.floor(quota))
    return max(cores, 1)


def _cores_in_affinity() -> int:
    if hasattr(os, "sched_getaffinity"):  # macOS has none.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _cgroup_quotas(root: Path) -> Iterator[float]:
    """Yield the CPU quota, in cores, of each of this process's cgroups and their parents that has one."""
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            # A line reads "4:cpu,cpuacct:/job" in version 1 of cgroups, and "0::/job" in version 2.
            _, controllers, name = line.split(":", 2)
            is_version_1 = bool(controllers)
            if is_version_1 and "cpu" not in controllers.split(","):
                continue
            cgroup = Path(name.lstrip("/"))
            for level in (cgroup, *cgroup.parents):
                quota = _read_quota(root / "sys/fs/cgroup" / controllers / level, is_version_1)
                if quota is not None:
                    yield quota


def _read_quota(folder: Path, is_version_1: bool) -> float | None:
    """Return the cores that the cgroup in `folder` may use, or None if it has no limit or cannot be read."""
    try:
        if is_version_1:
            quota = (folder / "cpu.cfs_quota_us").read_text(encoding="utf-8")
            period = (folder / "cpu.cfs_period_us").read_text(encoding="utf-8")
        else:
            quota, period = (folder / "cpu.max").read_text(encoding="utf-8").split()
        cores = int(quota) / int(period)
    except (OSError, ValueError):  # Version 2 writes no limit as "max".
        return None
    return cores if cores > 0 else None  # Version 1 writes no limit as -1.
