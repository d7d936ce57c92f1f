"""A run that takes no step for a long time: its heartbeat goes on, and only an env that hangs is reported."""

import os
import threading
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest
import toys
from processes import wait_for

from rl_zoo import api
from rl_zoo.envs import stalls
from rl_zoo.runs import lock
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord

RUN = RunFolder.of(Path("logs/a2c/Hooked-v0_1"), "Hooked-v0")


class Hooked(toys.Counter):
    """Calls `hook` within its first step, if its label is "hooked"."""

    hook = None

    def step(self, action):
        if self.label == "hooked" and self.total == 0:
            Hooked.hook()
        return super().step(action)


gym.register("Hooked-v0", Hooked, max_episode_steps=5)


def train_with_hook_in_evaluation(hook, monkeypatch):
    monkeypatch.setattr(Hooked, "hook", hook)
    options = {"eval_episodes": 1, "eval_env_kwargs": {"label": "hooked"}, "verbose": 0, "kernels": False}
    api.train("a2c", "Hooked-v0", n_timesteps=10, **options)


def test_another_host_sees_a_run_alive_during_a_long_evaluation(monkeypatch):
    monkeypatch.setattr(lock, "_SECONDS_BETWEEN_HEARTBEATS", 0.01)
    monkeypatch.setattr(lock, "is_alive", lambda folder: False)  # The lock does not show there.

    def wait_to_be_seen_alive():
        os.utime(RUN.record, (0, 0))  # The last write was long ago.
        record = replace(RunRecord.read(RUN.record), host="another host")
        wait_for(lambda: not lock.has_died(RUN, record), seconds=20)

    train_with_hook_in_evaluation(wait_to_be_seen_alive, monkeypatch)


def test_an_env_that_hangs_is_reported_with_its_stack(monkeypatch):
    monkeypatch.setattr(stalls, "_SECONDS_BETWEEN_LOOKS", 0.001)
    warnings = []
    monkeypatch.setattr(stalls, "warn", warnings.append)

    def hang_until_reported():
        wait_for(lambda: any("in hang_until_reported" in warning for warning in warnings), seconds=20)

    train_with_hook_in_evaluation(hang_until_reported, monkeypatch)


def test_a_run_leaves_no_thread_behind(monkeypatch):
    threads_before = set(threading.enumerate())
    train_with_hook_in_evaluation(lambda: None, monkeypatch)
    assert set(threading.enumerate()) <= threads_before


def take_minutes(minutes, detector):
    """Stand for work that lasts so long, during which the detector looks every ten seconds."""
    for _ in range(6 * minutes + 1):
        detector.look()


def step(minutes, detector):
    take_minutes(minutes, detector)


@pytest.mark.parametrize(
    ("minutes_of_steps", "reported_after"),
    [
        pytest.param([100], [2], id="a hang, once"),
        pytest.param([1] * 5, [], id="slow steps"),
        pytest.param([1, 5, 30], [], id="steps that grow slower"),
        pytest.param([5] * 5, [2], id="only the first of very slow steps"),
        pytest.param([1, 100], [10], id="a hang after slow steps"),
    ],
)
def test_a_stall_is_a_call_far_slower_than_all_before(minutes_of_steps, reported_after, capsys):
    detector = stalls.StallDetector()
    for minutes in minutes_of_steps:
        step(minutes, detector)
    warnings = [line for line in capsys.readouterr().err.splitlines() if line.startswith("warning")]
    assert warnings == [
        f"warning: the env has not answered for {minutes} minutes, and may hang. Still waiting, here:"
        for minutes in reported_after
    ]


def test_long_work_outside_an_env_is_no_stall(capsys):
    def step():  # As in a user's class that trains whole runs.
        take_minutes(100, stalls.StallDetector())

    step()
    assert capsys.readouterr().err == ""
