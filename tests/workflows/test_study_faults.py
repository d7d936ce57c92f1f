"""What a study does when runs are killed, when its storage fails, and at a signal."""

import signal
from itertools import count
from pathlib import Path

import optuna
import pytest
from matplotlib.figure import Figure
from studies import FOLDER, column, trial_rows, tune_command

from rl_zoo.workflows.launching import pool
from rl_zoo.workflows.tuning import confirming, opening, result_files

KILLED = pool.WorkerDiedError("its process was killed by SIGKILL")


@pytest.fixture
def fail_runs(monkeypatch):
    """Make the runs with the given numbers raise `error`. They are counted from 0, in the order in which they start."""
    train = pool.train

    def arrange(numbers, error=KILLED):
        counter = count()

        def train_or_fail(resolved, hooks):
            if next(counter) in numbers:
                raise error
            return train(resolved, hooks)

        monkeypatch.setattr(pool, "train", train_or_fail)

    return arrange


def test_a_trial_whose_report_fails_is_tried_again(zoo, monkeypatch):
    errors = [optuna.exceptions.StorageInternalError("the database is away")]

    def report(trial, value, step):
        if errors:
            raise errors.pop()

    monkeypatch.setattr(optuna.Trial, "report", report)
    zoo(f"{tune_command()} --n-trials 1")
    assert [(row["is_entry"], row["score"], row["error"]) for row in trial_rows()] == [
        ("True", "", "cannot report to the storage: StorageInternalError: the database is away"),
        ("True", "5.0", ""),
    ]


def test_a_study_ends_although_every_trial_but_the_first_is_killed(zoo, fail_runs):
    fail_runs(range(1, 20))
    zoo(f"{tune_command()} --n-trials 3")
    assert column("state") == ["complete"] + ["fail"] * 2 * 3


class TestConfirming:
    """The entry is the only trial, so run 0 is its search, and run 1 is the first of its confirmation."""

    @pytest.fixture
    def command(self):
        return f"{tune_command()} --n-trials 1 --confirm-seeds 1"

    def test_a_run_that_is_killed_is_redone(self, command, zoo, fail_runs):
        fail_runs([1, 2])
        zoo(command)
        assert column("confirmed_score") == ["5.0"]

    def test_a_run_that_is_killed_three_times_fails_the_command(self, command, zoo, fail_runs):
        fail_runs([1, 2, 3])
        message = "incomplete, since a run of trial 0 failed 3 times: its process was killed by SIGKILL"
        assert message in zoo(command, status=1).err

    def test_a_later_command_completes_it(self, command, zoo, fail_runs):
        fail_runs([1, 2, 3])
        zoo(command, status=1)
        zoo(f"{command} --n-trials 0")
        assert column("confirmed_score") == ["5.0"]

    def test_a_finalist_that_raises_is_named(self, command, zoo, fail_runs):
        fail_runs([3], ValueError("NaN"))
        assert zoo(f"{command} --n-trials 2").err == "warning: trial 1 failed on a fresh seed: ValueError: NaN\n"

    def test_the_command_fails_if_every_finalist_raises(self, command, zoo, fail_runs):
        fail_runs([1], ValueError("NaN"))
        assert "every finalist failed" in zoo(command, status=1).err


class TestSigterm:
    @pytest.fixture(autouse=True)
    def harmless_to_pytest(self):
        previous_handler = signal.signal(signal.SIGTERM, lambda number, frame: pytest.fail("SIGTERM was not handled"))
        yield
        signal.signal(signal.SIGTERM, previous_handler)

    @staticmethod
    def terminate(*arguments, **options):
        signal.raise_signal(signal.SIGTERM)

    @pytest.mark.parametrize(
        ("owner", "name"),
        [
            (opening, "measure_scales"),
            (optuna.Trial, "report"),
            (optuna.Study, "tell"),
            (confirming.Confirmations, "_score"),
            (result_files, "table_text"),
            (Figure, "savefig"),
        ],
        ids=["opening", "training", "recording", "confirming", "results", "plots"],
    )
    def test_it_ends_any_stage_and_leaves_no_partial_file(self, owner, name, zoo, monkeypatch):
        monkeypatch.setattr(owner, name, self.terminate)
        command = tune_command().replace("--no-optim-plots", "--confirm-seeds 1")
        zoo(f"{command} --n-trials 1", status=143)
        assert [*Path().rglob("*.partial"), *FOLDER.glob("*.png")] == []

    def test_a_study_that_was_stopped_as_it_began_still_runs_its_entry(self, zoo, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr(optuna.Study, "enqueue_trial", self.terminate)
            zoo(tune_command(), status=143)
        zoo(f"{tune_command()} --n-trials 1")
        assert column("is_entry") == ["True"]
