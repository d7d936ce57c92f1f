"""Rewords a message for a caller of `rl_zoo.api`, who has keyword arguments where a command has flags."""

import re
from dataclasses import fields

from rl_zoo.config.spec import CheckSpec, PlaySpec, RunSpec, TuneSpec

_OPTIONS = {field.name: field.type for spec in (RunSpec, TuneSpec, PlaySpec, CheckSpec) for field in fields(spec)}
_OTHER_KEYWORDS = {"hyperparams", "seeds"}
_KEYWORD_FOR_SHORT_FLAG = {
    "-n": "n_timesteps",
    "-i": "trained_agent",
    "-f": "folder",
    "-tb": "tensorboard_log",
    "-conf": "conf_file",
    "-params": "hyperparams",
}
_TAKE_PAIRS = ("hyperparams", "env_kwargs", "eval_env_kwargs")
# A word after a flag is its value if no sentence would have it: a choice, a number, a path, a pair or an env's id.
_VALUE = r"auto|best|cpu|cuda|dummy|fast|maskable_ppo|native|sb3|subproc|sync|workers|\d+|\S*[\w>][:/]\S*\w|\S+-v\d+"
_FLAG = re.compile(
    rf"""
    (?P<command> `[^`]*` | \S+ \  -m \  rl_zoo .* )  # A whole command is for a shell, and stays as it is.
    | (?<![\w/.-]) (?P<flag> --?[a-z][a-z-]* ) (?![\w/]) (?: \  (?P<value> {_VALUE} ) (?![\w-]) )?
    """,
    re.VERBOSE,
)


def in_python_words(text: str) -> str:
    """Turn `--vec-env workers` into `vec_env="workers"`, and `--trust-code` into `trust_code=True`."""
    return _FLAG.sub(_as_argument, text).replace("the same command", "the same call")


def _as_argument(match: re.Match[str]) -> str:
    if match["command"]:
        return match[0]
    flag, value = match["flag"], match["value"]
    keyword = _KEYWORD_FOR_SHORT_FLAG.get(flag, flag.removeprefix("--").replace("-", "_"))
    if keyword not in _OPTIONS and keyword not in _OTHER_KEYWORDS:
        return match[0]
    if value is not None and keyword in _TAKE_PAIRS:
        key, _, item = value.partition(":")
        return f'{keyword}={{"{key}": {_literal(item)}}}'
    if value is not None:
        return f"{keyword}={_literal(value)}"
    if _OPTIONS.get(keyword) is bool:
        return f"{keyword}=True"
    is_label = match.string[match.end() :].startswith(":")
    return keyword if is_label else f"`{keyword}`"


def _literal(value: str) -> str:
    if value in ("true", "false"):
        return value.capitalize()
    return value if value.isdigit() or value == "N" else f'"{value}"'
