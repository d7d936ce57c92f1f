"""Rewords a message for a caller of `rl_zoo.api`, who has keyword arguments where a command has flags."""

import re

from rl_zoo.cli.agent_flags import EVALUATE, EXPORT, RECORD_VIDEO
from rl_zoo.cli.train_flags import TRAIN, TUNE

# Where two commands share a short flag, the later one's meaning holds, since its messages are the ones that use it.
_FLAGS = {
    spelling: flag
    for command in (TRAIN, TUNE, EXPORT, RECORD_VIDEO, EVALUATE)
    for flag in command.flags
    for spelling in flag.spellings
}
# A word after a flag is its value if no sentence would have it: a choice, a number, a path, a pair or an env's id.
_VALUE = r"auto|best|cpu|cuda|dummy|fast|maskable_ppo|native|sb3|subproc|sync|workers|\d+|\S*[:/]\S*\w|\S+-v\d+"
_FLAG = re.compile(
    rf"""
    (?P<command> `[^`]*` | -m \  rl_zoo .* )  # A whole command is for a shell, and stays as it is.
    | (?<![\w/.-]) (?P<flag> --?[a-z][a-z-]* ) (?![\w/]) (?: \  (?P<value> {_VALUE} ) (?![\w-]) )?
    """,
    re.VERBOSE,
)
_OVERRIDE_ADVICE = re.compile(r"if it is a hyperparameter, write (?:hp\.)+(?P<key>\w+)")


def in_python_words(text: str) -> str:
    """Turn `--vec-env workers` into `vec_env="workers"`, and `--trust-code` into `trust_code=True`."""
    text = _OVERRIDE_ADVICE.sub(_as_hyperparams, text)
    return _FLAG.sub(_as_argument, text).replace("the same command", "the same call")


def _as_hyperparams(match: re.Match[str]) -> str:
    if match["key"] == "total_timesteps":  # As SB3's `learn` has it.
        return "write n_timesteps"
    return f'if it is a hyperparameter, write hyperparams={{"{match["key"]}": ...}}'


def _as_argument(match: re.Match[str]) -> str:
    if match["command"]:
        return match[0]
    flag = _FLAGS.get(match["flag"])
    value = match["value"]
    if flag is None:
        return match[0]
    if flag.kind == "switch":
        keyword = flag.path[-1] if flag.path else flag.key
        return match[0].replace(match["flag"], f"{keyword}={flag.switch_value}", 1)
    if value is None:
        is_label = match.string[match.end() :].startswith(":")
        return flag.key if is_label else f"`{flag.key}`"
    if flag.kind == "pairs":
        key, _, item = value.partition(":")
        return f'{flag.key}={{"{key}": {_literal(item)}}}'
    return f"{flag.key}={_literal(value)}"


def _literal(value: str) -> str:
    if value in ("true", "false"):
        return value.capitalize()
    return value if value.isdigit() or value == "N" else f'"{value}"'
