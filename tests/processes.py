"""Help for tests of real processes: starting them, waiting for them, and checking that none is left behind."""

import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import fork_server

# Generous, since a test waits this long only when it is about to fail.
TIMEOUT_SECONDS = 180


class Process:
    """Python in a session of its own, forked by `fork_server`, with the names of `subprocess.Popen`.

    `arguments` is what would follow `python` on a command line. The output goes to `terminal`, a file descriptor, if
    there is one. Leaving the `with` block kills the process and whatever it has started.
    """

    def __init__(
        self,
        arguments: Sequence[object],
        cwd: Path | str = ".",
        env: Mapping[str, str] | None = None,
        terminal: int | None = None,
    ) -> None:
        if env is None:
            env = os.environ
        request = fork_server.Request([str(word) for word in arguments], str(Path(cwd).resolve()), dict(env))
        # Unlike a pipe, a file never fills up while a test is waiting for something else.
        self._stdout = tempfile.TemporaryFile("ab+")  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile("ab+")  # noqa: SIM115
        if terminal is None:
            self._monitor = fork_server.fork(request, self._stdout.fileno(), self._stderr.fileno())
        else:
            self._monitor = fork_server.fork(request, terminal, terminal)
        self.pid: int = self._monitor.recv()
        self.returncode: int | None = None

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *exception: object) -> None:
        self._monitor.close()
        wait_for(lambda: not group_members(self.pid))
        self._stdout.close()
        self._stderr.close()

    @property
    def output(self) -> str:
        """What the process and its children have written to stdout so far."""
        return _read(self._stdout)

    @property
    def errors(self) -> str:
        """What the process and its children have written to stderr so far."""
        return _read(self._stderr)

    def poll(self, timeout: float = 0) -> int | None:
        """Return the exit status, or None while the process runs. Death by signal N gives -N."""
        if self.returncode is None and self._monitor.poll(timeout):
            self.returncode = self._monitor.recv()
        return self.returncode

    def wait(self, timeout: float = TIMEOUT_SECONDS) -> int:
        status = self.poll(timeout)
        assert status is not None, f"the process still runs after {timeout} s:\n{self.errors}"
        return status

    def communicate(self, timeout: float = TIMEOUT_SECONDS) -> tuple[str, str]:
        """Wait for the process and for all that it has started, and return their stdout and stderr."""
        self.wait(timeout)
        wait_for(lambda: not group_members(self.pid), seconds=timeout)
        return self.output, self.errors

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def _read(file: IO[bytes]) -> str:
    """Read a whole file without moving its position, which its writers share."""
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size, 0).decode(errors="replace")


@contextmanager
def running(name: str, line: str, prelude: str = "", **options) -> Iterator[Process]:
    """Start the command `name`, such as "train", and check afterwards that none of its processes is left.

    `line` is split at spaces. `prelude` is Python code that the process runs first. `options` go to `Process`.
    """
    program = f"{prelude}\nfrom rl_zoo.{name} import {name}; {name}()"
    with Process(["-c", program, *line.split()], **options) as process:
        yield process
        wait_for(lambda: not group_members(process.pid), seconds=20)


def ending(process: Process, status: int) -> str:
    """Wait for a process to end with `status` and without a traceback, and return its stderr."""
    _, errors = process.communicate()
    assert process.returncode == status, errors
    assert "Traceback" not in errors, errors
    return errors


def wait_for(condition: Callable[[], object], process: Process | None = None, seconds: float = TIMEOUT_SECONDS) -> None:
    """Wait until `condition()` is true. Fail after `seconds`, or as soon as `process` has ended."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited for {seconds} s in vain"
        if process is None:
            time.sleep(0.02)
        else:
            assert process.poll() is None, process.errors
            time.sleep(0.001)  # Short enough to catch the process while it writes a file.


def group_members(group_id: int) -> list[int]:
    """Return the ids of the live processes in a process group. Only Linux can tell; elsewhere there are none."""
    if sys.platform != "linux":
        return []
    members = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # The process has just ended.
            # The file reads "PID (NAME) STATE PARENT GROUP ...", and NAME may hold spaces and brackets.
            after_name = (path / "stat").read_text().rpartition(")")[2]
            state, _, group = after_name.split()[:3]
            if int(group) == group_id and state != "Z":
                members.append(int(path.name))
    return members


def free_port() -> int:
    """Return a port on loopback on which nothing listens."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def loopback_interface() -> str:
    """Return "lo" on Linux, and "lo0" on macOS."""
    return next(name for _, name in socket.if_nameindex() if name.startswith("lo"))


def rank_environments() -> list[dict[str, str]]:
    """Return the environment variables of rank 0 and of rank 1, which meet at a free port on loopback."""
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": loopback_interface(),
    }
    return [os.environ | shared | {"RANK": rank} for rank in ("0", "1")]


@contextmanager
def two_ranks(line: str, name: str = "train", prelude: str = "") -> Iterator[list[Process]]:
    """Start a command twice, as torchrun would, but with no launcher that stops one rank when the other dies."""
    with ExitStack() as stack:
        yield [stack.enter_context(running(name, line, prelude, env=variables)) for variables in rank_environments()]
