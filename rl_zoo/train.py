"""The command `python -m rl_zoo.train`, which trains one run or many."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.train_flags import parse_train, wants_tuning
from rl_zoo.tune import tune


@command
def train(argv: Sequence[str]) -> None:
    if wants_tuning(argv):
        tune(argv)
        return
    request = parse_train(argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.experiments import dispatch

    # No study runs here. `request.tuning` only says how many jobs run at once, and which trial `--trial-id` means.
    dispatch.train(request.settings_per_job, request.tuning, request.launch, request.print_config)


if __name__ == "__main__":
    train()
