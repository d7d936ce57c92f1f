"""Fixtures for all tests: isolation from the machine and from each other, and ways to run a command."""

import contextlib
import gc
import importlib
import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import pytest
import torch
import toys  # noqa: F401  Registers the toy envs.
from fake_hub import TOKEN, FakeHub
from hypothesis import HealthCheck, settings
from processes import Process

from rl_zoo.__main__ import main
from rl_zoo.cli.train_flags import parse_train
from rl_zoo.workflows.training.planning import plan_run

TESTS = Path(__file__).parent
ROOT = TESTS.parent

_DEFAULT_THREADS = torch.get_num_threads()
_PROCESS_TIMEOUT_SECONDS = 600

# Every run of the suite draws the same examples, and a busy machine fails none of them.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# No test may reach the real Hub, or read the developer's token. The Hub's client reads these variables as it is
# imported, which is too early for a fixture. Nothing listens on port 1.
_HF_HOME = tempfile.TemporaryDirectory()
os.environ["HF_HOME"] = _HF_HOME.name
os.environ["HF_ENDPOINT"] = "http://127.0.0.1:1"
os.environ["HF_HUB_DISABLE_XET"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
for _name in ("HF_TOKEN", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE"):
    os.environ.pop(_name, None)


def pytest_collection_finish():
    """Exempt all that is imported by now from garbage collection.

    Studies and experiments collect garbage after every run, and torch's own objects make that take longer than the
    tests' runs themselves.
    """
    importlib.import_module("torch._dynamo")  # The first optimiser would import it later.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def isolated_session(tmp_path_factory):
    """Work outside the checkout, with no display, W&B offline, and one thread so that tests can run side by side.

    This also holds for the fixtures that several tests share, which are set up before `isolated`.
    """
    wandb_home = tmp_path_factory.mktemp("wandb-home")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("session"))
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(TESTS)]))
        _hide_the_display(monkeypatch)
        monkeypatch.setenv("WANDB_MODE", "offline")
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
            monkeypatch.setenv(name, str(wandb_home))
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        torch.set_num_threads(1)
        yield


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Give each test an empty working directory, and undo what commands change in the process that runs them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    # Importing RL Baselines3 Zoo replaces Gymnasium's TimeLimit in these modules.
    for module in (gym.wrappers, gym.wrappers.common, gym.envs.registration):
        monkeypatch.setattr(module, "TimeLimit", gym.wrappers.TimeLimit, raising=False)
    _hide_the_display(monkeypatch)  # Again, since rendering sets MUJOCO_GL.
    if request.node.get_closest_marker("slow"):
        monkeypatch.delenv("OMP_NUM_THREADS")
        torch.set_num_threads(_DEFAULT_THREADS)
    else:
        torch.set_num_threads(1)


def _hide_the_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def in_new_folder(tmp_path_factory):
    """Give a fixture that several tests share a working directory: `with in_new_folder() as folder: ...`."""

    @contextlib.contextmanager
    def enter():
        folder = tmp_path_factory.mktemp("shared")
        with contextlib.chdir(folder):
            yield folder

    return enter


@dataclass
class Outcome:
    """How a command ended, and what it wrote to stdout and stderr."""

    status: int
    out: str
    err: str


@pytest.fixture
def zoo(capsys):
    """Run a command line in this process, and check its exit status: `zoo("train -n 64", "--name", "two words")`.

    Only the first argument is split at spaces.
    """

    def run(line, *more, status=0):
        capsys.readouterr()
        try:
            main([*line.split(), *map(str, more)])
            actual_status = 0
        except SystemExit as stop:
            actual_status = stop.code
        captured = capsys.readouterr()
        assert actual_status == status, captured.err
        return Outcome(actual_status, captured.out, captured.err)

    return run


@pytest.fixture
def refused(zoo):
    """Run a command line with bad input, and return its message.

    Bad input must end with status 2 and one line on stderr, and must add no file to `logs`.
    """

    def run(line, *more):
        files_before = set(Path().glob("logs/**/*"))
        message = zoo(line, *more, status=2).err
        assert message.startswith("error: ")
        assert message.count("\n") == 1
        assert set(Path().glob("logs/**/*")) == files_before
        return message

    return run


@pytest.fixture(scope="session")
def spec_of():
    """Resolve the flags of a `train` command to a spec, without training."""

    def resolve(line, *more):
        request = parse_train(["--seed", "0", *line.split(), *map(str, more)])
        return plan_run(request.settings).spec

    return resolve


@pytest.fixture
def hub(monkeypatch):
    """Serve a Hub on loopback, and point the client at it with a token."""
    with FakeHub() as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def python():
    """Run Python in a new process, check its exit status, and return the `subprocess.CompletedProcess`.

    `forked=True` saves the seconds that importing torch takes, and then the only options are `cwd` and `env`. Use it
    unless the test is about imports, start-up or variables that are read at import; `fork_server.py` says why.
    """

    def run(*arguments, status=0, forked=False, **options):
        command = [sys.executable, *map(str, arguments)]
        if forked:
            with Process(arguments, **options) as process:
                stdout, stderr = process.communicate(_PROCESS_TIMEOUT_SECONDS)
            done = subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
        else:
            done = subprocess.run(command, capture_output=True, text=True, timeout=_PROCESS_TIMEOUT_SECONDS, **options)
        assert done.returncode == status, done.stderr
        return done

    return run
