"""`python -m rl_zoo.enjoy`: watch an agent and print its scores."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import ENJOY, parse_agent
from rl_zoo.cli.exits import command


@command
def enjoy(argv: Sequence[str]) -> None:
    choice, _ = parse_agent("enjoy", "Watch an agent and print its scores.", ENJOY, argv)
    from rl_zoo.workflows.playing import loading, sessions

    sessions.enjoy(loading.load_agent(choice), choice)


if __name__ == "__main__":
    enjoy()
