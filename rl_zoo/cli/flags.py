"""Describes flags and commands as data. The parser, `--help` and `docs/reference.md` are all made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Final, Literal

from rl_zoo.cli.summaries import SUBCOMMAND_SUMMARIES, SUMMARIES
from rl_zoo.config.literals import literal_or_string
from rl_zoo.config.settings import KeyPath, Origin, Setting, Source
from rl_zoo.errors import InputError, blame

FlagKind = Literal["value", "optional", "switch", "list", "pairs"]
"""What follows a flag: one value, one value or none, nothing, several values, or several `KEY:VALUE` pairs."""

FlagValue = str | bool | list[str]
"""What a user gave for a flag: its text, the texts of a list or of pairs, or True for a flag that stands alone."""

NO_SETTING: Final[KeyPath] = ()
"""The `path` of a flag that the command reads itself, or that is accepted and ignored."""


@dataclass(frozen=True)
class Flag:
    """One flag of a command, and the setting that it stands for."""

    names: str
    """Every spelling, separated by spaces. The last is the long one, which messages use."""
    help: str
    """What the flag does, in whole sentences. The default is added to it."""
    _: KW_ONLY
    kind: FlagKind = "value"
    metavar: str = "N"
    default_text: str | None = None
    """The default in words, for a flag whose default in the spec would tell a user nothing, such as None or -1."""
    path: KeyPath | None = None
    """The path of the setting, if it is not the flag's `key`."""
    switch_value: bool = True
    """The value that a switch gives its setting."""
    hidden: bool = False
    """Whether `--help` leaves the flag out."""
    since: tuple[int, int] = (0, 1)
    """The release that added the flag. An abbreviation that worked before it keeps its meaning."""

    @property
    def spellings(self) -> list[str]:
        return self.names.split()

    @property
    def long_name(self) -> str:
        return self.spellings[-1]

    @property
    def key(self) -> str:
        """The long name as an identifier, such as `eval_freq` for `--eval-freq`."""
        return self.long_name.lstrip("-").replace("-", "_")

    @property
    def setting_path(self) -> KeyPath:
        return (self.key,) if self.path is None else self.path

    def settings(self, value: FlagValue) -> list[Setting]:
        """Return the settings that this flag stands for, given what the user typed after it."""
        if self.setting_path == NO_SETTING:
            return []
        if self.kind == "pairs" and isinstance(value, list):
            return [self._pair_setting(pair) for pair in value]
        if self.kind == "switch":
            value = self.switch_value
        return [Setting(self.setting_path, value, Origin(Source.FLAG, self.long_name))]

    def _pair_setting(self, pair: str) -> Setting:
        key, colon, text = pair.partition(":")
        if not colon or not key or "=" in key:
            raise InputError(f"{self.long_name}: expected KEY:VALUE, got {pair}")
        with blame(f"{self.long_name}: {key}"):
            value = literal_or_string(text)
        # `policy_kwargs.net_arch:[64]` changes one key of a mapping, as the override does.
        path = (*self.setting_path, *key.split("."))
        return Setting(path, value, Origin(Source.FLAG, self.long_name))


@dataclass(frozen=True, kw_only=True)
class Command:
    """The command line of `rl_zoo NAME`."""

    name: str
    groups: Mapping[str, Sequence[Flag]]
    """The flags, under the titles that `--help` shows. Their settings apply in this order, so later ones win."""
    specs: Sequence[type]
    """The dataclasses that the settings resolve to. They hold the flags' defaults."""
    defaults: Mapping[str, object] = field(default_factory=dict)
    """The defaults in which this command differs from its spec."""
    usage: str = "[flags]"
    epilog: str | None = None

    @property
    def summary(self) -> str:
        return (SUMMARIES | SUBCOMMAND_SUMMARIES)[self.name]

    @property
    def flags(self) -> list[Flag]:
        return [flag for group in self.groups.values() for flag in group]

    def default_text(self, flag: Flag) -> str | None:
        """Say what holds when `flag` is not given. The result is None if that needs no saying, as for a switch."""
        if flag.default_text:
            return flag.default_text
        if flag.kind == "switch" or len(flag.setting_path) != 1:
            return None
        default = self._default(flag.setting_path[0])
        if isinstance(default, bool):
            return str(default).lower()
        if isinstance(default, str | int | float):
            return str(default)
        if isinstance(default, tuple) and default:
            return " ".join(str(item) for item in default)
        return None

    def _default(self, option: str) -> object:
        if option in self.defaults:
            return self.defaults[option]
        for spec in self.specs:
            if hasattr(spec, option):
                return getattr(spec, option)
        return None


# The flags that mean the same for training and for playing.
DEBUG = Flag("--debug", "Show the full traceback of an error.", kind="switch", path=NO_SETTING)
GYM_PACKAGES = Flag(
    "--gym-packages",
    "Python modules or files to import first, because they register your envs with Gymnasium.",
    kind="list",
    metavar="MODULE",
)
METRICS = Flag(
    "--metrics",
    "Keys of the env's `info` to record for each episode. A key's numbers are summed, unless it is written as "
    "`KEY:last`, `KEY:mean`, `KEY:max` or `KEY:min`. `is_success` is always recorded.",
    kind="list",
    metavar="KEY",
    since=(0, 2),
)
NUM_THREADS = Flag(
    "--num-threads",
    "The number of CPU threads to compute with.",
    default_text="one for each core that this process may use",
)
TRUST_CODE = Flag(
    "--trust-code",
    "Let a saved agent run its pickled code and import any module that it names. Use it only for agents you trust.",
    kind="switch",
)
