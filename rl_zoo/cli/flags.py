"""Flags as data, and the parser that turns them into settings. Values are checked later, with all others."""

import argparse
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from rl_zoo.config.literals import literal_or_string
from rl_zoo.config.resolve import Options, resolve_options
from rl_zoo.config.settings import KeyPath, Origin, Setting, Source
from rl_zoo.errors import InputError, blame, nearest

_OVERRIDE = re.compile(r"[+~]{0,2}(hydra/)?[A-Za-z_][\w.]*=|~[A-Za-z_][\w.]*$")


@dataclass(frozen=True)
class Flag:
    """`names` ends with the long one, which also names the setting unless `path` does."""

    names: str
    help: str
    kind: Literal["value", "optional", "switch", "list", "pairs"] = "value"
    metavar: str | None = None
    path: KeyPath | None = None
    on: Any = True

    @property
    def key(self) -> str:
        return self.names.split()[-1].lstrip("-").replace("-", "_")

    def settings(self, given: Any) -> list[Setting]:
        path, name = (self.key,) if self.path is None else self.path, self.names.split()[-1]
        if self.kind != "pairs":
            return (
                [Setting(path, self.on if self.kind == "switch" else given, Origin(Source.FLAG, name))] if path else []
            )
        settings = []
        for pair in given:
            key, colon, text = pair.partition(":")
            if not colon or not key or "=" in key:
                raise InputError(f"{name}: expected KEY:VALUE, got {pair}")
            with blame(f"{name}: {key}"):
                # `policy_kwargs.net_arch:[64]` changes one key of a mapping, as the override does.
                settings.append(Setting((*path, *key.split(".")), literal_or_string(text), Origin(Source.FLAG, name)))
        return settings


class Parser(argparse.ArgumentParser):
    def __init__(
        self,
        command: str,
        description: str,
        defaults: Sequence[type],
        groups: Mapping[str, Sequence[Flag]],
        epilog: str | None = None,
    ) -> None:
        super().__init__(f"rl_zoo {command}", description=description, epilog=epilog)
        self.usage = f"rl_zoo {command} [flags]"
        self.flags = [flag for flags in groups.values() for flag in flags]
        self.add_argument("--debug", action="store_true", help="show tracebacks")
        for title, flags in groups.items():
            group = self.add_argument_group(title)
            for flag in flags:
                owners = defaults if flag.kind == "value" and flag.path is None else ()
                default = next((getattr(owner, flag.key) for owner in owners if hasattr(owner, flag.key)), None)
                text = flag.help if default in (None, -1) else f"{flag.help} [{default}]"
                options: dict[str, Any] = {"action": "store_const", "const": True}
                if flag.kind != "switch":
                    options = {"metavar": flag.metavar or ("K:V" if flag.kind == "pairs" else "N")}
                if flag.kind == "optional":
                    options |= {"nargs": "?", "const": True}
                if flag.kind in ("list", "pairs"):
                    options |= {"nargs": "+", "action": "extend"}
                group.add_argument(*flag.names.split(), dest=flag.key, help=text, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(message.removeprefix("argument "))

    def read(self, argv: Sequence[str]) -> tuple[argparse.Namespace, list[Setting], list[str]]:
        """The flags, the settings they stand for, and the other words."""
        arguments, words = self.parse_known_args(argv)
        for word in words:
            if word.startswith("-"):
                match = nearest(word.partition("=")[0], self._option_string_actions, cutoff=0.75)
                raise InputError(f"unknown flag {word}; " + (f"did you mean {match}?" if match else "see --help"))
        settings = []
        for flag in self.flags:
            given = getattr(arguments, flag.key)
            if given and flag.kind in ("list", "pairs"):
                # A list flag swallows the overrides that follow it. Its first item is always its own.
                words += [word for word in given[1:] if is_override(word)]
                given = [given[0], *(word for word in given[1:] if not is_override(word))]
            elif flag.kind == "optional" and isinstance(given, str) and is_override(given):
                words.append(given)
                given = True
            if given is not None:
                settings += flag.settings(given)
        return arguments, settings, sorted(words, key=lambda word: argv.index(word) if word in argv else 0)

    def read_flags(self, argv: Sequence[str]) -> tuple[argparse.Namespace, list[Setting]]:
        arguments, settings, words = self.read(argv)
        if words:
            raise InputError(f"unexpected argument {words[0]}; see --help")
        return arguments, settings


def parse_options(
    command: str, description: str, kind: type[Options], flags: Sequence[Flag], argv: Sequence[str]
) -> Options:
    return resolve_options(kind, Parser(command, description, [kind], {command: flags}).read_flags(argv)[1])


def is_override(word: str) -> bool:
    return _OVERRIDE.match(word) is not None


ALGO = Flag("--algo", "algorithm", metavar="NAME")
ENV = Flag("--env", "env id", metavar="ID")
GYM_PACKAGES = Flag("--gym-packages", "modules to import, which register envs", "list", "MODULE")
DEVICE = Flag("--device", "auto, cpu, cuda or cuda:N", metavar="NAME")
NUM_THREADS = Flag("--num-threads", "threads to compute with [all cores]")
TRUST_CODE = Flag("--trust-code", "let a saved agent run its own pickled code, and import what it names", "switch")
VERBOSE = Flag("--verbose", "0 is quiet")
