"""Where a study keeps things: the driver of its database, and the files of `--optimization-log-path`."""

import sys

import pytest
from sqlalchemy.dialects import registry
from studies import closed_port, tune_command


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
