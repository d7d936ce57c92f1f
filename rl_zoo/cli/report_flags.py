"""The command lines of the commands that read run folders: `runs`, `report` and `plot_train`."""

from rl_zoo.cli.flags import NO_SETTING, Command, Flag
from rl_zoo.config.spec import ListSpec, ReportSpec

_NAME = Flag("--name", "Include only the runs that were trained with this `--name`.", metavar="NAME")

_CHOOSING_RUNS = [
    Flag(
        "-f --exp-folder --exp-folders",
        "The folders in which to look for runs.",
        kind="list",
        metavar="DIR",
        path=("folders",),
    ),
    Flag("-a --algo --algos", "Include only these algorithms.", kind="list", metavar="NAME"),
    Flag(
        "-e --env",
        "Include only these envs. The version may be left out, as in `CartPole`.",
        kind="list",
        metavar="ID",
        path=("envs",),
    ),
    Flag(
        "-l --labels",
        "A label for each folder of `-f`. Runs with different labels are never pooled.",
        kind="list",
        metavar="TEXT",
    ),
    _NAME,
    Flag("-max --max-timesteps", "Leave out everything that happened after step N of a run."),
]

RUNS = Command(
    name="runs",
    groups={
        "listing": [
            Flag("-f --folder", "The folder in which to look for runs.", metavar="DIR"),
            Flag("--algo", "Include only the runs of this algorithm.", metavar="NAME"),
            Flag("--env", "Include only the runs on this env.", metavar="ID"),
            Flag(
                "--status",
                "Include only the runs with this status: `running`, `finished`, `interrupted` (by a signal), `failed` "
                "(with an error), `died` (its process is gone) or `unknown`.",
                metavar="KIND",
            ),
            _NAME,
            Flag("--json", "Instead of a table, print a JSON list of each run's `run.json` and path.", kind="switch"),
        ]
    },
    specs=[ListSpec],
)

REPORT = Command(
    name="report",
    groups={
        "choosing runs": _CHOOSING_RUNS,
        "reporting": [
            Flag(
                "-o --output",
                "The folder to write the report to.",
                metavar="DIR",
                default_text="`report` in the first folder of `-f`",
            ),
            Flag(
                "-k --key",
                "What to compare: `results` for the returns of evaluations, `successes` for their success rate, "
                "`training` for the returns of training episodes, or a key of `--metrics` for its mean in evaluations.",
                metavar="KIND",
                default_text="`results`, or `training` if nothing was evaluated",
            ),
            Flag("-min --min-timesteps", "Leave out the runs that have fewer than N steps.", since=(0, 2)),
            Flag("-median --median", "Add each group's median to the table of scores.", kind="switch", since=(0, 2)),
            Flag(
                "--no-display --no-million -print --print-n-trials",
                "These have no effect. They are accepted so that commands for RL Zoo's `all_plots` work.",
                kind="switch",
                path=NO_SETTING,
            ),
        ],
    },
    specs=[ReportSpec],
)

PLOT_TRAIN = Command(
    name="plot_train",
    groups={
        "choosing runs": _CHOOSING_RUNS,
        "plotting": [
            Flag(
                "-o --output",
                "Save the plot to this file, such as `curves.png`.",
                metavar="FILE",
                default_text="show it in a window",
            ),
            Flag("-x --x-axis", "What to plot against: env `steps`, `episodes`, or wall `time`.", metavar="KIND"),
            Flag(
                "-y --y-axis",
                "What to plot of each episode: its `reward`, `length`, `success`, or a key of `--metrics`.",
                metavar="KIND",
            ),
            Flag(
                "-w --episode-window",
                "The number of episodes in the moving average.",
                default_text="a tenth of a run's episodes, up to 100",
            ),
            Flag("--figsize", "The width and the height of each env's plot.", kind="list", metavar="INCHES"),
            Flag("--fontsize", "The size of the text, in points."),
        ],
    },
    specs=[ReportSpec],
)
