"""The command lines of the commands that load an agent."""

import argparse
from collections.abc import Sequence

from rl_zoo.cli.flags import ALGO, DEVICE, ENV, GYM_PACKAGES, NUM_THREADS, VERBOSE, Flag, Parser
from rl_zoo.config.resolve import resolve_play
from rl_zoo.config.settings import Setting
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
EVALUATE = [
    Flag("--episodes", "whole episodes to play"),
    Flag("--json", "print one JSON object on stdout", "switch", path=()),
]


def parse_agent(
    command: str, description: str, own: Sequence[Flag], argv: Sequence[str]
) -> tuple[PlaySpec, argparse.Namespace]:
    epilog = "RUN is a run folder or a model's .zip, given instead of --algo, --env and -f."
    parser = Parser(command, description, PlaySpec, {command: own, **_SHARED}, epilog)
    parser.usage = f"rl_zoo {command} [RUN] [flags]"
    arguments, settings, words = parser.read(argv)
    if len(words) > 1:
        raise InputError(f"expected one run folder or model file, got {' and '.join(words)}")
    return resolve_play([*settings, *(Setting(("path",), word, "RUN") for word in words)]), arguments
