"""The command lines of the commands that compare runs: `report`, `dashboard` and `plot_train`."""

from dataclasses import replace

from rl_zoo.cli.flags import NO_SETTING, Command, Flag
from rl_zoo.cli.runs_flags import FOLDER, NAME, TAG
from rl_zoo.config.spec import DashboardSpec, ReportSpec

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
    NAME,
    replace(TAG, path=("tags",)),
    Flag("-max --max-timesteps", "Leave out everything that happened after step N of a run."),
]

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

DASHBOARD = Command(
    name="dashboard",
    groups={
        "serving": [
            FOLDER,
            Flag("--port", "The port to listen on. 0 takes any that is free."),
            Flag(
                "--host",
                "The address to listen on. With any but a loopback address, whoever can reach it can read your runs.",
                metavar="ADDRESS",
            ),
            Flag(
                "--allow-host",
                "Further names under which browsers may ask for it, such as that of a proxy.",
                kind="list",
                metavar="NAME",
            ),
        ]
    },
    specs=[DashboardSpec],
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
