"""The names of numbered run folders: `STEM_N`, or with `--uuid`, `STEM_N_UUID`. The stem is the env's name."""

import re
from typing import NamedTuple

_PATTERN = re.compile(r"(?P<stem>.+?)_(?P<number>\d+)(_[0-9a-f-]{36})?")


class RunName(NamedTuple):
    """The parts of a name such as `CartPole-v1_3`."""

    stem: str
    number: int


def parse_run_name(name: str) -> RunName | None:
    """Split a folder's name, or return None if it is not that of a numbered run."""
    match = _PATTERN.fullmatch(name)
    if match is None:
        return None
    return RunName(match["stem"], int(match["number"]))
