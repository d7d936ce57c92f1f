"""`python -m rl_zoo.train`: train an agent."""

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
    # Imported late, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.config.export import annotated_yaml
    from rl_zoo.workflows import planning, training

    settings = request.settings
    if request.tuning.trial_id is not None:
        from rl_zoo.workflows.tuning.reusing import with_trial

        settings = with_trial(settings, request.tuning)
    resolved = planning.plan_run(settings)
    if request.print_config:
        print(annotated_yaml(resolved))
    else:
        training.train(resolved)


if __name__ == "__main__":
    train()
