"""The flags that describe a training run. `train` takes them all, and `tune` takes most of them for its trials."""

from collections.abc import Mapping, Sequence

from rl_zoo.cli.flags import GYM_PACKAGES, METRICS, NO_SETTING, NUM_THREADS, TRUST_CODE, Flag

MULTIRUN = Flag(
    "-m --multirun",
    "Train one run for each combination of the overrides that list several values, such as `algo=ppo,a2c`.",
    kind="switch",
    path=NO_SETTING,
)
PRINT_CONFIG = Flag(
    "--print-config",
    "Print every setting and where it came from, and train nothing.",
    kind="switch",
    path=NO_SETTING,
)

_WHAT_TO_TRAIN = [
    Flag("--algo", "The algorithm, such as ppo, a2c, sac or dqn.", metavar="NAME"),
    Flag(
        "--env",
        "The env: a Gymnasium id, or a class or a factory as `FILE.py:Name` or `module:Name`. "
        "`module:Env-v0` imports that module first.",
        metavar="ID",
    ),
    Flag(
        "-conf -c --conf-file",
        "A YAML file, a Python file or a module with an entry of hyperparameters for the env.",
        metavar="FILE",
        default_text="our table for the algorithm, `hyperparams/ALGO.yml`",
    ),
    Flag(
        "-params --hyperparams",
        "Hyperparameters that replace those of the env's entry, as in `-params gamma:0.95 n_envs:4`.",
        kind="pairs",
        metavar="KEY:VALUE",
        path=("hp",),
    ),
    Flag(
        "-n --n-timesteps",
        "The number of env steps to train for, counted over all envs, such as 1e6.",
        default_text="`n_timesteps` of the env's entry",
        path=("hp", "n_timesteps"),
    ),
    Flag("--seed", "The seed of the weights, the envs and all sampling.", default_text="a random one, which is saved"),
    Flag(
        "--resume",
        "Continue the run in the folder RUN from where it stopped. Without RUN, continue the latest run of `--algo` "
        "and `--env`.",
        kind="optional",
        metavar="RUN",
    ),
    Flag(
        "--like",
        "Train again from scratch, with the settings and the seed of the run in this folder. Other flags still win.",
        metavar="RUN",
        since=(0, 2),
    ),
    Flag(
        "-i --trained-agent",
        "Start a new run from the weights and settings of this model file or run folder.",
        metavar="PATH",
    ),
    TRUST_CODE,
    Flag(
        "--truncate-last-trajectory",
        "When `-i` loads a HER replay buffer, whether to treat its unfinished episodes as ended: true or false.",
        metavar="BOOL",
    ),
    PRINT_CONFIG,
]

_MANY_RUNS = [
    Flag("--seeds", "Train one run for each of these seeds.", kind="list"),
    MULTIRUN,
    Flag(
        "--name",
        "A name for the experiment. Repeating a command that has a name skips its finished runs and resumes the rest.",
        metavar="NAME",
    ),
    Flag("--tags", "Words by which to find the run later.", kind="list", metavar="TAG", since=(0, 2)),
    Flag("--note", "What you want to remember about the run.", metavar="TEXT", since=(0, 2)),
    Flag("--n-jobs", "The number of runs that train at the same time, each in a process of its own."),
]

_ENVS = [
    Flag(
        "--env-kwargs",
        "Arguments of the env's constructor, as in `--env-kwargs g:2.0`. They are merged into those of the entry.",
        kind="pairs",
        metavar="KEY:VALUE",
        path=("hp", "env_kwargs"),
    ),
    Flag(
        "--eval-env-kwargs",
        "Arguments of the env's constructor that differ in evaluations. The others stay as in training.",
        kind="pairs",
        metavar="KEY:VALUE",
    ),
    GYM_PACKAGES,
    Flag(
        "--vec-env",
        "How the envs are stepped. `dummy` steps them in turn, in the training process. `workers` divides them among a "
        "process for each core. `subproc` gives each env a fresh process. `native` is the env's own batched form. "
        "`auto` takes `native` if there is no other, and `workers` if that is faster and no code of yours could "
        "notice.",
        metavar="KIND",
    ),
]

_HARDWARE = [
    Flag(
        "--core",
        "Which implementation trains. `fast` is our core, for all but ars, ppo_lstm and trpo. `sb3` is stock "
        "Stable-Baselines3. `auto` takes our core wherever it can, and SB3 otherwise.",
        metavar="KIND",
    ),
    Flag(
        "--device",
        "Where to compute: `cpu`, `cuda`, `cuda:N` for one GPU of several, or `auto`. That takes a GPU if there is "
        "one, except for a small on-policy MLP, which is faster on the CPU.",
        metavar="NAME",
    ),
    NUM_THREADS,
]

