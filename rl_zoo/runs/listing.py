"""`runs`: what is under a folder. It reads nothing but each `run.json`, to stay quick."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rl_zoo.config.spec import ListSpec
from rl_zoo.errors import InputError, describe
from rl_zoo.runs.finding import find_runs
from rl_zoo.runs.folder import RunFolder, folder_name
from rl_zoo.runs.lock import has_died
from rl_zoo.runs.record import RunRecord

_HEADER = ("Run", "Status", "Steps", "Done", "Steps/s", "Best score", "Seed", "Name")
_TEXT_COLUMNS = ("Run", "Status", "Name")


def list_runs(choice: ListSpec) -> list[dict[str, Any]]:
    if not (root := Path(choice.folder).expanduser()).is_dir():
        raise InputError(f"--folder: there is no folder {root}")
    wanted = {key: getattr(choice, key) for key in ("algo", "env", "status", "name") if getattr(choice, key)}
    records = map(summarise, find_runs(root))
    return [own for own in records if all(folder_name(str(own.get(key))) == folder_name(wanted[key]) for key in wanted)]


def status_of(run: RunFolder, record: RunRecord | None) -> str:
    """The status to show for `run`. `record` is None for a folder without a `run.json`, such as one of RL Zoo's.

    A killed process leaves `running` in its record, which is shown as `died`.
    """
    if record is None:
        return "finished" if run.final_model.is_file() else "unknown"
    if record.status == "running" and has_died(run, {"host": record.host, "pid": record.pid}):
        return "died"
    return record.status


def summarise(run: RunFolder) -> dict[str, Any]:
    """Its `run.json`, plus `path`. A status may also be `died`, or for a run of RL Zoo `unknown`."""
    record: dict[str, Any]
    try:
        record = dict(json.loads(run.record.read_bytes()))
        if record.get("status") == "running" and has_died(run, record):
            record["status"] = "died"
    except (OSError, ValueError, TypeError) as error:
        record = {"status": "unknown", "algo": run.algo, "env": run.env_name}
        if not isinstance(error, FileNotFoundError):
            record["error"] = f"run.json cannot be read: {describe(error)}"
        elif run.final_model.is_file():
            record["status"] = "finished"
    return record | {"path": str(run.path)}


def as_table(records: Sequence[dict[str, Any]]) -> str:
    rows = [_HEADER, *map(_cells, records)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.ljust if title in _TEXT_COLUMNS else str.rjust for title in _HEADER]
    return "\n".join(
        "  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)).rstrip()
        for row in rows
    )


def _cells(record: dict[str, Any]) -> tuple[str, ...]:
    def number(value: Any, form: str) -> str:
        return format(value, form) if isinstance(value, int | float) else "-"

    steps, total = record.get("timesteps"), record.get("total_timesteps")
    return (
        record["path"],
        str(record.get("status")),
        number(steps, ","),
        number(min(steps / total, 1) if isinstance(steps, int) and total else None, ".0%"),
        number(record.get("steps_per_second"), ",.0f"),
        number(record.get("best_mean_reward"), ",.2f"),
        number(record.get("seed"), ""),
        str(record.get("name") or ""),
    )
