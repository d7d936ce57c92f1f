"""The command `python -m rl_zoo.enjoy`, which plays an agent in a window and prints its scores."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import ENJOY, parse_agent
from rl_zoo.cli.exits import command


@command
def enjoy(argv: Sequence[str]) -> None:
    spec = parse_agent(ENJOY, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.playing import loading, sessions

    agent = loading.load_agent(spec)
    sessions.enjoy(agent, spec)


if __name__ == "__main__":
    enjoy()
