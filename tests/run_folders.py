"""Help for tests that inspect a run's folder as another program would, without `rl_zoo`'s own readers."""

import ast
import json
import pickle
import zipfile
from pathlib import Path

import yaml


def read_record(run: Path) -> dict:
    """Return the content of a run's `run.json`."""
    return json.loads((run / "run.json").read_text())


def half_written_files(run: Path) -> list[Path]:
    """Return the temporary files of writes that never finished."""
    return list(run.rglob("*.partial"))


def assert_no_file_is_damaged(run: Path) -> None:
    """Open every file that has its final name."""
    for path in run.rglob("*.*"):
        match path.suffix:
            case ".zip" | ".npz":
                with zipfile.ZipFile(path) as archive:
                    assert archive.testzip() is None, path
            case ".csv" if path.name == "progress.csv":
                header, *rows, end = path.read_text().split("\n")
                assert (end, {row.count(",") for row in rows} - {header.count(",")}) == ("", set()), path
            case ".py":
                assert ast.parse(path.read_bytes()).body, path
            case ".csv":
                _assert_whole_monitor_rows(path)
            case ".json":
                assert json.loads(path.read_bytes()), path
            case ".yml":
                assert yaml.safe_load(path.read_bytes()), path
            case ".pkl":
                assert pickle.loads(path.read_bytes()), path
            case ".txt":
                assert path.read_text(encoding="utf-8"), path
            case suffix:
                assert suffix == ".partial", f"no check for {path}"


def _assert_whole_monitor_rows(path: Path) -> None:
    """A Monitor file has a line of JSON, and then rows of reward, length and time."""
    text = path.read_text()
    assert text.endswith("\n"), path
    for row in text.splitlines()[1:]:
        assert row.count(",") == 2, path
