"""The `runs` command, which lists the runs under a folder. To stay quick, it reads nothing but each `run.json`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl_zoo.config.spec import ListSpec
from rl_zoo.errors import InputError, describe
from rl_zoo.runs.finding import find_runs
from rl_zoo.runs.folder import RunFolder, folder_name
from rl_zoo.runs.lock import has_died
from rl_zoo.runs.record import RunRecord, read_stored_record

_FILTERS = ("algo", "env", "status", "name")
_COLUMNS = ("Run", "Status", "Steps", "Done", "Steps/s", "Best score", "Seed", "Name")
_TEXT_COLUMNS = ("Run", "Status", "Name")


def status_of(run: RunFolder, record: RunRecord | None) -> str:
    """Return the status to show for `run`. `record` is None for a folder without a `run.json`, such as RL Zoo's.

    A killed process leaves `running` in its record, which is shown as `died`.
    """
    if record is None:
        return "finished" if run.final_model.is_file() else "unknown"
    if record.status == "running" and has_died(run, record):
        return "died"
    return record.status


def list_runs(options: ListSpec) -> list[dict[str, Any]]:
    """Summarise each run under `options.folder` that passes the filters of `options`."""
    root = Path(options.folder).expanduser()
    if not root.is_dir():
        raise InputError(f"--folder: there is no folder {root}")
    summaries = [summarise(run) for run in find_runs(root)]
    return [summary for summary in summaries if _passes_filters(summary, options)]


def summarise(run: RunFolder) -> dict[str, Any]:
    """Return what `runs --json` prints for `run`: its `run.json` as stored, with its real status and its path."""
    try:
        summary = read_stored_record(run.record)
    except FileNotFoundError:
        summary = {"status": status_of(run, None), "algo": run.algo, "env": run.env_name}
    except (OSError, ValueError, TypeError) as error:
        problem = f"run.json cannot be read: {describe(error)}"
        summary = {"status": "unknown", "algo": run.algo, "env": run.env_name, "error": problem}
    else:
        # A record with other fields than ours, such as a later release may write, is listed as it is.
        with suppress(OSError, ValueError, TypeError, AttributeError):
            summary["status"] = status_of(run, RunRecord.from_stored(summary))
    return summary | {"path": str(run.path)}


def _passes_filters(summary: Mapping[str, Any], options: ListSpec) -> bool:
    for key in _FILTERS:
        wanted = getattr(options, key)
        # Without a record, an env is known only by its folder's name.
        if wanted and folder_name(str(summary.get(key))) != folder_name(wanted):
            return False
    return True


def as_table(summaries: Sequence[Mapping[str, Any]]) -> str:
    """Lay out the summaries in columns, with text to the left and numbers to the right."""
    rows = [_COLUMNS, *map(_cells, summaries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for title, cell, width in zip(_COLUMNS, row, widths, strict=True):
            cells.append(cell.ljust(width) if title in _TEXT_COLUMNS else cell.rjust(width))
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def _cells(summary: Mapping[str, Any]) -> tuple[str, ...]:
    steps = summary.get("timesteps")
    budget = summary.get("total_timesteps")
    fraction_done = None
    if isinstance(steps, int) and budget:
        fraction_done = min(steps / budget, 1)  # The last rollout may overshoot the budget.
    return (
        summary["path"],
        str(summary.get("status")),
        _format_number(steps, ","),
        _format_number(fraction_done, ".0%"),
        _format_number(summary.get("steps_per_second"), ",.0f"),
        _format_number(summary.get("best_mean_reward"), ",.2f"),
        _format_number(summary.get("seed"), ""),
        str(summary.get("name") or ""),
    )


def _format_number(value: object, format_spec: str) -> str:
    return format(value, format_spec) if isinstance(value, int | float) else "-"
