"""The command `python -m rl_zoo.runs`, which lists the runs under a folder."""

import json
from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.parsing import parse_options
from rl_zoo.cli.report_flags import RUNS
from rl_zoo.config.spec import ListSpec
from rl_zoo.runs.listing import as_table, list_runs


@command
def runs(argv: Sequence[str]) -> None:
    spec = parse_options(RUNS, ListSpec, argv)
    records = list_runs(spec)
    if spec.json:
        print(json.dumps(records))
    elif records:
        print(as_table(records))
    else:
        print(f"No runs under {spec.folder}")
