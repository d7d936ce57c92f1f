"""The live table of runs that train side by side, which print nothing themselves."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from rl_zoo.console import live_text
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.listing import Summary, summarise
from rl_zoo.workflows.managing.tables import progress_table

_SECONDS_BETWEEN_PRINTS = 60  # Into a log file.
_MAX_ROWS = 30  # Of a large sweep, the runs that are neither running nor failed are only counted.


class JobTable:
    """Has a row for each job, which it reads from the run's `run.json`."""

    def __init__(self, titles: Sequence[str]) -> None:
        self._rows: list[Summary] = [{"path": title, "status": "waiting"} for title in titles]
        self._live_folders: dict[int, Path] = {}

    def note_start(self, index: int, folder: Path) -> None:
        self._live_folders[index] = folder

    def note_failure(self, index: int) -> None:
        self._rows[index]["status"] = "failed"

    def showing(self) -> AbstractContextManager[None]:
        return live_text(self.text, _SECONDS_BETWEEN_PRINTS, prints_at_once=False)

    def text(self) -> str:
        for index, folder in list(self._live_folders.items()):  # Other threads add to it.
            self._rows[index] = summarise(RunFolder.at(folder))
            if self._rows[index]["status"] != "running":
                self._live_folders.pop(index, None)
        if len(self._rows) <= _MAX_ROWS:
            return progress_table(self._rows)
        counts = {status: sum(row["status"] == status for row in self._rows) for status in ("finished", "waiting")}
        others = [row for row in self._rows if row["status"] not in counts]
        return f"{progress_table(others)}\n{counts['finished']:,} finished, {counts['waiting']:,} waiting"
