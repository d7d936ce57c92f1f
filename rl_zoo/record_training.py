"""`python -m rl_zoo.record_training`: record a video of each of a run's models."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import RECORD, parse_agent
from rl_zoo.cli.exits import command


@command
def record_training(argv: Sequence[str]) -> None:
    choice, _ = parse_agent("record_training", "Record a video of each of a run's models.", RECORD, argv)
    from rl_zoo.workflows.playing import recording

    recording.record_training(choice)


if __name__ == "__main__":
    record_training()
