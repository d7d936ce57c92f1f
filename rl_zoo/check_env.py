"""The command `python -m rl_zoo.check_env`, which says what would go wrong in training on an env."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.parsing import parse_only_flags
from rl_zoo.cli.train_flags import CHECK_ENV


@command
def check_env(argv: Sequence[str]) -> None:
    settings = parse_only_flags(CHECK_ENV, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.checking import checker

    checker.check_env(settings)


if __name__ == "__main__":
    check_env()
