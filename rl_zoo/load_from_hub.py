"""`python -m rl_zoo.load_from_hub`: fetch an agent from the Hugging Face Hub."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import DOWNLOAD, parse_flags
from rl_zoo.cli.exits import command


@command
def load_from_hub(argv: Sequence[str]) -> None:
    choice = parse_flags("load_from_hub", "Fetch an agent from the Hugging Face Hub.", DOWNLOAD, argv)
    from rl_zoo.saving.hub import download as downloading

    downloading.download(choice)


if __name__ == "__main__":
    load_from_hub()
