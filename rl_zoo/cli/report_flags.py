"""The command lines of `report` and `plot_train`."""

from rl_zoo.cli.flags import Flag

_RUNS = [
    Flag("-f --exp-folder --exp-folders", "where to look for runs [logs]", "list", "DIR", path=("folders",)),
    Flag("-a --algo --algos", "only these algorithms", "list", "NAME"),
    Flag("-e --env", "only these envs; the version may be left out", "list", "ID", path=("envs",)),
    Flag("-l --labels", "a name for each folder, which keeps their runs apart", "list", "TEXT"),
    Flag("--name", "only this experiment", metavar="NAME"),
    Flag("-max --max-timesteps", "leave out what came after this step"),
]
REPORT = [
    *_RUNS,
    Flag("-o --output", "folder to write to [FOLDER/report]", metavar="DIR"),
    Flag("-k --key", "results or successes of the evaluations, or the training episodes", metavar="KIND"),
    Flag("--no-display --no-million -print --print-n-trials", "accepted from RL Zoo's all_plots", "switch", path=()),
]
PLOT = [
    *_RUNS,
    Flag("-o --output", "save to this file, instead of opening a window", metavar="FILE"),
    Flag("-x --x-axis", "steps, episodes or time", metavar="KIND"),
    Flag("-y --y-axis", "reward, length or success", metavar="KIND"),
    Flag("-w --episode-window", "episodes in the moving average [a tenth of a run's, up to 100]"),
    Flag("--figsize", "width and height, in inches [7 4.5]", "list", "INCHES"),
    Flag("--fontsize", "size of the text"),
]
