"""The release's studies, each with two complete trials in the default storage, take more trials and give old ones."""

import csv
from pathlib import Path

import pytest
from released import stored


@pytest.fixture(params=["study_sac", "study_a2c"])
def name(request):
    return request.param


@pytest.fixture
def expected(name):
    return stored.copy_fixture(name)


def trial_rows(study):
    with Path(study, "trials.csv").open() as table:
        return list(csv.DictReader(table))


def cores_under(folder):
    return {stored.read_json(path)["core"] for path in Path(folder).rglob("run.json")}


def train_old_trial(zoo, expected):
    zoo(expected["trial_command"])
    (run,) = Path("logs").glob("*/Pendulum-v1_1")
    return run


def test_the_same_command_adds_trials(expected, zoo):
    zoo(expected["command"])
    assert [row["state"] for row in trial_rows(expected["study"])] == ["complete"] * 4


def test_old_trials_keep_their_results(expected, zoo):
    before = trial_rows(expected["study"])
    zoo(f"{expected['command']} --n-trials 1")
    after = trial_rows(expected["study"])
    for old_row, new_row in zip(before, after[:2], strict=True):
        assert old_row.items() <= new_row.items()  # A later release may add columns.


@pytest.mark.parametrize("flags", ["", "--core auto"])
def test_new_trials_keep_the_core_of_the_study(flags, expected, zoo):
    zoo(f"{expected['command']} --n-trials 1 {flags}")
    assert cores_under(Path(expected["study"], "trials")) == {"sb3"}


def test_new_trials_keep_the_env_backend_of_the_study(expected, zoo):
    zoo(f"{expected['command']} --n-trials 1")
    records = [stored.read_json(path) for path in Path(expected["study"], "trials").rglob("run.json")]
    assert {record["settings"]["vec_env"] for record in records} == {"dummy"}


def test_confirmations_keep_the_core_of_the_study(expected, zoo):
    zoo(f"{expected['command']} --max-total-trials 2 --confirm-seeds 1")
    assert cores_under(Path(expected["study"], "confirmations")) == {"sb3"}


def test_an_old_trial_trains_on_its_own_core(expected, zoo):
    run = train_old_trial(zoo, expected)
    assert stored.read_record(run)["core"] == "sb3"


def test_an_old_trial_gives_its_weights_again(name, expected, zoo):
    run = train_old_trial(zoo, expected)
    stored.assert_weights_as_released(run, name)
