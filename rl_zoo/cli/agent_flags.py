"""The command lines of the commands that play, record or share a saved agent."""

from collections.abc import Sequence
from dataclasses import replace

from rl_zoo.cli.flags import GYM_PACKAGES, METRICS, NO_SETTING, NUM_THREADS, TRUST_CODE, Command, Flag
from rl_zoo.cli.parsing import CommandLine, parse_command_line, parse_only_flags
from rl_zoo.config.resolve import resolve_play
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.spec import PlaySpec
from rl_zoo.errors import InputError

_ALGO = Flag("--algo", "The algorithm that the agent was trained with.", metavar="NAME")
_ENV = Flag("--env", "The env that the agent was trained on, as `train` takes it.", metavar="ID")
_VERBOSE = Flag("--verbose", "How much to print: 0 leaves out the messages about progress, and 1 shows them.")
_EPISODES = Flag("--episodes", "The number of whole episodes to score the agent on.")
_METRICS = replace(METRICS, default_text="those that the agent was trained with")
_VIDEO_LENGTH = Flag("-n --n-timesteps", "The number of steps to record of each model.")
_NO_RENDER_IGNORED = Flag("--no-render", "Has no effect, since recording opens no window.", kind="switch")
_ORGANIZATION = Flag("-orga --organization", "The user or organisation on the Hub that owns the repo.", metavar="NAME")
_REPO_NAME = Flag("-name --repo-name", "The name of the repo on the Hub.", metavar="NAME", default_text="`ALGO-ENV`")

JSON_SCORES = Flag(
    "--json",
    "Print the scores as one JSON object. All other output then goes to stderr.",
    kind="switch",
    path=NO_SETTING,
)

_CHOOSING_AN_AGENT = [
    _ALGO,
    _ENV,
    Flag(
        "-f --folder",
        "The folder in which to look for the run, as `ALGO/ENV_N`, or the run's own folder.",
        metavar="DIR",
        default_text="logs, and then rl-trained-agents",
    ),
    Flag(
        "--exp-id",
        "The number at the end of the run's folder name. 0 takes the latest run that has a model. -1 takes a model "
        "that lies directly in `FOLDER/ALGO`.",
    ),
    Flag("--load-best", "Load the model with the best evaluation instead of the final one.", kind="switch"),
    Flag("--load-checkpoint", "Load the checkpoint that was saved at step N instead of the final model."),
    Flag("--load-last-checkpoint", "Load the latest checkpoint instead of the final model.", kind="switch"),
    TRUST_CODE,
    Flag(
        "--custom-objects",
        "Has no effect. RL Zoo needs it for old models, which load here without it.",
        kind="switch",
        path=NO_SETTING,
    ),
]

_FROM_CLEANRL = [
    Flag(
        "--exp-name",
        "The CleanRL script that trained the agent, such as `dqn_atari`. Its repo is `ENV-EXP_NAME-seedN`, where N is "
        "`--seed`, or else 1.",
        metavar="NAME",
        since=(0, 2),
    ),
    Flag("--env-id", "CleanRL's name for `--env`.", metavar="ID", path=("env",), since=(0, 2)),
    Flag("--hf-entity", "The user or organisation on the Hub that owns the repo.", metavar="NAME", since=(0, 2)),
    Flag("--hf-repository", "The repo's whole name, if it is another.", metavar="ORG/NAME", since=(0, 2)),
]

_PLAYING = [
    Flag(
        "--deterministic",
        "Always take the policy's most likely action.",
        kind="switch",
        default_text="on, except for Atari and MiniGrid",
    ),
    Flag("--stochastic", "Sample actions from the policy.", kind="switch", path=("deterministic",), switch_value=False),
    Flag("--seed", "The seed of the envs and of sampled actions. -1 takes a random one."),
    Flag("--n-envs", "The number of envs to play at the same time."),
    Flag(
        "--env-kwargs",
        "Arguments of the env's constructor, as in `--env-kwargs g:2.0`. They are merged into those of training.",
        kind="pairs",
        metavar="KEY:VALUE",
    ),
    GYM_PACKAGES,
    Flag(
        "--device",
        "Where to run the policy: `cpu`, `cuda`, `cuda:N` or `auto`, which keeps a small MLP on the CPU.",
        metavar="NAME",
    ),
    NUM_THREADS,
    _VERBOSE,
]

_RECORDING = [
    _VIDEO_LENGTH,
    Flag(
        "--episodes",
        "Record this many whole episodes of each model, in place of a number of steps.",
        path=("video_episodes",),
        since=(0, 2),
    ),
    Flag("-o --output-folder", "The folder for the videos.", metavar="DIR", default_text="`RUN/videos`"),
    Flag("--width", "Scale the picture to this width.", metavar="PIXELS", default_text="the env's own", since=(0, 2)),
    Flag("-g --gif", "Write a gif as well as the mp4.", kind="switch"),
    _NO_RENDER_IGNORED,
]


def _agent_command(name: str, title: str, flags: Sequence[Flag], playing: Sequence[Flag] = _PLAYING) -> Command:
    """Describe a command that loads one agent. Its own `flags` come first, under `title`."""
    return Command(
        name=name,
        groups={
            title: flags,
            "choosing an agent": _CHOOSING_AN_AGENT,
            "fetching an agent of CleanRL": _FROM_CLEANRL,
            "playing": playing,
        },
        specs=[PlaySpec],
        usage="[RUN] [flags]",
        epilog="RUN is a run folder, a `.zip` or a `.cleanrl_model`. It takes the place of `--algo`, `--env` and `-f`.",
    )


