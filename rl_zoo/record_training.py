"""The command `python -m rl_zoo.record_training`, which records a video of each of a run's models."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import RECORD_TRAINING, parse_agent
from rl_zoo.cli.exits import command


@command
def record_training(argv: Sequence[str]) -> None:
    spec = parse_agent(RECORD_TRAINING, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.playing import recording

    recording.record_training(spec)


if __name__ == "__main__":
    record_training()
