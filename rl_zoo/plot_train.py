"""The command `python -m rl_zoo.plot_train`, which draws training curves."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.parsing import parse_options
from rl_zoo.cli.report_flags import PLOT_TRAIN
from rl_zoo.config.spec import ReportSpec


@command
def plot_train(argv: Sequence[str]) -> None:
    spec = parse_options(PLOT_TRAIN, ReportSpec, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for matplotlib.
    from rl_zoo.workflows.reporting import plotting

    plotting.plot_training(spec)


if __name__ == "__main__":
    plot_train()
