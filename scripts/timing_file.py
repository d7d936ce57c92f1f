"""How a trainer tells `benchmark.py` what it measured: in a file in the working directory."""

import json
import resource
import sys
from pathlib import Path

NAME = "timing.json"


def write_timing(steps_per_second: float) -> None:
    """Write the speed, and the peak of this process's resident memory."""
    units_per_megabyte = 1024**2 if sys.platform == "darwin" else 1024
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_megabyte
    timing = {"steps_per_second": steps_per_second, "peak_megabytes": peak_megabytes}
    Path(NAME).write_text(json.dumps(timing), encoding="utf-8")