_OUR_CORE = [
    Flag(
        "--no-kernels",
        "On a CPU, use plain torch instead of our compiled kernels. It is slower, and only rounding and the random "
        "draws differ.",
        kind="switch",
        path=("kernels",),
        switch_value=False,
    ),
    Flag(
        "--no-cuda-graphs",
        "On a GPU, use plain torch instead of replaying CUDA graphs.",
        kind="switch",
        path=("cuda_graphs",),
        switch_value=False,
    ),
    Flag(
        "--compile",
        "For ppo and a2c, run the update through `torch.compile`. This turns the CPU kernels off.",
        kind="switch",
    ),
    Flag(
        "--bfloat16",
        "For ppo and a2c, run the feature extractor in bfloat16. This turns the CPU kernels off.",
        kind="switch",
    ),
    Flag(
        "--loop",
        "`sync` collects a rollout and then learns from it. `sebulba`, for ppo only, collects the next rollout during "
        "each update, so it learns from data that is one update old.",
        metavar="KIND",
    ),
    Flag(
        "--learner-device",
        "With `--loop sebulba`, the device that runs the updates. `--device` then only chooses actions.",
        metavar="NAME",
        default_text="the same as `--device`",
    ),
    Flag(
        "--env-groups",
        "Split the envs into this many groups that take turns, so that one steps while the policy runs for another.",
        default_text="2 for `--loop sebulba` on Atari or with `--vec-env subproc`, and otherwise 1",
    ),
]

_EVALUATING_AND_SAVING = [
    Flag(
        "--eval-freq",
        "Evaluate the agent every N env steps, and at the end. A negative N turns evaluation off.",
        default_text="25000, or a multiple of it where evaluating would take over 4% of the run",
    ),
    Flag("--eval-episodes", "The number of episodes in each evaluation."),
    Flag(
        "--n-eval-envs",
        "The number of envs that share the episodes of an evaluation.",
        default_text="one for each episode, up to 10; 1 if the env or a wrapper is your own code",
    ),
    Flag("--save-freq", "Save a checkpoint of the model every N env steps.", default_text="no checkpoints"),
    Flag("--keep-checkpoints", "Keep only the latest N checkpoints.", default_text="keep all"),
    Flag(
        "--state-interval",
        "The time between saves of the state that `--resume` needs. A negative value turns these saves off.",
        metavar="SECONDS",
        default_text="600, or longer if saving would take over 4% of the time",
    ),
    Flag("--save-replay-buffer", "Save an off-policy algorithm's replay buffer with the final model.", kind="switch"),
    Flag("-f --log-folder", "The folder for runs. Each run gets a folder `ALGO/ENV_N` inside it.", metavar="DIR"),
    Flag("-uuid --uuid", "Add a random suffix to the name of the run's folder.", kind="switch"),
    Flag(
        "--upload-to",
        "After training, push the final model to the Hugging Face Hub, under this user or organisation.",
        metavar="ORG",
    ),
]

_LOGGING = [
    METRICS,
    Flag("--verbose", "How much to print: 0 is quiet, 1 shows progress, and 2 always adds SB3's tables of statistics."),
    Flag("-P --progress", "Show the progress bar even if the output is not a terminal.", kind="switch"),
    Flag(
        "--log-interval",
        "Log training statistics every N updates, or for an off-policy algorithm every N episodes. -2 turns that off.",
        default_text="the algorithm's own interval",
    ),
    Flag("-tb --tensorboard-log", "Write TensorBoard logs under this folder.", metavar="DIR"),
    Flag("--track", "Log the run to Weights & Biases (W&B).", kind="switch"),
    Flag("--wandb-project-name", "With `--track`, the W&B project to log to.", metavar="NAME"),
    Flag("--wandb-entity", "With `--track`, the W&B user or team that owns the project.", metavar="NAME"),
    Flag("--wandb-group", "With `--track`, the W&B group to put the run in.", metavar="NAME"),
    Flag("-tags --wandb-tags", "With `--track`, the tags to give the run in W&B.", kind="list", metavar="TAG"),
]

# Settings apply in this order, which is why `-n` and `--env-kwargs` win over `-params`.
RUN_FLAGS: Mapping[str, Sequence[Flag]] = {
    "what to train": _WHAT_TO_TRAIN,
    "many runs": _MANY_RUNS,
    "envs": _ENVS,
    "hardware": _HARDWARE,
    "our core": _OUR_CORE,
    "evaluating and saving": _EVALUATING_AND_SAVING,
    "logging": _LOGGING,
}
