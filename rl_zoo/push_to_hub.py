"""The command `python -m rl_zoo.push_to_hub`, which pushes an agent to the Hugging Face Hub."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import PUSH_TO_HUB, parse_agent
from rl_zoo.cli.exits import command


@command
def push_to_hub(argv: Sequence[str]) -> None:
    spec = parse_agent(PUSH_TO_HUB, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.sharing import pushing

    pushing.push(spec)


if __name__ == "__main__":
    push_to_hub()
