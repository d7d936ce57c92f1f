"""The command `python -m rl_zoo.benchmark`, which scores every agent under a folder."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import BENCHMARK, parse_without_run
from rl_zoo.cli.exits import command


@command
def benchmark(argv: Sequence[str]) -> None:
    spec = parse_without_run(BENCHMARK, argv)
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.playing import benchmarking

    benchmarking.benchmark(spec)


if __name__ == "__main__":
    benchmark()
