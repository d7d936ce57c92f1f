"""`rl_zoo NAME`, the same as `python -m rl_zoo.NAME`."""

import importlib
import sys
from collections.abc import Sequence

from rl_zoo import __version__
from rl_zoo.errors import hint

_COMMANDS = {
    "train": "Train one run or many.",
    "tune": "Search for hyperparameters with Optuna.",
    "enjoy": "Watch an agent and print its scores.",
    "evaluate": "Score an agent over whole episodes.",
    "record_video": "Record a video of an agent.",
    "record_training": "Record a video of each of a run's models.",
    "runs": "List the runs under a folder.",
    "report": "Compare runs, in an HTML page.",
    "plot_train": "Draw training curves.",
    "benchmark": "Score every agent under a folder.",
    "push_to_hub": "Push an agent to the Hugging Face Hub.",
    "load_from_hub": "Fetch an agent from the Hugging Face Hub.",
}
_OF_RL_ZOO = ("all_plots", "plot_from_file")


def main(argv: Sequence[str] | None = None) -> None:
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in _COMMANDS or name in _OF_RL_ZOO:
        getattr(importlib.import_module(f"rl_zoo.{'list_runs' if name == 'runs' else name}"), name)(rest)
    elif name in ("-h", "--help"):
        print("usage: rl_zoo COMMAND [flags]\n", *(f"  {key:<17}{text}" for key, text in _COMMANDS.items()), sep="\n")
    elif name == "--version":
        print(f"rl_zoo {__version__}")
    else:
        print(f"error: unknown command {name}{hint(name, _COMMANDS)}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
