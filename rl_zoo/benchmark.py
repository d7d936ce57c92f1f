"""`python -m rl_zoo.benchmark`: score every agent under a folder."""

from collections.abc import Sequence

from rl_zoo.cli.agent_flags import BENCHMARK, parse_flags
from rl_zoo.cli.exits import command


@command
def benchmark(argv: Sequence[str]) -> None:
    choice = parse_flags("benchmark", "Score every agent under a folder.", BENCHMARK, argv, n_timesteps=150_000)
    from rl_zoo.workflows.playing import benchmarking

    benchmarking.benchmark(choice)


if __name__ == "__main__":
    benchmark()
