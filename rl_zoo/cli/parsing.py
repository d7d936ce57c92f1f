"""Parses a command line into settings, by the flags that a `Command` lists."""

import argparse
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from rl_zoo.cli.abbreviations import expand_abbreviations
from rl_zoo.cli.flags import DEBUG, Command, Flag, FlagValue
from rl_zoo.config.resolve import Options, resolve_options
from rl_zoo.config.settings import DEFAULT_ORIGIN, Setting
from rl_zoo.errors import InputError, nearest

# Hydra's `key=value`, which may start with `+`, `++` or `~`, or its `~key` alone.
_OVERRIDE = re.compile(r"[+~]{0,2}(hydra/)?[A-Za-z_][\w.]*=|~[A-Za-z_][\w.]*$")


@dataclass(frozen=True)
class CommandLine:
    """A parsed command line. Its values are not yet checked."""

    settings: list[Setting]
    flags: list[Flag]
    """The flags that were given, including those that stand for no setting."""
    positionals: list[str]
    """The words that belong to no flag, such as Hydra's overrides or a run folder, in the order they were typed."""


def is_override(word: str) -> bool:
    """Tell whether `word` has the form of a Hydra override, such as `seed=1`."""
    return _OVERRIDE.match(word) is not None


def parse_command_line(command: Command, argv: Sequence[str]) -> CommandLine:
    """Parse `argv`, or raise an `InputError`. For `--help`, print the help and exit."""
    argv = expand_abbreviations(command, argv)
    parser = _Parser(command)
    values, positionals = parser.parse_known_args(argv)
    for word in positionals:
        if word.startswith("-"):
            parser.refuse_unknown_flag(word)

    settings = [Setting((option,), default, DEFAULT_ORIGIN) for option, default in command.defaults.items()]
    given_flags = []
    for flag in command.flags:
        value = getattr(values, flag.key)
        if value is None:
            continue
        value, overrides = _separate_overrides(flag, value)
        given_flags.append(flag)
        settings += flag.settings(value)
        positionals += overrides

    # The later of two overrides wins, so those that a flag had swallowed go back to their places.
    positionals.sort(key=lambda word: argv.index(word) if word in argv else 0)
    return CommandLine(settings, given_flags, positionals)


def parse_only_flags(command: Command, argv: Sequence[str]) -> list[Setting]:
    """Return the settings of a command that takes nothing but flags."""
    command_line = parse_command_line(command, argv)
    if command_line.positionals:
        raise InputError(f"unexpected argument {command_line.positionals[0]}; see --help")
    return command_line.settings


def parse_options(command: Command, spec_class: type[Options], argv: Sequence[str]) -> Options:
    """Parse and check the flags of a command that takes nothing else, and return its spec."""
    return resolve_options(spec_class, parse_only_flags(command, argv))


def parse_words_and_options(
    command: Command, spec_class: type[Options], argv: Sequence[str], n_words: int, or_more: bool = False
) -> tuple[list[str], Options]:
    """Do as `parse_options` for a command that also takes `n_words` words, such as run folders. Return those too."""
    end_of_flags = argv.index("--") if "--" in argv else len(argv)  # So that a note may start with a dash.
    command_line = parse_command_line(command, argv[:end_of_flags])
    words = [*command_line.positionals, *argv[end_of_flags + 1 :]]
    if len(words) < n_words or (len(words) > n_words and not or_more):
        raise InputError(f"expected: rl_zoo {command.name} {command.usage}")
    return words, resolve_options(spec_class, command_line.settings)


def _separate_overrides(flag: Flag, value: FlagValue) -> tuple[FlagValue, list[str]]:
    """Return the flag's own value, and the overrides after it that argparse took for more values of the flag."""
    if isinstance(value, list):
        # The first item is always the flag's own, so that `-tags a=b` works.
        first, *rest = value
        items = [word for word in rest if not is_override(word)]
        overrides = [word for word in rest if is_override(word)]
        return [first, *items], overrides
    if flag.kind == "optional" and isinstance(value, str) and is_override(value):
        return True, [value]
    return value, []


class _HelpFormatter(argparse.HelpFormatter):
    """Wraps help texts only at spaces, so that a flag such as `--env-kwargs` is never split over two lines."""

    def _split_lines(self, text: str, width: int) -> list[str]:
        return textwrap.wrap(text, width, break_on_hyphens=False)


class _Parser(argparse.ArgumentParser):
    """The argparse parser for a `Command`. A flag that is not given parses as None, since specs hold the defaults."""

    def __init__(self, command: Command) -> None:
        super().__init__(
            prog=f"rl_zoo {command.name}",
            usage=f"rl_zoo {command.name} {command.usage}",
            description=command.summary,
            epilog=command.epilog,
            formatter_class=_HelpFormatter,
        )
        _add_flag(self, DEBUG, DEBUG.help)
        for title, flags in command.groups.items():
            group = self.add_argument_group(title)
            for flag in flags:
                _add_flag(group, flag, _help_text(command, flag))

    def error(self, message: str) -> NoReturn:
        """Raise, where argparse would print its usage and exit, so that this ends as any bad input does."""
        raise InputError(message.removeprefix("argument "))

    def refuse_unknown_flag(self, word: str) -> NoReturn:
        name = word.partition("=")[0]
        nearest_name = nearest(name, self._option_string_actions, cutoff=0.75)
        advice = f"did you mean {nearest_name}?" if nearest_name else "see --help"
        raise InputError(f"unknown flag {word}; {advice}")


def _help_text(command: Command, flag: Flag) -> str:
    if flag.hidden:
        return argparse.SUPPRESS
    text = flag.help
    default = command.default_text(flag)
    if default:
        text += f" Default: {default}."
    return text.replace("%", "%%")  # argparse uses help texts as format strings.


def _add_flag(group: argparse._ActionsContainer, flag: Flag, help_text: str) -> None:
    add_argument = partial(group.add_argument, *flag.spellings, dest=flag.key, help=help_text)
    match flag.kind:
        case "switch":
            add_argument(action="store_const", const=True)
        case "value":
            add_argument(metavar=flag.metavar)
        case "optional":
            add_argument(metavar=flag.metavar, nargs="?", const=True)
        case "list" | "pairs":
            add_argument(metavar=flag.metavar, nargs="+", action="extend")
