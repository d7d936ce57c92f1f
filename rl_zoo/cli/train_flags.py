"""The command lines of `train` and `tune`."""

import argparse
from collections.abc import Sequence
from dataclasses import replace

from rl_zoo.cli.flags import ALGO, DEVICE, ENV, GYM_PACKAGES, NUM_THREADS, TRUST_CODE, VERBOSE, Flag, Parser
from rl_zoo.cli.jobs import Request, make_request
from rl_zoo.config.spec import RunSpec, TuneSpec

# In the order in which they apply: `-n` and `--env-kwargs` win over `-params`.
_FLAGS: dict[str, Sequence[Flag]] = {
    "what to train": [
        ALGO,
        ENV,
        Flag("-conf -c --conf-file", "YAML file, Python file or module with hyperparameters [ours]", metavar="FILE"),
        Flag("-params --hyperparams", "hyperparameters that replace the entry's", "pairs", path=("hp",)),
        Flag("-n --n-timesteps", "env steps to train for [the entry's]", path=("hp", "n_timesteps")),
        Flag("--seed", "seed [random, and recorded]"),
        Flag("--resume", "continue this run in its own folder [the latest of --algo and --env]", "optional", "RUN"),
        Flag("-i --trained-agent", "start from this model or run, with its settings", metavar="PATH"),
        TRUST_CODE,
        Flag("--truncate-last-trajectory", "with -i and HER, end the buffer's unfinished episode", metavar="BOOL"),
        Flag("--print-config", "show every setting and where it came from; train nothing", "switch", path=()),
    ],
    "many runs": [
        Flag("--seeds", "one run for each of these seeds", "list"),
        Flag("-m --multirun", "one run for each combination of overrides such as algo=ppo,a2c", "switch", path=()),
        Flag("--name", "with a name, the same command skips finished runs and resumes the others", metavar="NAME"),
        Flag("--n-jobs", "processes that train at once [1]", path=("n_jobs",)),
    ],
    "envs": [
        Flag("--env-kwargs", "arguments of the env, merged into the entry's", "pairs", path=("hp", "env_kwargs")),
        Flag("--eval-env-kwargs", "those that differ in evaluation", "pairs"),
        GYM_PACKAGES,
        Flag("--vec-env", "dummy: one process; subproc: one per env", metavar="KIND"),
    ],
    "hardware": [
        Flag("--core", "fast: our PPO core; sb3: stock SB3; auto: ours where it can", metavar="KIND"),
        DEVICE,
        NUM_THREADS,
    ],
    "the PPO core": [
        Flag("--no-kernels", "use plain torch on a CPU", "switch", path=("kernels",), on=False),
        Flag("--no-cuda-graphs", "use plain torch on a GPU", "switch", path=("cuda_graphs",), on=False),
        Flag("--compile", "run the update through torch.compile", "switch"),
        Flag("--bfloat16", "run the feature extractor in bfloat16", "switch"),
        Flag("--loop", "sync, or sebulba to act while learning, on data one update old", metavar="KIND"),
        Flag("--learner-device", "with sebulba, where to learn [--device]", metavar="NAME"),
        Flag("--env-groups", "groups of envs that take turns [2 for sebulba on Atari or subproc, else 1]"),
    ],
    "evaluating and saving": [
        Flag("--eval-freq", "steps between evaluations; negative is off"),
        Flag("--eval-episodes", "episodes per evaluation"),
        Flag("--n-eval-envs", "envs to evaluate in"),
        Flag("--save-freq", "steps between checkpoints [none]"),
        Flag("--keep-checkpoints", "how many of the latest checkpoints to keep [all]"),
        Flag("--state-interval", "between saves of resume state; negative is off [600, or more]", metavar="SECONDS"),
        Flag("--save-replay-buffer", "save it with the final model", "switch"),
        Flag("-f --log-folder", "where run folders go", metavar="DIR"),
        Flag("-uuid --uuid", "add a random suffix to the run folder", "switch"),
        Flag("--upload-to", "push the final model to the Hub, under this user or organisation", metavar="ORG"),
    ],
    "logging": [
        VERBOSE,
        Flag("-P --progress", "show the progress bar, even off a terminal", "switch"),
        Flag("--log-interval", "updates (on-policy) or episodes between logs; -2 is off [the algorithm's]"),
        Flag("-tb --tensorboard-log", "write TensorBoard logs here", metavar="DIR"),
        Flag("--track", "log to Weights & Biases", "switch"),
        Flag("--wandb-project-name", "W&B project", metavar="NAME"),
        Flag("--wandb-entity", "W&B team", metavar="NAME"),
        Flag("--wandb-group", "W&B group", metavar="NAME"),
        Flag("-tags --wandb-tags", "W&B tags", "list", "TAG"),
    ],
}
_EPILOG = (
    "Hydra overrides mix freely with flags, and win over them: seed=1 hp.learning_rate=1e-4 "
    "'hp.policy_kwargs.net_arch=[64,64]' experiment=quickstart"
)