ENJOY = _agent_command(
    "enjoy",
    "watching",
    [
        Flag("-n --n-timesteps", "The number of steps to play in each env."),
        _METRICS,
        Flag("--no-render", "Play without opening a window.", kind="switch"),
        Flag("--norm-reward", "For an agent with `normalize`, also print each normalised return.", kind="switch"),
        Flag("--reward-log", "Write the episodes' scores to Monitor files in this folder.", metavar="DIR"),
        Flag("-P --progress", "Show a progress bar.", kind="switch"),
    ],
)
EVALUATE = _agent_command(
    "evaluate",
    "scoring",
    [
        _EPISODES,
        _METRICS,
        Flag(
            "--all-checkpoints",
            "Score each of the run's checkpoints, all from one seed. With `--json`, print a list.",
            kind="switch",
            since=(0, 2),
        ),
        JSON_SCORES,
    ],
)
RECORD_VIDEO = _agent_command("record_video", "recording", _RECORDING)
_CHECKPOINTS = Flag(
    "--checkpoints",
    "Record only these models, in this order: the steps of checkpoints, and `final` or `best`.",
    kind="list",
    metavar="STEP",
    default_text="all",
    since=(0, 2),
)
_RECORD_TRAINING = _agent_command("record_training", "recording", _RECORDING)
RECORD_TRAINING = replace(_RECORD_TRAINING, groups={"choosing models": [_CHECKPOINTS], **_RECORD_TRAINING.groups})
EXPORT = _agent_command(
    "export",
    "exporting",
    [
        Flag("-o --output", "The file to write.", metavar="FILE.onnx", default_text="beside the model's `.zip`"),
        Flag("-n --n-timesteps", "The number of steps of play on which the file is compared with the agent."),
    ],
    playing=[flag for flag in _PLAYING if flag.key in ("seed", "env_kwargs", "gym_packages", "verbose")],
)
PUSH_TO_HUB = _agent_command(
    "push_to_hub",
    "pushing",
    [
        replace(_ORGANIZATION, help=f"{_ORGANIZATION.help} It is required, except with `--dry-run`."),
        _REPO_NAME,
        Flag("-m --commit-message", "The message of the commit on the Hub.", metavar="TEXT"),
        Flag("--dry-run", "Upload nothing, and write the repo's files to this new or empty folder.", metavar="DIR"),
        _EPISODES,
        replace(_VIDEO_LENGTH, help="The number of steps in the video on the model card."),
        _NO_RENDER_IGNORED,
    ],
)

LOAD_FROM_HUB = Command(
    name="load_from_hub",
    groups={
        "fetching": [
            _ALGO,
            _ENV,
            replace(_ORGANIZATION, default_text="sb3"),
            _REPO_NAME,
            Flag("-f --folder", "The folder in which the agent becomes a run.", metavar="DIR", default_text="logs"),
            Flag(
                "--exp-id",
                "The number at the end of the new run's folder name. 0 takes the next free one. -1 puts the files "
                "directly in `FOLDER/ALGO`.",
            ),
            Flag("--force", "If that run exists already, rename it to make room. Nothing is deleted.", kind="switch"),
            Flag("--seed", "With `--exp-name`, the seed in the repo's name.", default_text="1", since=(0, 2)),
            _VERBOSE,
        ],
        "fetching an agent of CleanRL": _FROM_CLEANRL,
    },
    specs=[PlaySpec],
)

BENCHMARK = Command(
    name="benchmark",
    groups={
        "benchmarking": [
            Flag(
                "-f --log-dir",
                "Score every run under this folder.",
                metavar="DIR",
                default_text="logs, or rl-trained-agents if logs has no runs",
                path=("folder",),
            ),
            Flag(
                "--benchmark-dir",
                "The folder for the tables of scores, `benchmark.md` and `benchmark.csv`.",
                metavar="DIR",
                default_text="logs/benchmark",
                path=("output_folder",),
            ),
            Flag("-n --n-timesteps", "The number of steps that each agent plays. It then finishes its episodes."),
            Flag(
                "--no-hub",
                "With `--log-dir rl-trained-agents`, do not fetch RL Zoo's published agents from the Hub.",
                kind="switch",
            ),
            Flag("--test-mode", "Score only the first agent, as a quick check.", kind="switch"),
            Flag("--with-mujoco", "Has no effect: MuJoCo's agents are always scored.", kind="switch", path=NO_SETTING),
            Flag("--load-best", "Score each run's best model instead of its final one.", kind="switch"),
            TRUST_CODE,
        ],
        # The agents have different envs, which would not take the same arguments.
        "playing": [flag for flag in _PLAYING if flag.key != "env_kwargs"],
    },
    specs=[PlaySpec],
    defaults={"n_timesteps": 150_000},
)


def parse_agent(command: Command, argv: Sequence[str]) -> PlaySpec:
    """Parse and check the command line of a command that loads one agent, which it may name as RUN."""
    return resolve_agent(parse_command_line(command, argv))


def resolve_agent(command_line: CommandLine) -> PlaySpec:
    """Check a parsed command line whose only positional word, if it has one, is RUN."""
    paths = command_line.positionals
    if len(paths) > 1:
        raise InputError(f"expected one run folder or model file, got {' and '.join(paths)}")
    path_settings = [Setting(("path",), path, Origin(Source.FLAG, "RUN")) for path in paths]
    return resolve_play([*command_line.settings, *path_settings])


def parse_without_run(command: Command, argv: Sequence[str]) -> PlaySpec:
    """Parse and check the command line of a command that deals with agents, but takes no RUN."""
    return resolve_play(parse_only_flags(command, argv))
