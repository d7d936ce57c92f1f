"""`python -m rl_zoo.evaluate`: score an agent over whole episodes."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict

from rl_zoo.cli.agent_flags import EVALUATE, parse_agent
from rl_zoo.cli.exits import command


@command
def evaluate(argv: Sequence[str]) -> None:
    choice, arguments = parse_agent("evaluate", "Score an agent over whole episodes.", EVALUATE, argv)
    # With --json nothing else may reach stdout, not even what an env prints.
    with redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        from rl_zoo.workflows.playing import loading, sessions

        scores = sessions.evaluate(loading.load_agent(choice), choice)
    summary = {name: getattr(scores, name) for name in ("mean_reward", "std_reward", "episodes")}
    print(json.dumps(summary | asdict(scores)) if arguments.json else f"Result: {scores}")


if __name__ == "__main__":
    evaluate()
