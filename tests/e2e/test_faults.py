"""Signals, kills and a failing machine, against real processes."""

import json
import os
import pickle
import random
import resource
import signal
import sys
import time
import zipfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import yaml
from processes import ending, group_members, running, wait_for
from rigs import outcome_of

from rl_zoo import api
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import is_alive

SMALL = "--seed 1 --verbose 0 --no-kernels --eval-episodes 1 -params n_envs:2 n_steps:32 batch_size:64 n_epochs:1"
TOY = f"--env toys:Counter-v0 -n 1e7 --eval-freq -1 --save-freq 50 {SMALL}"
RUN, TOY_RUN = Path("logs/ppo/CartPole-v1_1"), Path("logs/ppo/toys-Counter-v0_1")


training = partial(running, "train")


def record(run):
    return json.loads((run / "run.json").read_text())


def open_every_file(run):
    for path in run.rglob("*.*"):
        if path.suffix in (".zip", ".npz"):
            with zipfile.ZipFile(path) as archive:
                assert archive.testzip() is None
        elif path.suffix == ".csv":
            assert all(line.count(",") == 2 for line in path.read_text().split("\n")[1:-1])
            assert path.read_text().endswith("\n")
        elif path.suffix != ".partial":
            read = {".json": json.loads, ".yml": yaml.safe_load, ".pkl": pickle.loads, ".txt": bytes.decode}
            assert read[path.suffix](path.read_bytes())


@pytest.mark.parametrize(
    ("number", "flags"),
    [
        (signal.SIGINT, "--vec-env subproc"),
        (signal.SIGTERM, "--vec-env subproc --loop sebulba"),
        (signal.SIGUSR1, ""),
    ],
)
def test_a_signal_to_the_process_group_saves_at_the_next_boundary(number, flags, refused):
    with training(f"{TOY} {flags}") as process:
        wait_for((TOY_RUN / "rl_model_100_steps.zip").exists, process)
        os.killpg(process.pid, signal.SIGSTOP)
        assert record(TOY_RUN)["status"] == "running" and is_alive(RunFolder.at(TOY_RUN))
        with pytest.raises(api.InputError, match=f"still running, as process {process.pid}"):
            api.train(resume=TOY_RUN)
        os.killpg(process.pid, number)
        os.killpg(process.pid, signal.SIGCONT)
        errors = ending(process, 128 + number)
    steps = record(TOY_RUN)["timesteps"]
    assert f"stopped by {number.name}" in errors and f"from step {steps:,}: python -m rl_zoo.train --resume" in errors
    assert (record(TOY_RUN)["status"], steps % 64, api.load_agent(TOY_RUN).timesteps) == ("interrupted", 0, steps)
    assert not is_alive(RunFolder.at(TOY_RUN))


@pytest.mark.parametrize(("grace", "signals", "backend"), [(0.5, 1, "subproc"), (10_000, 2, "dummy")])
def test_a_stuck_env_is_left_when_the_grace_is_over_or_at_a_second_signal(grace, signals, backend):
    prelude = f"import rl_zoo.workflows.training.signals as signals; signals.GRACE_SECONDS = {grace}"
    with training(f"{TOY} --vec-env {backend} --env-kwargs fault:hang fault_at:40", prelude) as process:
        wait_for(Path("hanging").exists, process)
        for _ in range(signals):
            process.terminate()
            time.sleep(0.3)
        assert "To resume from step 64" in ending(process, 143)
    assert (TOY_RUN / "toys-Counter-v0.zip").exists() == (signals == 1)
    open_every_file(TOY_RUN)


@pytest.mark.parametrize(
    ("fault", "flags", "message"),
    [
        ("raise", "", "error: RuntimeError: the simulator crashed (at toys.py:"),
        ("raise", "--vec-env subproc", "error: RuntimeError: the simulator crashed (at toys.py:"),
        ("die", "--vec-env subproc --loop sebulba", "was killed by SIGKILL"),
        ("reward", "", "error: the training env returned NaN in a reward at step 80"),
    ],
)
def test_a_failing_env_gives_a_clear_error_and_the_last_state_stays(fault, flags, message):
    with training(f"{TOY} {flags} --env-kwargs fault:{fault} fault_at:40") as process:
        errors = ending(process, 1)
    assert message in errors and "To resume from step 64" in errors
    assert record(TOY_RUN)["status"] == "failed" and RunFolder.at(TOY_RUN).state_steps() == [0, 64]


def test_workers_end_when_their_run_is_killed():
    with training(f"{TOY} --vec-env subproc") as process:
        wait_for((TOY_RUN / "rl_model_100_steps.zip").exists, process)
        assert sys.platform != "linux" or len(group_members(process.pid)) > 2
        process.kill()
        process.wait()
    assert not is_alive(RunFolder.at(TOY_RUN))


