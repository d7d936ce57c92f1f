"""`python -m rl_zoo.plot_train`: draw training curves."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.flags import parse_options
from rl_zoo.cli.report_flags import PLOT
from rl_zoo.config.spec import ReportSpec


@command
def plot_train(argv: Sequence[str]) -> None:
    choice = parse_options("plot_train", "Draw training curves.", ReportSpec, PLOT, argv)
    from rl_zoo.workflows.reporting import plotting

    plotting.plot_training(choice)


if __name__ == "__main__":
    plot_train()
