"""`python -m rl_zoo.record_video`: record a video of an agent."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import RECORD, parse_agent
from rl_zoo.cli.exits import command


@command
def record_video(argv: Sequence[str]) -> None:
    choice, _ = parse_agent("record_video", "Record a video of an agent.", RECORD, argv)
    from rl_zoo.workflows.playing import recording

    recording.record_video(choice)


if __name__ == "__main__":
    record_video()
