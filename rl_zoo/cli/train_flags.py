"""The command lines of `train`, `tune` and `check_env`."""

from collections.abc import Sequence
from dataclasses import replace

from rl_zoo.cli.abbreviations import expand_abbreviations
from rl_zoo.cli.flags import NO_SETTING, Command, Flag
from rl_zoo.cli.parsing import parse_command_line
from rl_zoo.cli.request import Request, make_request
from rl_zoo.cli.run_flags import MULTIRUN, PRINT_CONFIG, RUN_FLAGS
from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import CheckSpec, RunSpec, TuneSpec

_OPTIMIZE = Flag(
    "-optimize --optimize-hyperparameters",
    "Search for hyperparameters instead of training. This is RL Zoo's way to run `tune`.",
    kind="switch",
    path=NO_SETTING,
)
_TRIAL_ID = Flag("--trial-id", "Train with the hyperparameters of a study's trial: its number, or `best`.")
_TUNED_ENVS = Flag(
    "--env",
    "The Gymnasium id of the env. With several ids, one set of hyperparameters is tuned for all, on normalised scores.",
    kind="list",
    metavar="ID",
    default_text=RunSpec.env,
    path=("envs",),
)

_SEARCHING = [
    Flag(
        "--objective",
        "What trials are judged by: the mean `reward`, the `success` rate, or the mean of a key of `--metrics`.",
        metavar="KEY",
        since=(0, 2),
    ),
    Flag("--direction", "Whether the objective is to be at its `max` or at its `min`.", metavar="KIND", since=(0, 2)),
    Flag(
        "--search-space",
        "A YAML file with the hyperparameters to search and their ranges.",
        metavar="FILE",
        default_text="ours for the algorithm, in `configs/search/`",
    ),
    Flag("--n-trials", "The number of trials that this command runs."),
    Flag(
        "--max-total-trials",
        "Stop when the study has N trials, counting those of earlier commands and other workers, but not failed ones.",
        default_text="no limit",
    ),
    Flag(
        "--timeout",
        "Finish within this time, including the final comparison of the best trials.",
        metavar="SECONDS",
        default_text="no limit",
    ),
    Flag(
        "--sampler",
        "How Optuna draws each trial's values: `random`, `tpe`, `gp` for a Gaussian process, or `auto`. That takes "
        "`gp` at first if the space has only ranges of numbers, and `tpe` otherwise.",
        metavar="KIND",
    ),
    Flag(
        "--pruner",
        "How Optuna stops poor trials early: `median`, `halving`, `hyperband`, or `none` to let all finish.",
        metavar="KIND",
    ),
    Flag("--n-startup-trials", "The number of first trials that are drawn at random. The median pruner spares them."),
    Flag(
        "--n-evaluations",
        "How many times each run of a trial is evaluated. A trial can be pruned after any evaluation.",
        default_text="one for every 100,000 steps, but at least 4 and at most 20",
    ),
    Flag("--seeds-per-trial", "Train each trial on this many seeds, and score it by their mean."),
    Flag(
        "--confirm-seeds",
        "At the end, train the best trials again on this many fresh seeds to choose the winner. 0 skips this.",
    ),
    Flag(
        "--optimization-log-path",
        "The folder for the runs of the trials. As in RL Zoo, trial_N in it gets each trial's scores and best model.",
        metavar="DIR",
        default_text="inside the study's folder",
    ),
    Flag("--no-optim-plots", "Do not draw the plots of the study at the end.", kind="switch"),
]

_STUDY_LOCATION = [
    Flag(
        "--storage",
        "Where Optuna keeps the study: a database URL, or a journal file whose name ends in `.log`.",
        metavar="URL",
        default_text="an SQLite file in the study's folder",
    ),
    Flag("--study-name", "The name of the study and of its folder.", metavar="NAME", default_text="the env's id"),
]

# These make no sense for the runs of a study. `tune` has an `--env` of its own, which takes several ids.
_KEYS_ONLY_FOR_TRAIN = ("env", "resume", "upload_to", "print_config", "state_interval", "seeds", "name")


def _hidden(flags: Sequence[Flag]) -> list[Flag]:
    return [replace(flag, hidden=True) for flag in flags]


def _for_trials(flags: Sequence[Flag]) -> list[Flag]:
    return [flag for flag in flags if flag.key not in _KEYS_ONLY_FOR_TRAIN]


TRAIN = Command(
    name="train",
    groups={
        **RUN_FLAGS,
        # As in RL Zoo, the flags of a search are accepted even without -optimize.
        "tuning": [_OPTIMIZE, _TRIAL_ID, *_hidden(_SEARCHING)],
        "where a study is stored": _STUDY_LOCATION,
    },
    specs=[RunSpec, TuneSpec],
    usage="[flags] [key=value ...]",
    epilog="Hydra overrides mix freely with flags, and win over them. For example: `seed=1`, `hp.learning_rate=1e-4`, "
    "`'hp.policy_kwargs.net_arch=[64,64]'` or `experiment=quickstart`.",
)

TUNE = Command(
    name="tune",
    groups={
        "searching": [_TUNED_ENVS, *_SEARCHING, *_hidden([_OPTIMIZE])],
        "where a study is stored": _STUDY_LOCATION,
        **{title: _for_trials(flags) for title, flags in RUN_FLAGS.items()},
    },
    specs=[RunSpec, TuneSpec],
    usage="[flags] [key=value ...]",
    epilog="A hyperparameter that a flag or an override sets is held fixed, and not searched.",
)

_TRAIN_FLAGS = {flag.key: flag for flag in TRAIN.flags}

CHECK_ENV = Command(
    name="check_env",
    groups={
        "the env, as `train` would make it": [
            _TRAIN_FLAGS["env"],
            replace(_TRAIN_FLAGS["algo"], help="The algorithm whose entry gives the env's wrappers and arguments."),
            *(_TRAIN_FLAGS[key] for key in ("conf_file", "hyperparams", "env_kwargs", "gym_packages")),
        ],
        "random play": [
            Flag("-n --steps", "The number of random steps to take."),
            Flag("--timeout", "Stop playing after this time, even with steps left.", metavar="SECONDS"),
            Flag("--seed", "The seed of the env."),
        ],
    },
    specs=[RunSpec, CheckSpec],
    defaults={"seed": 0},
    epilog="The exit status is 0 if the env can be trained on, even with warnings.",
)


def wants_tuning(argv: Sequence[str]) -> bool:
    """Tell whether a `train` command line has `-optimize`, and so has to be parsed as one of `tune`."""
    return any(word in _OPTIMIZE.spellings for word in expand_abbreviations(TRAIN, argv))


def parse_train(argv: Sequence[str]) -> Request:
    """Parse the command line of `train` into the settings of each run that it asks for."""
    return _parse(TRAIN, argv)


def parse_tune(argv: Sequence[str]) -> Request:
    """Parse the command line of `tune` into the study's options and the settings that its trials share."""
    return _parse(TUNE, argv)


def _parse(command: Command, argv: Sequence[str]) -> Request:
    command_line = parse_command_line(command, argv)
    flag_settings = [setting for setting in command_line.settings if not _asks_for_default_budget(setting)]
    return make_request(
        flag_settings,
        overrides=command_line.positionals,
        multirun=MULTIRUN in command_line.flags,
        print_config=PRINT_CONFIG in command_line.flags,
    )


def _asks_for_default_budget(setting: Setting) -> bool:
    """Tell whether `setting` is `-n -1`, which is RL Zoo's way to leave the budget to the entry."""
    return setting.path == ("hp", "n_timesteps") and setting.value == "-1"
