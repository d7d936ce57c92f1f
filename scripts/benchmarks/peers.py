"""Our cores against RL Baselines3 Zoo, SBX and RLtools, on RL Zoo's own hyperparameter files."""

import importlib.util
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measuring import NO_EVALUATION, compare, run_module
from benchmarks.work import WORK, Work

# The module that has to be installed for each peer, and the script that trains with it.
PEERS = {"SBX": ("sbx", "benchmarks.sbx_train"), "RLtools": ("rltools", "benchmarks.rltools_train")}


def against_peers(names: Sequence[str], turns: int) -> None:
    print("Ours / RL Zoo / SBX / RLtools\n\n| Work | Ratio | Steps/s | Peak MB | Steps | Whole process, s |")
    print("|---|---|---|---|---|---|")
    for name in names:
        print(_row(WORK[name], turns), flush=True)


def _row(work: Work, turns: int) -> str:
    flags = work.flags(work.steps)
    # This is RL Zoo's id for a game with 4 frames a step and no sticky actions.
    zoo3_env = work.env.replace("-v5", "NoFrameskip-v4")
    trainers = {
        "ours": ["rl_zoo.train", *flags, "--env", work.env],
        "RL Zoo": ["rl_zoo3.train", *flags, "--env", zoo3_env],
    }
    for peer in work.peers:
        package, script = PEERS[peer]
        if importlib.util.find_spec(package):
            trainers[peer] = [script, *flags, "--env", work.env]
    title = work.title
    if work.may_take_workers and _backend_of_plain_command(trainers["ours"]) == "workers":
        trainers["ours"] += ["--vec-env", "workers"]
        title += ", in workers"
    print(title, file=sys.stderr)
    results = compare(trainers, turns)

    def cell(field: str) -> str:
        return " / ".join(f"{getattr(result, field):,.0f}" for result in results.values())

    ratio = results["ours"].steps_per_second / results["RL Zoo"].steps_per_second
    cells = [title, f"{ratio:.1f}x", cell("steps_per_second"), cell("peak_megabytes")]
    cells += [f"{work.steps:,}", cell("process_seconds")]
    return f"| {' | '.join(cells)} |"


def _backend_of_plain_command(arguments: Sequence[str]) -> str:
    """Train once and see what `--vec-env auto` takes. In a timed run, the timing callback would make it `dummy`."""
    with tempfile.TemporaryDirectory() as folder:
        run_module([*arguments, *NO_EVALUATION], folder)
        (record,) = Path(folder).rglob("run.json")
        return json.loads(record.read_text(encoding="utf-8"))["vec_env"]
