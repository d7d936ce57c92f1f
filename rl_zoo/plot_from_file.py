"""The command `python -m rl_zoo.plot_from_file`, which only tells RL Zoo's users what has taken its place."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.errors import InputError


@command
def plot_from_file(argv: Sequence[str]) -> None:
    raise InputError("use `python -m rl_zoo.report -f logs -o DIR`, which draws these plots straight from the runs")


if __name__ == "__main__":
    plot_from_file()
