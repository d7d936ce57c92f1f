"""Runs that the release stopped on a signal go on as if they had never stopped."""

import contextlib
from pathlib import Path

import pytest
from released import stored

from rl_zoo import api

RUNS = ["stopped_sac", "stopped_dqn", "stopped_a2c", "stopped_her", "stopped_sebulba", "stopped_wrapped_ppo"]


@pytest.fixture(scope="module", params=RUNS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def expected(name):
    return stored.read_json(stored.FIXTURES / name / "expected.json")


@pytest.fixture(scope="module")
def resumed(name, expected, tmp_path_factory):
    """The folder of a copy that has been resumed to its end. The tests share it, so they only read it."""
    directory = tmp_path_factory.mktemp(name)
    stored.copy_fixture(name, directory)
    with contextlib.chdir(directory):
        api.train(resume=expected["run"])
    return directory / expected["run"]


def test_its_model_opens_at_the_step_of_the_stop(name, expected):
    stored.copy_fixture(name)
    assert api.load_agent(expected["run"]).timesteps == expected["stopped_at"]


def test_it_goes_on_from_the_step_of_the_stop(resumed, expected):
    (entry,) = stored.read_record(resumed)["resumes"]
    assert entry["timesteps"] == expected["stopped_at"]


def test_it_starts_no_fresh_episodes(resumed):
    (entry,) = stored.read_record(resumed)["resumes"]
    assert "fresh episodes" not in " ".join(entry["inexact_because"])


def test_it_ends_with_the_weights_of_an_unbroken_run(resumed, name):
    stored.assert_weights_as_released(resumed, name)


def test_it_ends_with_the_counters_of_an_unbroken_run(resumed, expected):
    assert stored.final_counters(resumed) == expected["counters"]


def test_it_ends_with_the_normalizer_of_an_unbroken_run(resumed, expected):
    """Adam hides a small change in the scale of rewards, so the weights would not show one."""
    assert stored.normalizer_moments(resumed) == pytest.approx(expected["normalizer_moments"], abs=1e-4)


def test_it_logs_the_episodes_of_an_unbroken_run(resumed, expected):
    assert stored.episode_returns(resumed) == pytest.approx(expected["episode_returns"], rel=1e-3)


def test_it_has_the_evaluations_of_an_unbroken_run(resumed, expected):
    assert stored.evaluation_means(resumed) == pytest.approx(expected["evaluation_means"], rel=1e-3)


def test_it_keeps_its_core(resumed, expected):
    assert stored.read_record(resumed)["core"] == expected["core"]


@pytest.mark.parametrize("flags", ["--resume", "--resume --core auto"])
def test_it_keeps_its_core_when_the_first_command_is_repeated(flags, name, expected, zoo):
    stored.copy_fixture(name)
    zoo(f"{expected['command']} {flags}")
    record = stored.read_record(expected["run"])
    assert record["status"] == "finished"
    assert record["core"] == expected["core"]


def test_it_keeps_its_core_through_a_second_resume(name, expected, zoo):
    """The first resume rewrites the settings and the state in today's format, and the second reads those."""
    stored.copy_fixture(name)
    run = Path(expected["run"])
    zoo(f"train --resume {run}")
    zoo(f"{expected['command']} --resume --core auto -n 144")
    record = stored.read_record(run)
    assert record["timesteps"] == 144
    assert record["core"] == expected["core"]