_STUDY = [
    Flag("--storage", "a database URL, or a journal file named *.log [SQLite, in the study's folder]", metavar="URL"),
    Flag("--study-name", "name of the study and its folder [the env]", metavar="NAME"),
]
_TUNING = [
    Flag("--search-space", "YAML file of what to search [ours]", metavar="FILE"),
    Flag("--n-trials", "trials that this command runs"),
    Flag("--max-total-trials", "stop when the study has this many, failed ones aside"),
    Flag("--timeout", "stop within this time", metavar="SECONDS"),
    Flag("--sampler", "random, tpe, gp, or auto: gp for a space of numbers, else tpe", metavar="KIND"),
    Flag("--pruner", "median, halving, hyperband or none", metavar="KIND"),
    Flag("--n-startup-trials", "random trials at the start, which the median pruner leaves alone"),
    Flag("--n-evaluations", "evaluations of each run [4 to 20, by the budget]"),
    Flag("--seeds-per-trial", "runs that a trial's score is the mean of"),
    Flag("--confirm-seeds", "fresh seeds on which the best trials are compared at the end; 0 skips it"),
    *_STUDY,
    Flag("--optimization-log-path", "where the trials' runs go [the study's folder]", metavar="DIR"),
    Flag("--no-optim-plots", "draw no plots", "switch"),
]
_OPTIMIZE = Flag("-optimize --optimize-hyperparameters", "run `rl_zoo tune` with these flags", "switch", path=())
_TRIAL_ID = Flag("--trial-id", "train this trial of a study, or `best`")
_NOT_FOR_TUNING = ("env", "resume", "upload_to", "print_config", "state_interval", "seeds", "name")


def wants_tuning(argv: Sequence[str]) -> bool:
    return any(word in _OPTIMIZE.names.split() or word == "--optimize" for word in argv)


def parse_train(argv: Sequence[str]) -> Request:
    # As in RL Zoo, the flags of a study are accepted without -optimize.
    hidden = [replace(flag, help=argparse.SUPPRESS) for flag in _TUNING if flag not in _STUDY]
    groups = {**_FLAGS, "studies": [_OPTIMIZE, _TRIAL_ID, *_STUDY, *hidden]}
    return _parse(Parser("train", "Train an agent.", [RunSpec], groups, _EPILOG), argv)


def parse_tune(argv: Sequence[str]) -> Request:
    envs = Flag("--env", "env id; several are tuned together, on normalised scores", "list", "ID", path=("envs",))
    groups = {title: [flag for flag in flags if flag.key not in _NOT_FOR_TUNING] for title, flags in _FLAGS.items()}
    groups = {"the study": [envs, *_TUNING, replace(_OPTIMIZE, help=argparse.SUPPRESS)], **groups}
    epilog = "A hyperparameter that a flag or an override sets is held fixed."
    return _parse(Parser("tune", "Search for hyperparameters with Optuna.", [RunSpec, TuneSpec], groups, epilog), argv)


def _parse(parser: Parser, argv: Sequence[str]) -> Request:
    arguments, flags, words = parser.read(argv)
    # RL Zoo's way to say "the entry's".
    flags = [setting for setting in flags if (setting.path, setting.value) != (("hp", "n_timesteps"), "-1")]
    given = vars(arguments)
    return make_request(flags, words, bool(given["multirun"]), bool(given.get("print_config")))
