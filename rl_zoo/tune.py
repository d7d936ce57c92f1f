"""The command `python -m rl_zoo.tune`, which searches for hyperparameters with Optuna."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.train_flags import parse_tune


@command
def tune(argv: Sequence[str]) -> None:
    request = parse_tune(argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.tuning import study

    study.tune(request.settings, request.tuning, request.launch)


if __name__ == "__main__":
    tune()
