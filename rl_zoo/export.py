"""The command `python -m rl_zoo.export`, which writes an agent's policy as an ONNX file."""

from collections.abc import Sequence
from dataclasses import replace

from rl_zoo.cli.agent_flags import EXPORT, parse_agent
from rl_zoo.cli.exits import command
from rl_zoo.errors import needing_extra


@command
def export(argv: Sequence[str]) -> None:
    spec = replace(parse_agent(EXPORT, argv), device="cpu")
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    with needing_extra():
        from rl_zoo.workflows.exporting import exporter
    from rl_zoo.workflows.playing.loading import load_agent

    exporter.export(load_agent(spec), spec)


if __name__ == "__main__":
    export()
