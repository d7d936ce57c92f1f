"""Failing envs, kills and a failing disk, against real processes."""

import random
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from processes import ending, running, wait_for
from rigs import outcome_of
from run_folders import assert_no_file_is_damaged, half_written_files, read_record

from rl_zoo import api
from rl_zoo.runs.folder import RunFolder
from rl_zoo.train import train

SMALL = "--seed 1 --verbose 0 --no-kernels --eval-episodes 1 -params n_envs:2 n_steps:32 batch_size:64 n_epochs:1"
RUN = Path("logs/ppo/CartPole-v1_1")


@dataclass
class FailedRun:
    folder: Path
    errors: str
    expected_message: str


CRASHED = "error: RuntimeError: the simulator crashed (at toys.py:"


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("raise", "", CRASHED), id="raises"),
        pytest.param(("raise", "--vec-env subproc", CRASHED), id="raises-in-a-worker"),
        pytest.param(("die", "--vec-env subproc --loop sebulba", "was killed by SIGKILL"), id="dies-in-a-worker"),
        pytest.param(("reward", "", "error: the training env returned NaN in a reward at step 80"), id="pays-NaN"),
    ],
)
def env_failure(request, in_new_folder):
    """A run whose two envs fail at their 40th step, which is in its second rollout of 64 steps."""
    fault, flags, message = request.param
    line = f"--env toys:Counter-v0 -n 1e7 --eval-freq -1 --save-freq 50 {SMALL} {flags}"
    with in_new_folder() as folder, running("train", f"{line} --env-kwargs fault:{fault} fault_at:40") as process:
        errors = ending(process, 1)
    return FailedRun(folder / "logs/ppo/toys-Counter-v0_1", errors, message)


def test_a_failing_env_gives_a_clear_error(env_failure):
    assert env_failure.expected_message in env_failure.errors


def test_a_failing_env_marks_its_run_as_failed(env_failure):
    assert read_record(env_failure.folder)["status"] == "failed"


def test_a_failing_env_leaves_the_last_state_to_resume_from(env_failure):
    assert "To resume from step 64" in env_failure.errors
    assert RunFolder.at(env_failure.folder).state_steps() == [0, 64]


def kill_at_a_random_moment(process, rng, during_a_write):
    """Kill a run soon after it has taken over its folder."""
    wait_for(lambda: (RUN / "run.json").exists() and read_record(RUN)["pid"] == process.pid, process)
    time.sleep(rng.uniform(0, 0.4))
    if during_a_write:
        # A model or a resume state has a hidden name until it is complete.
        pattern = rng.choice([".*.zip.*", "resume/.*"])
        wait_for(lambda: any(RUN.glob(pattern)), process)
    process.kill()


@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_kills_at_random_moments_change_nothing(kills, zoo):
    flags = f"-n {2500 * kills} --save-freq 200 --keep-checkpoints 3 --eval-freq 500 {SMALL} normalize:true"
    rng = random.Random(0)
    interrupted_writes = Counter()
    for kill in range(kills):
        line = flags if kill == 0 else f"--resume {RUN}"
        with running("train", line) as process:
            kill_at_a_random_moment(process, rng, during_a_write=kill % 2 == 1)
            assert "damaged" not in ending(process, -signal.SIGKILL)
        kinds_of_file = [path.name.strip(".").split("_")[0] for path in half_written_files(RUN)]
        interrupted_writes.update(kinds_of_file or ["between writes"])
        assert_no_file_is_damaged(RUN)

    zoo(f"train --resume {RUN}")
    zoo(f"train {flags}")
    unbroken_run = RUN.with_name("CartPole-v1_2")
    np.testing.assert_equal(outcome_of(RUN), outcome_of(unbroken_run))
    resumes = read_record(RUN)["resumes"]
    assert len(resumes) == kills
    assert half_written_files(RUN) == []
    print(dict(interrupted_writes), "; the last resume was from step", resumes[-1]["timesteps"])


def file_size_limit(size):
    """Return a prelude that stands in for a full disk. It imports first, since importing may write bytecode."""
    return f"import resource, rl_zoo.api; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


def read_zips(run):
    return {path.relative_to(run): path.read_bytes() for path in run.rglob("*.zip")}


@dataclass
class RunOnAFullDisk:
    folder: Path
    errors: str
    zips_before: dict[Path, bytes]


@pytest.fixture(scope="module")
def full_disk(in_new_folder):
    """A run of 128 steps, resumed where no file can be as large as a model."""
    with in_new_folder() as folder:
        train(f"-n 128 --eval-freq 100 -tb boards {SMALL}".split())
        zips_before = read_zips(RUN)
        with running("train", "--resume -n 1e4", file_size_limit(50_000)) as process:
            errors = ending(process, 1)
    return RunOnAFullDisk(folder / RUN, errors, zips_before)


def test_a_full_disk_names_the_file_that_could_not_be_written(full_disk):
    assert f"error: cannot write {RUN}/best_model.zip: File too large" in full_disk.errors


def test_a_full_disk_says_where_to_resume(full_disk):
    assert "resume from step 128" in full_disk.errors


def test_a_full_disk_marks_the_run_as_failed(full_disk):
    assert read_record(full_disk.folder)["status"] == "failed"


def test_a_full_disk_spoils_no_earlier_file(full_disk):
    assert read_zips(full_disk.folder) == full_disk.zips_before
    assert_no_file_is_damaged(full_disk.folder)


def test_a_full_disk_leaves_no_half_written_file(full_disk):
    assert half_written_files(full_disk.folder) == []


def test_a_run_goes_on_if_only_its_state_is_too_large():
    line = "--algo dqn -n 12000 --eval-freq -1 --verbose 0 -params learning_starts:1e5 policy_kwargs:None"
    with running("train", line, file_size_limit(400_000)) as process:
        errors = ending(process, 0)
    assert "warning: no resume state for step 12,032: cannot write" in errors
    assert api.load_agent(algo="dqn").timesteps == 12_032


# Root ignores permissions. Once it has dropped its capabilities, they bind it as they bind any owner.
AS_AN_ORDINARY_USER = """
import ctypes, os
if os.geteuid() == 0:
    header = (ctypes.c_uint32 * 2)(0x20080522, 0)  # Version 3 of the interface, and this process.
    no_capabilities = (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, no_capabilities) == 0
"""


@pytest.fixture
def read_only_logs(zoo):
    """A log folder with one finished run, in which nothing may be written."""
    zoo(f"train -n 64 --eval-freq -1 {SMALL}")
    paths = [Path("logs"), *Path("logs").rglob("*")]
    for path in paths:
        path.chmod(0o555)
    yield
    for path in paths:
        path.chmod(0o755)


@pytest.mark.parametrize("line", [f"-n 64 {SMALL}", "--resume -n 128"], ids=["new", "resumed"])
def test_a_read_only_folder_is_refused_in_one_line(line, read_only_logs):
    with running("train", line, AS_AN_ORDINARY_USER) as process:
        errors = ending(process, 2)
    assert "Permission denied" in errors
    assert errors.count("\n") == 1
