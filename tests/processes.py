"""Help for tests of real processes."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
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


def rank_environments():
    """Return the environment variables of rank 0 and of rank 1, which meet at a free port on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": loopback}
    return [os.environ | shared | {"RANK": rank} for rank in ("0", "1")]


@contextmanager
def two_ranks(line, name="train", prelude=""):
    """Start a command twice, as torchrun would, but with no launcher that stops one rank when the other dies."""
    with ExitStack() as stack:
        yield [stack.enter_context(running(name, line, prelude, env=variables)) for variables in rank_environments()]
