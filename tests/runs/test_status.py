"""The status that a run is shown with, which goes by its record, its lock and its heartbeat."""

import json
import os
import subprocess
import time

import pytest

from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.listing import summarise
from rl_zoo.runs.lock import locked
from rl_zoo.runs.record import RunRecord

RECORD = {
    "format": 1,
    "status": "running",
    "algo": "ppo",
    "env": "Env-v0",
    "seed": 0,
    "core": "fast",
    "device": "cpu",
    "num_threads": 1,
    "total_timesteps": 100,
    "host": os.uname().nodename,
    "pid": os.getpid(),
    "settings": {"core": "auto"},
}


@pytest.fixture
def run(tmp_path):
    return RunFolder(tmp_path, "Env-v0")


def store(run, **changes):
    run.record.write_text(json.dumps(RECORD | changes))


def status(run):
    return summarise(run)["status"]


def test_a_run_that_holds_its_lock_is_running(run):
    store(run)
    with locked(run, is_new=True):
        assert status(run) == "running"


def test_a_free_lock_means_that_it_died_whoever_has_its_pid(run):
    store(run)
    with locked(run, is_new=True):
        pass
    assert status(run) == "died"


def test_without_a_lock_file_a_run_died_with_its_process(run):
    with subprocess.Popen(["true"]) as process:
        pass
    store(run, pid=process.pid)
    assert status(run) == "died"


@pytest.mark.parametrize(("seconds_silent", "expected"), [(0, "running"), (600, "died")])
def test_a_run_on_another_machine_goes_by_the_age_of_its_record(seconds_silent, expected, run):
    store(run, host="elsewhere")
    written_at = time.time() - seconds_silent
    os.utime(run.record, (written_at, written_at))
    assert status(run) == expected


def test_a_record_is_listed_as_it_is_stored(run):
    changes = {"format": 99, "status": "finished", "later_key": 1}
    store(run, **changes)
    added = {"path": str(run.path), "score": None, "size": run.record.stat().st_size, "seconds_left": None}
    assert summarise(run) == RECORD | changes | added


def test_a_broken_record_is_listed_with_the_reason(run):
    run.record.write_text("{")
    assert summarise(run)["error"].startswith("run.json cannot be read: JSONDecodeError")


def test_missing_keys_are_not_filled_in_from_the_readers_process(run):
    store(run)
    assert RunRecord.read(run.record).versions == {}
