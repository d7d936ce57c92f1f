"""Signals to a real training process, and to its workers."""

import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from processes import ending, group_members, running, wait_for
from run_folders import assert_no_file_is_damaged, read_record

from rl_zoo import api
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import is_alive

ENDLESS_RUN = (
    "--env toys:Counter-v0 -n 1e7 --eval-freq -1 --save-freq 50 --seed 1 --verbose 0 --no-kernels "
    "-params n_envs:2 n_steps:32 batch_size:64 n_epochs:1"
)
ROLLOUT_STEPS = 64
RUN = Path("logs/ppo/toys-Counter-v0_1")
SECOND_CHECKPOINT = RUN / "rl_model_100_steps.zip"


@dataclass
class SignalledRun:
    """A run that was stopped by a signal to its whole process group, and what was seen of it just before."""

    folder: Path
    stop_signal: signal.Signals
    pid: int
    errors: str
    status_before: str
    was_alive: bool
    refusal_to_resume: str


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((signal.SIGINT, "--vec-env subproc"), id="SIGINT-subproc"),
        pytest.param((signal.SIGTERM, "--vec-env subproc --loop sebulba"), id="SIGTERM-subproc-sebulba"),
        pytest.param((signal.SIGUSR1, ""), id="SIGUSR1"),
    ],
)
def signalled(request, in_new_folder):
    stop_signal, flags = request.param
    with in_new_folder() as folder, running("train", f"{ENDLESS_RUN} {flags}") as process:
        wait_for(SECOND_CHECKPOINT.exists, process)
        os.killpg(process.pid, signal.SIGSTOP)  # The run holds still while it is looked at.
        status_before = read_record(RUN)["status"]
        was_alive = is_alive(RunFolder.at(RUN))
        with pytest.raises(api.InputError) as refusal:
            api.train(resume=RUN)
        os.killpg(process.pid, stop_signal)
        os.killpg(process.pid, signal.SIGCONT)
        errors = ending(process, 128 + stop_signal)
    return SignalledRun(
        folder=folder / RUN,
        stop_signal=stop_signal,
        pid=process.pid,
        errors=errors,
        status_before=status_before,
        was_alive=was_alive,
        refusal_to_resume=str(refusal.value),
    )


def test_a_live_run_shows_as_running(signalled):
    assert signalled.status_before == "running"
    assert signalled.was_alive


def test_a_live_run_cannot_be_resumed(signalled):
    assert f"still running, as process {signalled.pid}" in signalled.refusal_to_resume


def test_a_signalled_run_shows_as_interrupted(signalled):
    assert read_record(signalled.folder)["status"] == "interrupted"
    assert not is_alive(RunFolder.at(signalled.folder))


def test_a_signalled_run_saves_at_the_end_of_a_rollout(signalled):
    steps = read_record(signalled.folder)["timesteps"]
    assert steps % ROLLOUT_STEPS == 0
    assert api.load_agent(signalled.folder).timesteps == steps


def test_a_signalled_run_names_the_signal(signalled):
    assert f"stopped by {signalled.stop_signal.name}" in signalled.errors


def test_a_signalled_run_says_how_to_resume(signalled):
    steps = read_record(signalled.folder)["timesteps"]
    assert f"from step {steps:,}: python -m rl_zoo.train --resume" in signalled.errors


# Each of the two envs hangs at its 40th step, which is in the second rollout.
STUCK_RUN = f"{ENDLESS_RUN} --env-kwargs fault:hang fault_at:40"
FINAL_MODEL = RUN / "toys-Counter-v0.zip"


def with_grace(seconds):
    """Return a prelude that sets how long a signalled run may take to reach the end of its rollout."""
    return f"import rl_zoo.workflows.training.signals as signals; signals.GRACE_SECONDS = {seconds}"


def test_a_stuck_run_saves_when_its_grace_is_over():
    with running("train", f"{STUCK_RUN} --vec-env subproc", with_grace(0.5)) as process:
        wait_for(Path("hanging").exists, process)
        process.terminate()
        errors = ending(process, 128 + signal.SIGTERM)
    assert "To resume from step 64" in errors
    assert FINAL_MODEL.exists()
    assert_no_file_is_damaged(RUN)


def test_a_second_signal_ends_a_stuck_run_without_saving():
    with running("train", f"{STUCK_RUN} --vec-env dummy", with_grace(10_000)) as process:
        wait_for(Path("hanging").exists, process)
        process.terminate()
        time.sleep(0.5)  # Two signals in quick succession count as one.
        process.terminate()
        errors = ending(process, 128 + signal.SIGTERM)
    assert "To resume from step 64" in errors
    assert not FINAL_MODEL.exists()
    assert_no_file_is_damaged(RUN)


def test_a_worker_that_hangs_ends_when_its_run_is_killed():
    prelude = "import rl_zoo.envs.backends.worker_loop as loop; loop.SECONDS_TO_CLOSE = 0.1"
    with running("train", f"{STUCK_RUN} --vec-env workers --num-threads 2", prelude) as process:
        wait_for(Path("hanging").exists, process)
        process.kill()
        process.wait()
        wait_for(lambda: not group_members(process.pid), seconds=20)
    assert not is_alive(RunFolder.at(RUN))


def test_workers_end_when_their_run_is_killed():
    with running("train", f"{ENDLESS_RUN} --vec-env subproc") as process:
        wait_for(SECOND_CHECKPOINT.exists, process)
        if sys.platform == "linux":
            assert len(group_members(process.pid)) > 2
        process.kill()
        process.wait()
        wait_for(lambda: not group_members(process.pid), seconds=20)
    assert not is_alive(RunFolder.at(RUN))


# CartPole draws with pygame, so SDL has started by then.
SIGTERM_AT_THE_FIFTH_FRAME = """
import itertools, signal
from gymnasium.envs.classic_control import CartPoleEnv

def render(env, draw=CartPoleEnv.render, frames=itertools.count(1)):
    if next(frames) == 5:
        signal.raise_signal(signal.SIGTERM)
    return draw(env)

CartPoleEnv.render = render
"""


def test_sigterm_stops_a_recording_although_sdl_is_running():
    api.train("a2c", "CartPole-v1", n_timesteps=8, eval_freq=-1, hyperparams={"n_envs": 1}, core="sb3", verbose=0)
    with running("record_video", "--algo a2c -n 20 -o videos", SIGTERM_AT_THE_FIFTH_FRAME) as process:
        errors = ending(process, 128 + signal.SIGTERM)
    assert "stopped by SIGTERM" in errors
    assert list(Path().glob("videos/*")) == []
