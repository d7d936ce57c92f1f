"""The columns of a table of runs, for the terminal and for the dashboard."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from rl_zoo.errors import InputError, hint
from rl_zoo.runs.listing import Summary


class Column(NamedTuple):
    """`value_of` gives what the column is sorted by, a number or a text, or None. `format` is for that value."""

    title: str
    value_of: Callable[[Summary], Any]
    format: Callable[[Any], str] = str
    is_number: bool = True

    def text_of(self, summary: Summary) -> str:
        value = self.value_of(summary)
        if value is None:
            return "-" if self.is_number else ""
        return self.format(value)


def format_size(n_bytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if n_bytes < 999.5:
            return f"{n_bytes:.1f} {unit}" if n_bytes < 10 and unit != "B" else f"{n_bytes:.0f} {unit}"
        n_bytes /= 1000
    return f"{n_bytes:,.1f} TB"


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def _format_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M")


def _number(title: str, key: str, format_value: Callable[[Any], str]) -> Column:
    return Column(title, lambda summary: _number_at(summary, key), format_value)


def _number_at(summary: Summary, key: str) -> float | None:
    """A record may be damaged, or from a later release."""
    value = summary.get(key)
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def _text(title: str, key: str) -> Column:
    return Column(title, lambda summary: str(summary.get(key) or "") or None, is_number=False)


def _share_done(summary: Summary) -> float | None:
    steps = _number_at(summary, "timesteps")
    budget = _number_at(summary, "total_timesteps")
    if steps is None or not budget:
        return None
    return min(steps / budget, 1)  # The last rollout may overshoot the budget.


def _start(summary: Summary) -> float | None:
    try:
        return datetime.fromisoformat(summary["start_time"]).timestamp()
    except (KeyError, TypeError, ValueError):
        return None


def _tags(summary: Summary) -> str | None:
    return ",".join(map(str, summary.get("tags") or ())) or None


COLUMNS = {
    "run": _text("Run", "path"),
    "algo": _text("Algo", "algo"),
    "env": _text("Env", "env"),
    "status": _text("Status", "status"),
    "steps": _number("Steps", "timesteps", "{:,}".format),
    "done": Column("Done", _share_done, "{:.0%}".format),
    "speed": _number("Steps/s", "steps_per_second", "{:,.0f}".format),
    "reward": _number("Training", "training_mean_reward", "{:,.2f}".format),
    "score": _number("Score", "score", "{:,.2f}".format),
    "best": _number("Best score", "best_mean_reward", "{:,.2f}".format),
    "seed": _number("Seed", "seed", str),
    "started": Column("Started", _start, _format_time),
    "left": _number("Left", "seconds_left", format_duration),
    "size": _number("Size", "size", format_size),
    "name": _text("Name", "name"),
    "tags": Column("Tags", _tags, is_number=False),
    "note": _text("Note", "note"),
}
"""Each column under the key that `--sort` takes."""

_OTHER_KEYS = {"path": "run", "timesteps": "steps", "steps/s": "speed", "training": "reward", "start": "started"}
# The first of these is the most wanted at the top: the best, the newest, the largest.
_SORTED_FROM_THE_TOP = ("steps", "done", "speed", "reward", "score", "best", "started", "left", "size")


def sort_key(name: str) -> str:
    """Return the key of `COLUMNS` that the user's `name` stands for."""
    key = name.strip().lower()
    key = _OTHER_KEYS.get(key, key)
    if key not in COLUMNS:
        raise InputError(f"--sort: there is no column {name}{hint(name, COLUMNS) or f'; choose from {_all_keys()}'}")
    return key


def sorted_by(summaries: Sequence[Summary], name: str | None, reverse: bool = False) -> list[Summary]:
    """Sort by the column `name`, or else keep the order of the folders. Runs without a value come last."""
    if name is None or sort_key(name) == "run":  # Folders are found in their natural order, with 9 before 10.
        return list(reversed(summaries) if reverse else summaries)
    key = sort_key(name)
    value_of = COLUMNS[key].value_of
    known = [summary for summary in summaries if value_of(summary) is not None]
    unknown = [summary for summary in summaries if value_of(summary) is None]
    return sorted(known, key=value_of, reverse=(key in _SORTED_FROM_THE_TOP) != reverse) + unknown


def _all_keys() -> str:
    return ", ".join(COLUMNS)
