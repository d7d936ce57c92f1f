"""Studies with real workers."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import optuna
import pytest
from processes import ending, running, wait_for

LINE = (
    "--algo a2c --env toys:Gate-v0 -n 80 --eval-episodes 1 --search-space space.yml --seed 1 --pruner none "
    "--no-optim-plots --verbose 0 --confirm-seeds 1"
)
FOLDER = Path("logs/a2c/studies/toys-Gate-v0")
PASSWORD = "s3cr3t-w0rd"


@pytest.fixture(autouse=True)
def space(isolated):
    Path("space.yml").write_text("env_kwargs.pay: {float: [0, 4]}")


@pytest.fixture
def postgres():
    """The URL of a server of this test's own."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not programs[-1]:
        pytest.skip("needs PostgreSQL")
    with tempfile.TemporaryDirectory() as home, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, binaries = probe.getsockname()[1], Path(programs[-1]).parent
        probe.close()
        Path(home, "password").write_text(PASSWORD)
        options = {"cwd": home, "check": True, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            options["user"] = pwd.getpwnam("nobody").pw_uid
            os.chown(home, options["user"], -1)
        subprocess.run([binaries / "initdb", "data", "-U", "me", "--pwfile=password", "-A", "md5", "-N"], **options)
        control = [binaries / "pg_ctl", "-D", "data", "-l", "log"]
        subprocess.run([*control, "-o", f"-h 127.0.0.1 -p {port} -k {home} -F", "start"], **options)
        yield f"postgresql+psycopg://me:{PASSWORD}@127.0.0.1:{port}/postgres"
        subprocess.run([*control, "-m", "immediate", "stop"], **options)


def at_the_gate():
    return [int(path.suffix[1:]) for path in Path().glob("waiting.*")]


def check_retried(storage, complete):
    trials = optuna.load_study(study_name=None, storage=storage).trials
    done = [trial for trial in trials if trial.state.name == "COMPLETE"]
    (retry,) = (trial for trial in done if "retry_of" in trial.user_attrs)
    dead = trials[retry.user_attrs["retry_of"]]
    assert (dead.state.name, dead.params) == ("FAIL", retry.params)
    assert len({trial.params["env_kwargs.pay"] for trial in done}) == len(done) == complete
    assert sum(trial.user_attrs.get("is_entry", False) for trial in done) == 1
    return dead.user_attrs["error"]


def test_three_workers_on_postgresql_and_one_is_killed(postgres):
    with ExitStack() as stack:
        # A log folder each, as on three machines.
        lines = [f"{LINE} --storage {postgres} --max-total-trials 8 -f logs/{index}" for index in range(3)]
        first, *others = (stack.enter_context(running("tune", line)) for line in lines)
        wait_for(lambda: len(at_the_gate()) == 3, first)
        first.kill()
        first.wait()
        Path("open").touch()
        assert not any(ending(process, 0) for process in others)
    assert check_retried(postgres, complete=8) == "its process died"
    files = [path for path in Path("logs").rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)
    assert "me:***@127.0.0.1" in next(Path("logs").rglob("command.txt")).read_text()


def test_a_killed_job_is_replaced_and_a_signal_stops_the_study_for_now():
    with running("tune", f"{LINE} --n-jobs 2 --n-trials 5") as process:
        wait_for(lambda: len(at_the_gate()) == 2, process)
        os.kill(at_the_gate()[0], signal.SIGKILL)
        Path("open").touch()
        assert ending(process, 0) == ""
    assert check_retried(f"sqlite:///{FOLDER}/study.db", complete=5) == "its process was killed by SIGKILL"
    assert len(at_the_gate()) <= 3

    with running("tune", f"{LINE} --n-jobs 2") as process:
        wait_for((FOLDER / "trials/7").exists, process)
        os.killpg(process.pid, signal.SIGINT)
        assert "The same command continues the study" in ending(process, 130)
    assert ",running," not in (FOLDER / "trials.csv").read_text()
