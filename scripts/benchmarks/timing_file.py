"""How a trainer tells `benchmark.py` what it measured: in a file in the working directory."""

import json
import os
import resource
import sys
from pathlib import Path

NAME = "timing.json"


def write_timing(steps_per_second: float) -> None:
    """Write the speed, and the peak of this process's resident memory with what its workers add to it."""
    units_per_megabyte = 1024**2 if sys.platform == "darwin" else 1024
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_megabyte
    peak_megabytes += _kilobytes_added_by_workers() / 1024
    timing = {"steps_per_second": steps_per_second, "peak_megabytes": peak_megabytes}
    Path(NAME).write_text(json.dumps(timing), encoding="utf-8")


def _kilobytes_added_by_workers() -> int:
    """The proportional set size of this process and its descendants together, less what is resident in this one.

    A proportional set size divides each page among the processes that share it, so the sum counts it once. Pages of
    files are left out. They are those of this process's libraries, which unrelated processes may share as well.
    """
    workers = _descendants(os.getpid())
    if not workers:
        return 0
    this_process = _memory_sizes(os.getpid())
    all_processes = [this_process, *map(_memory_sizes, workers)]
    total = sum(sizes["Pss_Anon"] + sizes["Pss_Shmem"] for sizes in all_processes)
    return total - this_process["Anonymous"]


def _descendants(pid: int) -> list[int]:
    """Only Linux lists them."""
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text(encoding="utf-8").split()):
            found += [child, *_descendants(child)]
    return found


def _memory_sizes(pid: int) -> dict[str, int]:
    """The sizes in kilobytes, from lines such as "Pss_Anon:  112 kB"."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text(encoding="utf-8").splitlines()
    return {line.partition(":")[0]: int(line.split()[1]) for line in lines if line.endswith(" kB")}
