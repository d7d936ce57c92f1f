"""A server that starts Python processes in which torch is imported already.

A new interpreter needs about five seconds to import torch and to unload it again, and most commands in the tests then
work for less than one. So each pytest worker keeps one process that has imported the libraries, and forks it:

    pytest --socket--> server --fork--> monitor --fork--> the test's process

The test's process gets its own session, arguments, working directory, environment variables and output, imports
`rl_zoo` for itself, and ends as any interpreter does. Only its parent can learn its exit status, so a monitor waits for
it and tells pytest. The server and the monitors end when their sockets to pytest close, even if pytest was killed.

A forked process cannot show what a command imports, nor obey a variable that a library reads as it is imported.
"""

import atexit
import gc
import importlib
import multiprocessing
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import types
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

# None of these may start a thread as it is imported, since a fork copies only the thread that calls it.
# torch imports `_dynamo`, which takes as long as torch itself, when the first optimiser is made.
PRELOADED = ["torch", "torch._dynamo", "stable_baselines3", "sb3_contrib", "ale_py", "numba", "optuna"]


class Request(NamedTuple):
    """What to run, and where."""

    arguments: list[str]
    """What would follow `python`: `-c CODE`, `-m MODULE` or a script's path, and then the program's own arguments."""
    cwd: str
    env: dict[str, str]


def fork(request: Request, stdout: int, stderr: int) -> Connection:
    """Start a process that writes to these file descriptors.

    The connection delivers the process's id, and later its exit status. Closing it kills the process's whole group.
    """
    connection, monitors_end = multiprocessing.Pipe()
    with monitors_end:
        socket.send_fds(_server(), [b"!"], [monitors_end.fileno(), stdout, stderr])
    connection.send(tuple(request))
    return connection


@cache
def _server() -> socket.socket:
    """Start the server at the first call, and return the socket to it."""
    our_end, servers_end = socket.socketpair()
    with servers_end:
        server = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=servers_end,
            stdout=subprocess.DEVNULL,
            cwd="/",
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": ""},
            start_new_session=True,
        )

    @atexit.register
    def stop_server() -> None:
        our_end.close()
        server.wait()

    return our_end


# What follows runs in the server, and in the processes that are forked from it.


def _preload() -> None:
    # macOS's system libraries may crash after a fork, so there each process imports torch for itself.
    if sys.platform == "linux":
        for name in PRELOADED:
            importlib.import_module(name)
    # Otherwise each process would spend a second, as it exits, on collecting the libraries' objects.
    gc.freeze()


def _serve() -> tuple[Connection, int, int]:
    """Fork a monitor for each request. Only the monitors return, with their connection, stdout and stderr."""
    requests = socket.socket(fileno=sys.stdin.fileno())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Monitors that have ended leave no zombies.
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 1, maxfds=3)
        if not message:
            os._exit(0)
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _redirect(requests.detach(), to=os.open(os.devnull, os.O_RDONLY))
            connection, stdout, stderr = descriptors
            return Connection(connection), stdout, stderr
        for descriptor in descriptors:
            os.close(descriptor)


def _fork_and_monitor(connection: Connection, stdout: int, stderr: int) -> None:
    """Fork the test's process, which is the only one to return."""
    pid = os.fork()
    if pid == 0:
        os.setsid()
        connection.send(os.getpid())  # Only now can a signal be sent to its group.
        connection.close()
        _redirect(sys.stdout.fileno(), to=stdout)
        _redirect(sys.stderr.fileno(), to=stderr)
        return

    def report_exit_status() -> None:
        _, wait_status = os.waitpid(pid, 0)
        with suppress(OSError):
            connection.send(os.waitstatus_to_exitcode(wait_status))

    os.close(stdout)
    os.close(stderr)
    reporter = threading.Thread(target=report_exit_status)
    reporter.start()
    connection.poll(timeout=None)  # pytest sends nothing more, so this waits until it closes the connection.
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    reporter.join()
    os._exit(0)


def _redirect(descriptor: int, to: int) -> None:
    os.dup2(to, descriptor)
    os.close(to)


def _imitate_start_up(request: Request) -> None:
    """Give this process the state that a new interpreter would take from its command line and its environment."""
    os.chdir(request.cwd)
    os.environ.clear()
    os.environ.update(request.env)
    sys.orig_argv = [sys.executable, *request.arguments]
    sys.path[:0] = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    sys.stdout.reconfigure(line_buffering=sys.stdout.isatty())
    sys.modules["__main__"] = types.ModuleType("__main__")
    # Every process would otherwise draw the same unseeded numbers. Python's `random` sees to this by itself.
    if "torch" in sys.modules:
        sys.modules["torch"].seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


def _run(arguments: list[str]) -> None:
    """Do what `python` does with these arguments."""
    match arguments:
        case ["-c", code, *rest]:
            sys.argv = ["-c", *rest]
            sys.path.insert(0, "")
            exec(code, vars(sys.modules["__main__"]))  # noqa: S102
        case ["-m", module, *rest]:
            sys.argv = ["-m", *rest]
            sys.path.insert(0, str(Path.cwd()))
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            sys.argv = arguments
            sys.path.insert(0, str(Path(script).resolve().parent))
            runpy.run_path(script, run_name="__main__")
        case _:
            sys.exit(f"a forked process cannot take the interpreter's own options: {arguments}")


def _main() -> None:
    _preload()
    connection, stdout, stderr = _serve()
    request = Request(*connection.recv())
    _fork_and_monitor(connection, stdout, stderr)
    _imitate_start_up(request)
    _run(request.arguments)


if __name__ == "__main__":
    _main()
