"""`python -m rl_zoo.train`: train an agent."""

from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.train_flags import parse_train


@command
def train(argv: Sequence[str]) -> None:
    settings, print_config = parse_train(argv)
    # Imported late, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.config.export import annotated_yaml
    from rl_zoo.workflows import planning, training

    resolved = planning.plan_run(settings)
    if print_config:
        print(annotated_yaml(resolved))
    else:
        training.train(resolved)


if __name__ == "__main__":
    train()
