"""`python -m rl_zoo.runs`: list the runs under a folder."""

import json
from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.flags import Flag, parse_options
from rl_zoo.config.spec import ListSpec
from rl_zoo.runs.listing import as_table, list_runs

_FLAGS = [
    Flag("-f --folder", "where to look", metavar="DIR"),
    Flag("--algo", "only this algorithm", metavar="NAME"),
    Flag("--env", "only this env", metavar="ID"),
    Flag("--status", "only running, finished, interrupted, failed or died", metavar="KIND"),
    Flag("--name", "only this experiment", metavar="NAME"),
    Flag("--json", "print a JSON list of each run.json, plus its path", "switch"),
]


@command
def runs(argv: Sequence[str]) -> None:
    choice = parse_options("runs", "List the runs under a folder.", ListSpec, _FLAGS, argv)
    records = list_runs(choice)
    print(json.dumps(records) if choice.json else as_table(records) if records else f"No runs under {choice.folder}")