@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_kills_at_random_moments_change_nothing(kills, zoo):
    """Every other kill waits for a file that is being written."""
    flags = f"-n {2500 * kills} --save-freq 200 --keep-checkpoints 3 --eval-freq 500 {SMALL} normalize:true"
    chance, tally = random.Random(0), Counter()
    for kill in range(kills):
        with training(f"--resume {RUN}" if kill else flags) as process:
            wait_for(lambda: (RUN / "run.json").exists() and record(RUN)["pid"] == process.pid, process)
            time.sleep(chance.uniform(0, 0.4))
            if kill % 2:
                wait_for(partial(lambda glob: any(RUN.glob(glob)), chance.choice([".*.zip.*", "resume/.*"])), process)
            process.kill()
            assert "damaged" not in ending(process, -signal.SIGKILL)
        tally.update([path.name.strip(".").split("_")[0] for path in RUN.rglob("*.partial")] or ["between writes"])
        open_every_file(RUN)
    zoo(f"train --resume {RUN}")
    zoo(f"train {flags}")
    np.testing.assert_equal(outcome_of(RUN), outcome_of(RUN.with_name("CartPole-v1_2")))
    assert len(record(RUN)["resumes"]) == kills and not list(RUN.rglob("*.partial"))
    print(dict(tally), "; the last resume was from step", record(RUN)["resumes"][-1]["timesteps"])


def size_limit(size):
    return f"import resource, rl_zoo.api; resource.setrlimit({resource.RLIMIT_FSIZE}, ({size}, {size}))"


def test_a_file_size_limit_ends_the_run_and_spoils_no_earlier_file(zoo):
    zoo(f"train -n 128 --eval-freq 100 -tb boards {SMALL}")
    before = {path: path.read_bytes() for path in RUN.rglob("*.zip")}
    with training("--resume -n 1e4", size_limit(50_000)) as process:
        errors = ending(process, 1)
    assert f"error: cannot write {RUN}/best_model.zip: File too large" in errors and "resume from step 128" in errors
    assert before == {path: path.read_bytes() for path in RUN.rglob("*.zip")} and not list(RUN.rglob("*.partial"))
    open_every_file(RUN)
    assert record(RUN)["status"] == "failed"


def test_a_run_goes_on_if_only_its_state_is_too_large():
    line = "--algo dqn -n 12000 --eval-freq -1 --verbose 0 -params learning_starts:1e5 policy_kwargs:None"
    with training(line, size_limit(400_000)) as process:
        assert "warning: no resume state for step 12,032: cannot write" in ending(process, 0)
    assert api.load_agent(algo="dqn").timesteps == 12_032


# Root ignores permissions. Without its capabilities, it is bound by them as the owner.
AS_A_USER = """
import ctypes, os
if os.geteuid() == 0:
    assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
"""


def test_a_read_only_folder_is_refused_before_any_work(zoo):
    zoo(f"train -n 64 --eval-freq -1 {SMALL}")
    paths = [Path("logs"), *Path("logs").rglob("*")]
    for path in paths:
        path.chmod(0o555)
    for line in (f"-n 64 {SMALL}", "--resume -n 128"):
        with training(line, AS_A_USER) as process:
            errors = ending(process, 2)
        assert "Permission denied" in errors and errors.count("\n") == 1
    for path in paths:
        path.chmod(0o755)


# The imports take far longer than claiming a folder, so all wait for each other after them.
EIGHT_AT_ONCE = """
import multiprocessing, sys, torch._dynamo
from rl_zoo import api
from rl_zoo.runs.folder import RunFolder
context, claim = multiprocessing.get_context("fork"), RunFolder.claim
gate = context.Barrier(8)
RunFolder.claim = lambda spec: (gate.wait(), claim(spec))[1]
options = {"n_timesteps": 80, "eval_freq": -1, "verbose": 0, "tensorboard_log": "boards"}
runs = [context.Process(target=api.train, args=["a2c"], kwargs=options | {"seed": seed}) for seed in range(8)]
[run.start() for run in runs], [run.join() for run in runs]
sys.exit(any(run.exitcode for run in runs))
"""


def test_eight_runs_started_at_the_same_moment(python):
    python("-c", EIGHT_AT_ONCE)
    records = [record(Path(f"logs/a2c/CartPole-v1_{number}")) for number in range(1, 9)]
    assert sorted((each["seed"], each["status"]) for each in records) == [(seed, "finished") for seed in range(8)]
    assert len({each["tensorboard"] for each in records}) == 8
