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

from rl_zoo.__main__ import main
from rl_zoo.cli.train_flags import parse_train
from rl_zoo.workflows.training.planning import plan_run

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The Hub client reads these as it is imported. Nothing listens on that port.
os.environ |= {"HF_ENDPOINT": "http://127.0.0.1:1", "HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ["HF_HOME"] = (_HF_HOME := tempfile.TemporaryDirectory()).name
for _name in ("HF_TOKEN", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE"):
    os.environ.pop(_name, None)

TESTS = Path(__file__).parent
ROOT = TESTS.parent


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """An empty working directory, no display, W&B offline, and one thread so that tests can run side by side."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for module in (gym.wrappers, gym.wrappers.common, gym.envs.registration):  # Importing RL Zoo patches these.
        monkeypatch.setattr(module, "TimeLimit", gym.wrappers.TimeLimit, raising=False)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(TESTS)]))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        torch.set_num_threads(1)


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def zoo(capsys):
    """Runs a command line in this process. Its first argument is split at spaces."""

    def run(line, *more, status=0):
        capsys.readouterr()
        try:
            main([*line.split(), *map(str, more)])
            code = 0
        except SystemExit as stop:
            code = stop.code
        outcome = Outcome(code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def refused(zoo):
    """Runs a command line that must end as bad input does, and returns the message."""

    def run(line, *more):
        before = set(Path().glob("logs/**/*"))
        outcome = zoo(line, *more, status=2)
        assert outcome.err.startswith("error: ") and outcome.err.count("\n") == 1
        assert set(Path().glob("logs/**/*")) == before
        return outcome.err

    return run


@pytest.fixture
def spec_of():
    """The spec that a `train` command line resolves to."""
    return lambda line, *more: plan_run(parse_train(["--seed", "0", *line.split(), *map(str, more)]).settings).spec


@pytest.fixture
def hub(monkeypatch):
    """A Hub on loopback, and a token for it."""
    with FakeHub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield server
        server.shutdown()


@pytest.fixture
def python():
    """Runs Python in a new process."""

    def run(*arguments, status=0, **options):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
        )
        assert done.returncode == status, done.stderr
        return done

    return run
