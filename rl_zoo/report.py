"""`python -m rl_zoo.report`: compare runs."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.flags import parse_options
from rl_zoo.cli.report_flags import REPORT
from rl_zoo.config.spec import ReportSpec


@command
def report(argv: Sequence[str]) -> None:
    choice = parse_options("report", "Compare runs, in an HTML page.", ReportSpec, REPORT, argv)
    from rl_zoo.workflows.reporting import writing

    writing.write_report(choice)


if __name__ == "__main__":
    report()
