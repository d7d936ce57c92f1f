"""Stopped runs and agents with wrappers, in each format that there has been."""

import pytest
from released import stored

from rl_zoo import api

FORMAT_2 = stored.FIXTURES.with_name("format_2")
FORMAT_3 = stored.FIXTURES.with_name("format_3")


@pytest.mark.parametrize(
    ("folder", "name"), [(FORMAT_2, "stopped_wrapped_ppo"), (FORMAT_3, "stopped_env_wrappers")], ids=["2", "3"]
)
def test_a_later_format_ends_with_the_weights_of_an_unbroken_run(folder, name):
    expected = stored.copy_fixture(name, folder=folder)
    run = api.train(resume=expected["run"])
    stored.assert_weights_as_released(run.path, name, folder)


@pytest.mark.parametrize("folder", [stored.FIXTURES, FORMAT_3], ids=["without their state", "with it"])
def test_an_agent_with_env_wrappers_acts_as_it_did(folder):
    expected = stored.copy_fixture("stopped_env_wrappers", folder=folder)
    actions = stored.first_actions(api.load_agent(expected["run"]))
    assert actions == pytest.approx(expected["actions"], abs=1e-5)


def test_the_wrappers_that_the_first_release_did_not_save_are_named():
    expected = stored.copy_fixture("stopped_env_wrappers")
    run = api.train(resume=expected["run"])
    (entry,) = stored.read_record(run.path)["resumes"]
    named = [reason.split()[3] for reason in entry["inexact_because"] if "was not saved by the release" in reason]
    assert named == ["Centre", "NormalizeReward", "NormalizeObservation"]
