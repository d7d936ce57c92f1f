"""Writes and reads `log.txt`, which has a run's messages, each line with its time and its step."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rl_zoo.errors import WriteError
from rl_zoo.runs.files import append_text, read_whole_lines, write_text

_STEP_OF_LINE = re.compile(r"\S+ \S+ +(?P<step>[\d,]+)  ")


class MessageLog:
    """Takes messages from the start of a run, and holds them until the run has a folder."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._waiting: list[str] = []
        self._present_step: Callable[[], int] = lambda: 0

    def open(self, path: Path, timesteps: int, present_step: Callable[[], int]) -> None:
        """Go on from `timesteps`. The lines of later steps, which a resumed run will do again, are dropped."""
        if path.exists():
            lines = read_whole_lines(path).decode(errors="replace").split("\n")[:-1]
            write_text(path, "".join(f"{line}\n" for line in lines if _step_of(line) <= timesteps))
        self._path = path
        self._present_step = lambda: max(present_step(), timesteps)  # The model is at 0 until it is restored.
        for message in self._waiting:
            self.add(message)

    def add(self, message: str) -> None:
        if self._path is None:
            self._waiting.append(message)
            return
        prefix = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {self._present_step():>11,}  "
        with suppress(WriteError):  # A full disk must not hide the message that reports it.
            append_text(self._path, "".join(f"{prefix}{line}\n" for line in message.splitlines()))


def last_lines(path: Path, count: int) -> list[str]:
    """Return at most the last `count` lines, and none if there is no such file."""
    if not path.is_file():
        return []
    return read_whole_lines(path).decode(errors="replace").splitlines()[-count:]


def _step_of(line: str) -> int:
    match = _STEP_OF_LINE.match(line)
    return int(match["step"].replace(",", "")) if match else 0
