"""The same command continues the release's named A2C experiment: seed 1 finished, 2 stopped, and 3 not begun."""

from pathlib import Path

import pytest
from released import stored

FINISHED = Path("logs/a2c/CartPole-v1_1")
STOPPED = Path("logs/a2c/CartPole-v1_2")


@pytest.fixture
def expected():
    return stored.copy_fixture("experiment")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags", ["", "--core auto"])
def test_each_seed_ends_with_one_finished_run(flags, expected, zoo):
    zoo(f"{expected['command']} {flags}")
    records = [stored.read_record(run) for run in sorted(Path("logs/a2c").glob("CartPole-v1_*"))]
    assert [record["seed"] for record in records] == [1, 2, 3]
    assert {record["status"] for record in records} == {"finished"}


def test_the_finished_run_is_left_alone(expected, zoo):
    before = contents(FINISHED)
    zoo(expected["command"])
    assert contents(FINISHED) == before


def test_the_stopped_run_ends_with_the_weights_of_an_unbroken_one(expected, zoo):
    zoo(expected["command"])
    stored.assert_weights_as_released(STOPPED, "experiment")


def test_the_stopped_run_starts_no_fresh_episodes(expected, zoo):
    zoo(expected["command"])
    (entry,) = stored.read_record(STOPPED)["resumes"]
    assert "fresh episodes" not in " ".join(entry["inexact_because"])


@pytest.mark.parametrize("flags", ["", "--core auto"])
def test_the_stopped_run_keeps_its_core(flags, expected, zoo):
    zoo(f"{expected['command']} {flags}")
    record = stored.read_record(STOPPED)
    assert record["status"] == "finished"
    assert record["core"] == "sb3"


def test_the_seed_that_had_not_begun_takes_the_core_of_the_others(expected, zoo):
    zoo(expected["command"])
    record = stored.read_record(Path("logs/a2c/CartPole-v1_3"))
    assert (record["seed"], record["core"]) == (3, "sb3")
