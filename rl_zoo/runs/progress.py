"""Writes and reads `progress.csv`, which has a column for each scalar that a run has logged, under SB3's name."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rl_zoo.runs.files import append_text, read_whole_lines, write_text
from rl_zoo.text_tables import csv_text

if TYPE_CHECKING:
    import pandas as pd

STEP_COLUMN = "time/total_timesteps"

_MAX_TRAINING_ROWS = 5000


class ProgressFile:
    """Has a row for each time that the logger is dumped, unless that is more often than a plot could show.

    The budget is cut into `_MAX_TRAINING_ROWS` stretches, of which each gets at most one row, and one more for each
    evaluation. A value that is held back goes into the next row, unless a newer one replaces it. So a scalar that is
    seldom logged is not lost.
    """

    def __init__(self, path: Path, budget: int, timesteps: int) -> None:
        """Go on from `timesteps`. The rows of later steps, which a resumed run will do again, are dropped."""
        self._path = path
        self._steps_per_row = max(budget // _MAX_TRAINING_ROWS, 1)
        self._last_stretch = timesteps // self._steps_per_row if timesteps else -1
        self._held_back: dict[str, str] = {}
        self._columns, rows = self._read()
        self._rewrite([row for row in rows if timesteps and row and int(row[0]) <= timesteps])

    def add(self, timesteps: int, scalars: Mapping[str, float]) -> None:
        self._held_back |= {key: _as_text(value) for key, value in scalars.items()}
        self._held_back[STEP_COLUMN] = str(timesteps)
        stretch = timesteps // self._steps_per_row
        if stretch > self._last_stretch:
            self._last_stretch = stretch
            self.flush()
        elif self._steps_per_row == 1 or any(key.startswith("eval/") for key in scalars):
            self.flush()

    def flush(self) -> None:
        """Write the values that are held back, if there are any."""
        cells, self._held_back = self._held_back, {}
        if not cells:
            return
        if not cells.keys() <= set(self._columns):
            _, rows = self._read()
            self._columns += [key for key in cells if key not in self._columns]
            self._rewrite(rows)
        append_text(self._path, ",".join(cells.get(column, "") for column in self._columns) + "\n")

    def _read(self) -> tuple[list[str], list[list[str]]]:
        if not self._path.exists():
            return [STEP_COLUMN], []
        columns, *rows = list(csv.reader(io.StringIO(read_whole_lines(self._path).decode()))) or [[]]
        if columns[:1] != [STEP_COLUMN]:  # Something else has written over it.
            return [STEP_COLUMN], []
        return columns, rows

    def _rewrite(self, rows: list[list[str]]) -> None:
        lines = [",".join(row) + "," * (len(self._columns) - len(row)) + "\n" for row in rows]
        write_text(self._path, csv_text([self._columns]) + "".join(lines))


def read_progress(path: Path) -> "pd.DataFrame":
    """Read our file or SB3's. A scalar that a row does not have is NaN."""
    import pandas as pd  # A run that only writes should not wait for it.

    return pd.read_csv(io.BytesIO(read_whole_lines(path)), index_col=False)


def _as_text(value: float) -> str:
    """Eight digits are as many as a float32 has. A count keeps all of its own."""
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e15 else f"{value:.8g}"
