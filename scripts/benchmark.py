"""Times our cores against the installed RL Baselines3 Zoo, in turns, on RL Zoo's own hyperparameter files.

    python scripts/benchmark.py                      # Alien
    python scripts/benchmark.py all --turns 5
    python scripts/benchmark.py all --limits         # how fast the env and the arithmetic would let any trainer be
    python scripts/benchmark.py --dense [RUN]        # our CNN kernels against plain torch; RUN is a trained agent
    python scripts/benchmark.py --evaluation [RUN]   # the share of default evaluation; RUN is a trained Alien agent
    python scripts/benchmark.py --neighbours         # two runs at once, for each algorithm or for those named
    python scripts/benchmark.py --scaling            # --vec-env workers against dummy, on an env that takes 1 ms a step
    python scripts/benchmark.py --batched            # --vec-env native against dummy, on 1,024 CartPoles
    python scripts/benchmark.py --masks              # maskable_ppo against sb3-contrib's
    python scripts/benchmark.py --managing           # runs, report and the dashboard, on many runs and long ones

Each trainer is run through its command line, with evaluation off. The same callback times them all, from the start
of the second rollout, or from just after `learning_starts`, to the end of training. If sbx-rl or rltools is installed,
it joins in where it can do the same work.
Run nothing else meanwhile.
"""

import argparse

from benchmarks.dense import against_dense
from benchmarks.env_backends import batched, scaling
from benchmarks.evaluation import with_evaluation
from benchmarks.limits import limits
from benchmarks.masks import with_masks
from benchmarks.neighbours import NEIGHBOURS, as_neighbours
from benchmarks.peers import against_peers
from benchmarks.work import WORK


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", nargs="*", help=f"all, or any of {', '.join(WORK)} [alien]")
    parser.add_argument("--turns", type=int, default=3)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--limits", action="store_true")
    modes.add_argument("--dense", nargs="?", const="", metavar="RUN")
    modes.add_argument("--evaluation", nargs="?", const="", metavar="RUN")
    modes.add_argument("--neighbours", nargs="*", choices=list(NEIGHBOURS), metavar="NAME")
    modes.add_argument("--scaling", action="store_true")
    modes.add_argument("--batched", action="store_true")
    modes.add_argument("--masks", action="store_true")
    modes.add_argument("--managing", action="store_true")
    arguments = parser.parse_args()
    names = list(WORK) if arguments.work == ["all"] else arguments.work or ["alien"]
    unknown = set(names) - WORK.keys()
    if unknown:
        parser.error(f"unknown work: {', '.join(sorted(unknown))}")

    if arguments.limits:
        limits(names, arguments.turns)
    elif arguments.dense is not None:
        against_dense(arguments.dense, arguments.turns)
    elif arguments.evaluation is not None:
        with_evaluation(arguments.evaluation)
    elif arguments.neighbours is not None:
        as_neighbours(arguments.neighbours or list(NEIGHBOURS), arguments.turns)
    elif arguments.scaling:
        scaling(arguments.turns)
    elif arguments.batched:
        batched(arguments.turns)
    elif arguments.managing:
        from benchmarks.managing import managing_runs  # Only this needs Selenium.

        managing_runs()
    elif arguments.masks:
        with_masks(arguments.turns)
    else:
        against_peers(names, arguments.turns)


if __name__ == "__main__":
    main()
