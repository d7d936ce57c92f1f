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

if TYPE_CHECKING:
    from rl_zoo.runs.scores import Scores


@command
def evaluate(argv: Sequence[str]) -> None:
    command_line = parse_command_line(EVALUATE, argv)
    spec = resolve_agent(command_line)
    wants_json = JSON_SCORES in command_line.flags
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.playing import loading, sessions

    if wants_json:
        # Nothing but the JSON may reach stdout, not even what an env or a library prints.
        with redirect_stdout(sys.stderr):
            if spec.all_checkpoints:
                rows = sessions.evaluate_checkpoints(spec)
                data: object = [{"timesteps": steps} | _as_json(scores) for steps, scores in rows]
            else:
                data = _as_json(sessions.evaluate(loading.load_agent(spec), spec))
        print(json.dumps(data))
    elif spec.all_checkpoints:
        for steps, scores in sessions.evaluate_checkpoints(spec):
            print(f"Step {steps:>11,}: {scores}", flush=True)
    else:
        print(f"Result: {sessions.evaluate(loading.load_agent(spec), spec)}")


def _as_json(scores: "Scores") -> dict[str, object]:
    summary = {"mean_reward": scores.mean_reward, "std_reward": scores.std_reward, "episodes": scores.episodes}
    # JSON has no NaN.
    metrics = {
        key: [value if math.isfinite(value) else None for value in values] for key, values in scores.metrics.items()
    }
    return summary | asdict(scores) | {"metrics": metrics}


if __name__ == "__main__":
    evaluate()
