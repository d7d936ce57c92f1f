"""Help for tests of real processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def running(name, line, prelude="", **options):
    """A command, in a process group of its own, of which nothing may be left afterwards."""
    program = f"{prelude}\nfrom rl_zoo.{name} import {name}; {name}()"
    command = [sys.executable, "-c", program, *line.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True, **options) as process:
        try:
            yield process
            wait_for(lambda: not members(process.pid), seconds=20)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def members(group):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, own_group = path.read_text().rpartition(")")[2].split()[:3]
            found += [path.parent.name] * (int(own_group) == group and state != "Z")
    return found


def wait_for(condition, process=None, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.stderr.read()
        time.sleep(0.001 if process else 0.05)


def ending(process, status):
    errors = process.communicate(timeout=180)[1]
    assert process.returncode == status and "Traceback" not in errors, errors
    return errors
