"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The smaller of its affinity and of any cgroup quota. In a container, `os.cpu_count` counts the whole host."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min([allowed, *map(math.floor, _quotas(root))]), 1)


def _quotas(root: Path) -> Iterator[float]:
    """In cores, for this process's cgroups and their parents, in either version of cgroups."""
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            group = Path(name.lstrip("/"))
            for level in (group, *group.parents):
                folder = root / "sys/fs/cgroup" / controllers / level
                with suppress(OSError, ValueError):  # No limit is written as "max" or as -1.
                    quota, period = " ".join((folder / file).read_text(encoding="utf-8") for file in files).split()
                    if int(quota) > 0:
                        yield int(quota) / int(period)
