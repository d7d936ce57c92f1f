"""The command `python -m rl_zoo.load_from_hub`, which fetches an agent from the Hugging Face Hub."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import LOAD_FROM_HUB, parse_without_run
from rl_zoo.cli.exits import command


@command
def load_from_hub(argv: Sequence[str]) -> None:
    spec = parse_without_run(LOAD_FROM_HUB, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for the Hub's client.
    if spec.names_cleanrl_repo:
        from rl_zoo.saving.hub.cleanrl import download
    else:
        from rl_zoo.saving.hub.download import download
    download(spec)


if __name__ == "__main__":
    load_from_hub()
