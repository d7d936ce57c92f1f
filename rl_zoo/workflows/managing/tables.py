"""Tables of runs on the terminal, printed once or kept current."""

import shutil
import time
from collections.abc import Sequence

from rich.cells import cell_len

from rl_zoo.config.spec import ListSpec
from rl_zoo.console import live_text, on_terminal
from rl_zoo.runs.listing import Summary, list_runs
from rl_zoo.text_tables import aligned_table
from rl_zoo.workflows.managing.columns import COLUMNS, sorted_by

_LISTED = ("run", "status", "steps", "done", "speed", "score", "best", "seed", "started", "left", "size")
_LISTED_IF_ANY = ("name", "tags")
# An evaluation may be an hour old, so a table to watch has the reward in training too. It fits a narrow terminal.
_WATCHED = ("run", "status", "done", "speed", "reward", "score", "left")
_SECONDS_BETWEEN_PRINTS = 5
_SHORTEST_NAME = 12


def runs_table(summaries: Sequence[Summary], sort: str | None = None) -> str:
    keys = [*_LISTED, *(key for key in _LISTED_IF_ANY if any(map(COLUMNS[key].value_of, summaries)))]
    if all(summary["score"] is None for summary in summaries) or sort in ("reward", "training"):
        keys.insert(keys.index("score"), "reward")
    return _table(summaries, keys)


def progress_table(summaries: Sequence[Summary]) -> str:
    """On a narrow terminal, the runs' names lose their start, so that the figures stay in view."""
    table = _table(summaries, _WATCHED)
    excess = max(map(cell_len, table.splitlines())) - shutil.get_terminal_size().columns
    if excess <= 0 or not summaries or not on_terminal():
        return table
    width = max(max(len(summary["path"]) for summary in summaries) - excess, _SHORTEST_NAME)
    return _table([summary | {"path": _end_of(summary["path"], width)} for summary in summaries], _WATCHED)


def _end_of(text: str, width: int) -> str:
    return text if len(text) <= width else "…" + text[1 - width :]


def watch(options: ListSpec) -> None:
    """Keep a table of the runs current until Ctrl-C. Unless it is sorted, those that are running come first."""

    def present_table() -> str:
        summaries = sorted_by(list_runs(options), options.sort, options.reverse)
        if not options.sort:
            summaries.sort(key=lambda summary: summary.get("status") != "running")
        return progress_table(summaries) if summaries else f"No runs under {options.folder} yet"

    with live_text(present_table, _SECONDS_BETWEEN_PRINTS, prints_at_once=True):
        while True:
            time.sleep(_SECONDS_BETWEEN_PRINTS)


def _table(summaries: Sequence[Summary], keys: Sequence[str]) -> str:
    columns = [COLUMNS[key] for key in keys]
    rows = [[column.text_of(summary) for column in columns] for summary in summaries]
    number_columns = [index for index, column in enumerate(columns) if column.is_number]
    return aligned_table([[column.title for column in columns], *rows], number_columns)
