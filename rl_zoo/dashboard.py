"""The command `python -m rl_zoo.dashboard`, which shows the runs under a folder in a web browser."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.parsing import parse_options
from rl_zoo.cli.report_flags import DASHBOARD
from rl_zoo.config.spec import DashboardSpec


@command
def dashboard(argv: Sequence[str]) -> None:
    spec = parse_options(DASHBOARD, DashboardSpec, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for the web framework.
    from rl_zoo.workflows.dashboard import server

    server.serve(spec)


if __name__ == "__main__":
    dashboard()
