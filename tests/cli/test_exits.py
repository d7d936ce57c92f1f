"""The exit status and the message with which any command ends."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from rl_zoo.cli.exits import command
from rl_zoo.envs import factory
from rl_zoo.errors import blame
from rl_zoo.runs.files import writing


def status_of(body):
    """Run the function `body` as a command, and return its exit status."""
    with pytest.raises(SystemExit) as end:
        command(lambda argv: body())([])
    return end.value.code


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_gives_128_plus_its_number(number):
    assert status_of(lambda: signal.raise_signal(number)) == 128 + number


def test_an_error_while_cleaning_up_after_a_signal_does_not_hide_the_signal():
    def lose_the_encoder():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            raise BrokenPipeError

    assert status_of(lose_the_encoder) == 143


def test_a_signal_that_a_library_swallows_still_gives_its_status():
    def swallow():
        with contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGTERM)

    assert status_of(swallow) == 143


def test_a_command_gives_the_signal_handlers_back(zoo):
    handler = signal.getsignal(signal.SIGTERM)
    zoo("runs -f .")
    assert signal.getsignal(signal.SIGTERM) is handler


def status_under_blame(body):
    """Run `body` under two `blame`s, as much of our set-up code is."""

    def blamed():
        with blame("-i"), blame("model.zip"):
            body()

    return status_of(blamed)


@pytest.mark.parametrize("allocate", [np.empty, torch.empty], ids=["numpy", "torch"])
def test_running_out_of_memory_is_not_bad_input(allocate):
    assert status_under_blame(lambda: allocate(2**55)) == 1


def test_a_bug_of_ours_in_making_an_env_is_not_bad_input(zoo, monkeypatch):
    monkeypatch.delattr(factory, "_make_single_env")
    assert "likely a bug in rl_zoo" in zoo("train --env Counter-v0", status=1).err


def test_a_slip_in_a_users_wrapper_is_bad_input(refused):
    Path("slipping.py").write_text("def wrap(env): return env.no_such_attribute")
    assert "no_such_attribute" in refused("train --env Counter-v0 -params env_wrapper:slipping.wrap")


def test_running_out_of_memory_in_an_import_is_not_bad_input(zoo):
    Path("greedy.py").write_text("raise MemoryError")
    assert "cannot import greedy.Wrapper: MemoryError" in zoo("train hp.env_wrapper=greedy.Wrapper", status=1).err


@pytest.mark.parametrize(("number", "status"), [(errno.ENOSPC, 1), (errno.EDQUOT, 1), (errno.EACCES, 2)])
def test_a_full_disk_is_a_failure_and_a_forbidden_folder_is_bad_input(number, status):
    def write():
        with writing(Path("file")):
            raise OSError(number, os.strerror(number))

    assert status_under_blame(write) == status


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_to_a_full_disk_is_a_failure():
    with Path("/dev/full").open("w") as full_disk:
        done = subprocess.run(
            [sys.executable, "-m", "rl_zoo.runs", "-f", "."], stdout=full_disk, stderr=subprocess.PIPE
        )
    assert done.returncode == 1


@pytest.mark.parametrize("module", ["rl_zoo", "rl_zoo.train", "rl_zoo.evaluate", "rl_zoo.runs"])
def test_windows_gets_one_line_that_names_wsl(module, python):
    like_windows = "import runpy, signal, sys; del signal.SIGUSR1; sys.modules['fcntl'] = None"
    done = python("-c", f"{like_windows}; runpy.run_module('{module}', run_name='__main__')", "--help", status=1)
    (line,) = done.stderr.splitlines()
    assert "WSL" in line
