"""The command lines of `runs` and its subcommands, and of `list`."""

from rl_zoo.cli.flags import Command, Flag
from rl_zoo.config.spec import ListSpec

FOLDER = Flag("-f --folder", "The folder in which to look for runs.", metavar="DIR")
NAME = Flag("--name", "Include only the runs that were trained with this `--name`.", metavar="NAME")
TAG = Flag("--tag", "Include only the runs that have all of these tags.", kind="list", metavar="TAG", since=(0, 2))
_JSON = Flag("--json", "Print JSON in place of text.", kind="switch")

_FINDING = [
    FOLDER,
    Flag("--algo", "Include only the runs of these algorithms.", kind="list", metavar="NAME"),
    Flag("--env", "Include only these envs. The version may be left out, as in `CartPole`.", kind="list", metavar="ID"),
    Flag(
        "--status",
        "Include only the runs with this status: `running`, `finished`, `interrupted` (by a signal), `failed` "
        "(with an error), `died` (its process is gone) or `unknown`.",
        metavar="KIND",
    ),
    NAME,
    TAG,
]

RUNS = Command(
    name="runs",
    groups={
        "finding runs": _FINDING,
        "listing": [
            Flag(
                "--sort",
                "The column to sort by, such as `score`, `started`, `size`, `steps`, `speed`, `left` or `name`. "
                "The best, the newest or the largest comes first.",
                metavar="KEY",
                since=(0, 2),
            ),
            Flag("--reverse", "Turn the order around.", kind="switch", since=(0, 2)),
            Flag("--watch", "Keep the table current until Ctrl-C.", kind="switch", since=(0, 2)),
            Flag("--json", "Instead of a table, print a JSON list of each run's `run.json` and path.", kind="switch"),
        ],
    },
    specs=[ListSpec],
    epilog="`runs show`, `runs diff`, `runs tag`, `runs note` and `runs prune` each have their own `--help`.",
)

SHOW = Command(name="runs show", groups={"printing": [_JSON]}, specs=[ListSpec], usage="RUN [flags]")
DIFF = Command(name="runs diff", groups={"printing": [_JSON]}, specs=[ListSpec], usage="RUN OTHER_RUN [flags]")
TAG_RUN = Command(
    name="runs tag",
    groups={"tagging": [Flag("--remove", "Take these tags off.", kind="switch")]},
    specs=[ListSpec],
    usage="RUN TAG... [flags]",
)
NOTE = Command(name="runs note", groups={}, specs=[ListSpec], usage="RUN TEXT", epilog='The text "" removes the note.')
PRUNE = Command(
    name="runs prune",
    groups={
        "finding runs": _FINDING,
        "freeing space": [
            Flag(
                "--keep-checkpoints", "How many of each run's latest checkpoints to keep.", path=("kept_checkpoints",)
            ),
            Flag("--yes", "Delete. Without this, the files are only listed.", kind="switch"),
        ],
    },
    specs=[ListSpec],
)

LIST = Command(name="list", groups={"printing": [_JSON]}, specs=[ListSpec], usage="algos|envs|experiments [flags]")
