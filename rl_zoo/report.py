"""The command `python -m rl_zoo.report`, which compares runs in an HTML page."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.parsing import parse_options
from rl_zoo.cli.report_flags import REPORT
from rl_zoo.config.spec import ReportSpec


@command
def report(argv: Sequence[str]) -> None:
    spec = parse_options(REPORT, ReportSpec, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for matplotlib.
    from rl_zoo.workflows.reporting import writing

    writing.write_report(spec)


if __name__ == "__main__":
    report()
