"""The command `python -m rl_zoo.runs`, which lists the runs under a folder, and its subcommands."""

import json
from collections.abc import Sequence

from rl_zoo.cli import runs_flags
from rl_zoo.cli.exits import command
from rl_zoo.cli.parsing import parse_options
from rl_zoo.config.spec import ListSpec
from rl_zoo.errors import InputError, hint
from rl_zoo.runs.listing import list_runs
from rl_zoo.workflows.managing import tables
from rl_zoo.workflows.managing.columns import sort_key, sorted_by


@command
def runs(argv: Sequence[str]) -> None:
    if not argv or argv[0].startswith("-"):
        _list(argv)
        return
    from rl_zoo.cli.runs_subcommands import SUBCOMMANDS  # A plain listing should not wait for NumPy.

    if argv[0] not in SUBCOMMANDS:
        raise InputError(f"unexpected argument {argv[0]}{hint(argv[0], SUBCOMMANDS)}")
    SUBCOMMANDS[argv[0]](argv[1:])


def _list(argv: Sequence[str]) -> None:
    spec = parse_options(runs_flags.RUNS, ListSpec, argv)
    key = sort_key(spec.sort) if spec.sort else None
    if spec.watch:
        if spec.json:
            raise InputError("give --watch or --json, not both")
        tables.watch(spec)
    summaries = sorted_by(list_runs(spec), key, spec.reverse)
    if spec.json:
        print(json.dumps(summaries))
    elif summaries:
        print(tables.runs_table(summaries, key))
    else:
        has_filters = spec.algo or spec.env or spec.status or spec.name or spec.tag
        print(f"No runs under {spec.folder}" + (" pass these filters" if has_filters else ""))
