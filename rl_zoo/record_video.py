"""The command `python -m rl_zoo.record_video`, which records a video of an agent."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import RECORD_VIDEO, parse_agent
from rl_zoo.cli.exits import command


@command
def record_video(argv: Sequence[str]) -> None:
    spec = parse_agent(RECORD_VIDEO, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.playing import frames, recording
    from rl_zoo.workflows.playing.loading import load_agent

    frames.prepare_to_render()
    recording.record_video(load_agent(spec), spec)


if __name__ == "__main__":
    record_video()
