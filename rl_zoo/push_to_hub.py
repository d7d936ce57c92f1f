"""`python -m rl_zoo.push_to_hub`: push an agent to the Hugging Face Hub."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import PUSH, parse_agent
from rl_zoo.cli.exits import command


@command
def push_to_hub(argv: Sequence[str]) -> None:
    choice, _ = parse_agent("push_to_hub", "Push an agent to the Hugging Face Hub.", PUSH, argv)
    from rl_zoo.workflows.sharing import pushing

    pushing.push(choice)


if __name__ == "__main__":
    push_to_hub()
