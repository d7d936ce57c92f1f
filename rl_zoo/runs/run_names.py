"""The names of numbered run folders: `ENV_N`, or with `--uuid`, `ENV_N_UUID`."""

import re
from typing import NamedTuple

_PATTERN = re.compile(r"(?P<env_name>.+?)_(?P<number>\d+)(_[0-9a-f-]{36})?")


class RunName(NamedTuple):
    """The parts of a name such as `CartPole-v1_3`."""

    env_name: str
    number: int


def parse_run_name(name: str) -> RunName | None:
    """Split a folder's name, or return None if it is not that of a numbered run."""
    match = _PATTERN.fullmatch(name)
    if match is None:
        return None
    return RunName(match["env_name"], int(match["number"]))
