"""The command `python -m rl_zoo.evaluate`, which scores an agent over whole episodes."""

import json
import math
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING

from rl_zoo.cli.agent_flags import EVALUATE, JSON_SCORES, resolve_agent
from rl_zoo.cli.exits import command
from rl_zoo.cli.parsing import parse_command_line
from rl_zoo.config.spec import PlaySpec

if TYPE_CHECKING:
    from rl_zoo.runs.scores import Scores


@command
def evaluate(argv: Sequence[str]) -> None:
    command_line = parse_command_line(EVALUATE, argv)
    spec = resolve_agent(command_line)
    if JSON_SCORES not in command_line.flags:
        print(f"Result: {_score(spec)}")
        return
    # Nothing but the JSON may reach stdout, not even what an env or a library prints.
    with redirect_stdout(sys.stderr):
        scores = _score(spec)
    summary = {"mean_reward": scores.mean_reward, "std_reward": scores.std_reward, "episodes": scores.episodes}
    # JSON has no NaN.
    metrics = {
        key: [value if math.isfinite(value) else None for value in values] for key, values in scores.metrics.items()
    }
    print(json.dumps(summary | asdict(scores) | {"metrics": metrics}))


def _score(spec: PlaySpec) -> "Scores":
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.playing import loading, sessions

    agent = loading.load_agent(spec)
    return sessions.evaluate(agent, spec)


if __name__ == "__main__":
    evaluate()
