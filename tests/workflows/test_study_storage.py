"""Where a study keeps things: the driver of its database, and the files of `--optimization-log-path`."""

import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
from sqlalchemy.dialects import registry
from studies import closed_port, column, tune_command

from rl_zoo import api
from rl_zoo.__main__ import main
from rl_zoo.runs.finding import find_runs


class TestPostgresOnSqlAlchemy20:
    @pytest.fixture
    def message(self, refused, monkeypatch):
        """Make psycopg2 the default driver, as it is in SQLAlchemy 2.0, and return how connecting to a URL fails."""
        monkeypatch.setitem(registry.impls, "postgresql", lambda: registry.load("postgresql.psycopg2"))
        monkeypatch.setitem(sys.modules, "psycopg2", None)
        with closed_port() as port:
            yield lambda scheme: refused(f"{tune_command()} --storage {scheme}://me@127.0.0.1:{port}/db")

    def test_a_plain_url_takes_psycopg_3(self, message):
        assert "psycopg.OperationalError" in message("postgresql")

    def test_a_driver_in_the_url_is_kept(self, message):
        assert "pip install psycopg2-binary" in message("postgresql+psycopg2")

    def test_without_psycopg_3_the_default_driver_is_kept(self, message, monkeypatch):
        monkeypatch.setitem(sys.modules, "psycopg", None)
        assert "pip install psycopg2-binary" in message("postgresql")


class TestOptimizationLogPath:
    @pytest.fixture(scope="class")
    @staticmethod
    def root(in_new_folder):
        """A study of the entry and of a trial that is pruned at its first evaluation, after 8 of 16 steps."""
        with in_new_folder() as root, pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(optuna.Trial, "should_prune", lambda trial: True)
            main(f"{tune_command()} --n-evaluations 2 --optimization-log-path logs/tuned".split())
        return root

    @pytest.fixture(autouse=True)
    def beside_the_study(self, root, monkeypatch):
        monkeypatch.chdir(root)

    @pytest.mark.parametrize(("number", "timesteps"), [(0, [8, 16]), (1, [8])])
    def test_each_trial_has_its_evaluations(self, number, timesteps):
        with np.load(f"logs/tuned/trial_{number}/evaluations.npz") as evaluations:
            assert evaluations["timesteps"].tolist() == timesteps
            assert evaluations["results"][-1].mean() == pytest.approx(float(column("score")[number]))

    def test_a_trials_best_model_plays(self):
        assert api.evaluate("logs/tuned/trial_0/best_model.zip", episodes=1).mean_reward == 5

    def test_a_trial_is_not_listed_as_a_run(self):
        assert find_runs(Path("logs")) == []


def test_an_optimization_log_path_that_is_a_file_is_refused(refused):
    assert "--optimization-log-path" in refused(f"{tune_command()} --optimization-log-path entry.yml")
