"""The command lines of the commands that load an agent."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rl_zoo.cli.flags import ALGO, DEVICE, ENV, GYM_PACKAGES, NUM_THREADS, TRUST_CODE, VERBOSE, Flag, Parser
from rl_zoo.config.resolve import resolve_play
from rl_zoo.config.settings import DEFAULT_ORIGIN, Origin, Setting, Source
from rl_zoo.config.spec import PlaySpec
from rl_zoo.errors import InputError

_SHARED: dict[str, Sequence[Flag]] = {
    "choosing an agent": [
        ALGO,
        ENV,
        Flag("-f --folder", "where run folders are [logs, then rl-trained-agents]", metavar="DIR"),
        Flag("--exp-id", "number of the run; 0: the latest with a model; -1: no run folder"),
        Flag("--load-best", "the best model instead of the final one", "switch"),
        Flag("--load-checkpoint", "the checkpoint of this step"),
        Flag("--load-last-checkpoint", "the checkpoint with the most steps", "switch"),
        TRUST_CODE,
        Flag("--custom-objects", "accepted, and no longer needed", "switch", path=()),
    ],
    "playing": [
        Flag("--deterministic", "take the likeliest action [but on Atari and MiniGrid]", "switch"),
        Flag("--stochastic", "sample actions", "switch", path=("deterministic",), on=False),
        Flag("--seed", "seed"),
        Flag("--n-envs", "envs to play at once"),
        Flag("--env-kwargs", "arguments of the env, merged into those of training", "pairs"),
        GYM_PACKAGES,
        DEVICE,
        NUM_THREADS,
        VERBOSE,
    ],
}
ENJOY = [
    Flag("-n --n-timesteps", "steps to play in each env"),
    Flag("--no-render", "open no window", "switch"),
    Flag("--norm-reward", "show normalised returns beside the raw ones", "switch"),
    Flag("--reward-log", "write Monitor files here", metavar="DIR"),
    Flag("-P --progress", "show a progress bar", "switch"),
]
_VIDEO_LENGTH = Flag("-n --n-timesteps", "steps to record of each model")
_NO_WINDOW = Flag("--no-render", "accepted; recording opens no window", "switch")
RECORD = [
    _VIDEO_LENGTH,
    Flag("-o --output-folder", "where videos go [RUN/videos]", metavar="DIR"),
    Flag("-g --gif", "write a gif too", "switch"),
    _NO_WINDOW,
]
_ORGANIZATION = Flag("-orga --organization", "user or organisation on the Hub", metavar="NAME")
_REPO_NAME = Flag("-name --repo-name", "name of the repo [ALGO-ENV]", metavar="NAME")
_EPISODES = Flag("--episodes", "whole episodes to play")
PUSH = [
    _ORGANIZATION,
    _REPO_NAME,
    Flag("-m --commit-message", "message of the commit", metavar="TEXT"),
    Flag("--dry-run", "write the repo to this folder instead", metavar="DIR"),
    _EPISODES,
    _VIDEO_LENGTH,
    _NO_WINDOW,
]
DOWNLOAD = [
    ALGO,
    ENV,
    replace(_ORGANIZATION, help=f"{_ORGANIZATION.help} [sb3]"),
    _REPO_NAME,
    Flag("-f --folder", "where run folders go [logs]", metavar="DIR"),
    Flag("--exp-id", "number of the run; 0: the next free one; -1: no run folder"),
    Flag("--force", "if that run exists, move it aside", "switch"),
    VERBOSE,
]
BENCHMARK = [
    Flag("-f --log-dir", "score the runs under this folder [logs]", metavar="DIR", path=("folder",)),
    Flag("--benchmark-dir", "where the tables go [logs/benchmark]", metavar="DIR", path=("output_folder",)),
    Flag("-n --n-timesteps", "steps to play of each agent [150000]", path=("n_timesteps",)),
    Flag("--no-hub", "with --log-dir rl-trained-agents, do not fetch the published agents", "switch"),
    Flag("--test-mode", "score only the first agent", "switch"),
    Flag("--with-mujoco", "accepted; MuJoCo's agents are always scored", "switch", path=()),
    Flag("--load-best", "the best models instead of the final ones", "switch"),
    TRUST_CODE,
    *(flag for flag in _SHARED["playing"] if flag.key != "env_kwargs"),
]
EVALUATE = [
    _EPISODES,
    Flag("--json", "print one JSON object on stdout", "switch", path=()),
]


def parse_agent(
    command: str, description: str, own: Sequence[Flag], argv: Sequence[str]
) -> tuple[PlaySpec, argparse.Namespace]:
    epilog = "RUN is a run folder or a model's .zip, given instead of --algo, --env and -f."
    parser = Parser(command, description, [PlaySpec], {command: own, **_SHARED}, epilog)
    parser.usage = f"rl_zoo {command} [RUN] [flags]"
    arguments, settings, words = parser.read(argv)
    if len(words) > 1:
        raise InputError(f"expected one run folder or model file, got {' and '.join(words)}")
    return resolve_play(
        [*settings, *(Setting(("path",), word, Origin(Source.FLAG, "RUN")) for word in words)]
    ), arguments


def parse_flags(
    command: str, description: str, flags: Sequence[Flag], argv: Sequence[str], **defaults: Any
) -> PlaySpec:
    """For a command that takes no RUN."""
    settings = Parser(command, description, [PlaySpec], {command: flags}).read_flags(argv)[1]
    return resolve_play([*(Setting((name,), value, DEFAULT_ORIGIN) for name, value in defaults.items()), *settings])
