"""The tests of real processes are worth only as much as a forked process behaves like a new one."""

import os
import signal
import sys
from pathlib import Path

import pytest
from processes import Process, group_members, wait_for

DESCRIBE_YOURSELF = """
import os, sys
print(__name__, sys.argv, sys.orig_argv, sys.path, os.getcwd(), os.environ["COLOUR"], repr(sys.stdin.read()))
print(sorted(name for name in sys.modules if name.startswith(("rl_zoo", "toys"))), file=sys.stderr)
"""
# A child that outlives the process would be left behind, if nothing killed the whole group.
SLEEP_WITH_A_CHILD = """
import os, pathlib, time
if os.fork() == 0:
    pathlib.Path("ready").touch()
time.sleep(600)
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or needs the preloaded libraries")


@pytest.mark.parametrize(
    "start", [["-c", DESCRIBE_YOURSELF], ["-m", "program"], ["program.py"]], ids=["c", "m", "file"]
)
def test_a_forked_process_starts_as_a_new_one_does(start, python):
    Path("folder").mkdir()
    Path("folder/program.py").write_text(DESCRIBE_YOURSELF)
    options = {"cwd": "folder", "env": os.environ | {"COLOUR": "green"}}
    forked = python(*start, "two words", forked=True, **options)
    fresh = python(*start, "two words", input="", **options)
    assert (forked.stdout, forked.stderr) == (fresh.stdout, fresh.stderr)


@pytest.mark.parametrize(
    ("program", "status"),
    [("raise SystemExit(3)", 3), ("1 / 0", 1), ("import os; os.kill(os.getpid(), 15)", -signal.SIGTERM)],
)
def test_the_exit_status_is_the_real_one(program, status):
    with Process(["-c", program]) as process:
        assert process.wait() == status


def test_exit_handlers_run(python):
    assert python("-c", "import atexit; atexit.register(print, 'bye')", forked=True).stdout == "bye\n"


@pytest.mark.parametrize("draw", ["random.random()", "numpy.random.rand()", "torch.rand(4).tolist()"])
def test_two_processes_draw_different_numbers(draw, python):
    program = f"import numpy, random, torch; print({draw})"
    assert python("-c", program, forked=True).stdout != python("-c", program, forked=True).stdout


@linux_only
def test_the_server_has_no_thread_that_a_fork_would_lose(python):
    program = """
import os, pathlib, re
server = re.search(r"PPid:\\s+(\\d+)", pathlib.Path(f"/proc/{os.getppid()}/status").read_text())[1]
print(len(os.listdir(f"/proc/{server}/task")))
"""
    assert python("-c", program, forked=True).stdout == "1\n"


@linux_only
def test_no_process_outlives_its_with_block():
    with Process(["-c", SLEEP_WITH_A_CHILD]) as process:
        wait_for(Path("ready").exists, process)
        assert len(group_members(process.pid)) == 2
    assert group_members(process.pid) == []
