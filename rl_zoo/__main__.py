"""The program `rl_zoo`. Its `rl_zoo NAME` does the same as `python -m rl_zoo.NAME`."""

import importlib
import sys
from collections.abc import Sequence

from rl_zoo import __version__
from rl_zoo.cli.summaries import SUMMARIES
from rl_zoo.errors import hint

# These commands of RL Zoo still answer, but `--help` does not list them.
_ZOO3_COMMANDS = ("all_plots", "plot_from_file")
# A package has the name `runs`, and Python has a `list` of its own.
_OTHER_PLACES = {"runs": ("list_runs", "runs"), "list": ("list", "list_offerings")}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command that the first word of `argv` names, with the other words."""
    if argv is None:
        argv = sys.argv[1:]
    name = argv[0] if argv else "--help"
    if name in SUMMARIES or name in _ZOO3_COMMANDS:
        _run_command(name, list(argv[1:]))
    elif name in ("-h", "--help"):
        _print_help()
    elif name == "--version":
        print(f"rl_zoo {__version__}")
    else:
        print(f"error: unknown command {name}{hint(name, SUMMARIES)}", file=sys.stderr)
        sys.exit(2)


def _run_command(name: str, argv: Sequence[str]) -> None:
    """Call the function `name` of the module `name`, unless `_OTHER_PLACES` has it."""
    module_name, function_name = _OTHER_PLACES.get(name, (name, name))
    entry_point = getattr(importlib.import_module(f"rl_zoo.{module_name}"), function_name)
    entry_point(argv)


def _print_help() -> None:
    print("usage: rl_zoo COMMAND [flags]\n")
    for name, summary in SUMMARIES.items():
        print(f"  {name:<17}{summary}")
    print("\n`rl_zoo COMMAND --help` explains the flags of a command.")


if __name__ == "__main__":
    main()
