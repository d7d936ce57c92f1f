"""One setting from any source, and the merging of many."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Final

from rl_zoo.config.literals import literal_or_string
from rl_zoo.config.values import EMPTY, MAX_DEPTH, FrozenMap, freeze
from rl_zoo.errors import InputError, blame

KeyPath = tuple[Any, ...]

REMOVE: Final = object()
"""As a value: drop what earlier settings put at this path."""


class Source(Enum):
    """The kinds of place that a setting can come from."""

    DEFAULT = auto()  # Nobody set it, or another setting implies it.
    TABLE = auto()  # A hyperparameter file, ours or the user's.
    SAVED = auto()  # An earlier run or a saved agent.
    EXPERIMENT = auto()
    TRIAL = auto()  # A search space, or a trial of a study.
    FLAG = auto()
    OVERRIDE = auto()  # Hydra's key=value.
    ARGUMENT = auto()  # Of a function in `rl_zoo.api`.
    AUTOMATIC = auto()  # The user left it to us: a random seed, or the choice behind `auto`.


@dataclass(frozen=True)
class Origin:
    """Where a setting came from. Logic looks at `source`; `label`, such as a file and line or a flag, is for people."""

    source: Source
    label: str

    def __str__(self) -> str:
        return self.label


DEFAULT_ORIGIN: Final = Origin(Source.DEFAULT, "default")


@dataclass(frozen=True)
class Setting:
    """Puts `value` at `path`, replacing what was there."""

    path: KeyPath
    value: Any
    origin: Origin


def split_at_trial(settings: Sequence[Setting]) -> tuple[list[Setting], list[Setting]]:
    """Those that a trial's values win over, which are the experiment's, and those that win over them."""
    before = [setting for setting in settings if setting.origin.source is Source.EXPERIMENT]
    return before, [setting for setting in settings if setting not in before]


class SettingError(InputError):
    """A value that does not fit, at `path` inside whatever was being checked."""

    def __init__(self, problem: str, path: KeyPath = ()) -> None:
        super().__init__(problem)
        self.path = path


class MergedSettings:
    """Settings applied in order, with the origin of each value."""

    def __init__(self, settings: Iterable[Setting]) -> None:
        self.values = EMPTY
        self._origins: dict[KeyPath, Origin] = {}
        for setting in settings:
            self.apply(setting)

    def apply(self, setting: Setting) -> None:
        path = setting.path
        with blame(f"{setting.origin}: {_key_name(path[:3])}"):
            if len(path) > MAX_DEPTH:
                raise InputError(f"nested more than {MAX_DEPTH} levels deep")
            value = setting.value if setting.value is REMOVE else freeze(setting.value)
            self.values = _assign(self.values, path, value)
        self._origins = {key: origin for key, origin in self._origins.items() if key[: len(path)] != path}
        if value is not REMOVE:
            self._origins[path] = setting.origin

    def origin(self, *path: Any) -> Origin:
        """The source that set `path`, else one that set a part of it, else the one that set its parent."""
        inner = [origin for key, origin in self._origins.items() if key[: len(path)] == path]
        return inner[0] if inner else self.origin(*path[:-1]) if len(path) > 1 else DEFAULT_ORIGIN

    def keys_not_from(self, sources: Collection[Source], section: str) -> list[str]:
        paths = (path for path, origin in self._origins.items() if origin.source not in sources)
        return sorted({str(path[1]) for path in paths if len(path) > 1 and path[0] == section})

    def explain(self, mismatch: SettingError) -> InputError:
        origin, key = self.origin(*mismatch.path), _key_name(mismatch.path)
        is_own_flag = origin.label == f"--{key.replace('_', '-')}"
        return InputError(f"{origin}: {mismatch}" if is_own_flag else f"{origin}: {key}: {mismatch}")


def _key_name(path: KeyPath) -> str:
    return ".".join(map(str, path[1:] if path[0] == "hp" and len(path) > 1 else path))


def _assign(current: Any, path: KeyPath, value: Any) -> FrozenMap:
    if isinstance(current, str):
        parsed = literal_or_string(current)
        if isinstance(parsed, str) and ("(" in current or "{" in current):
            raise InputError(f"cannot merge into {current[:60]!r}, which is no plain mapping")
        current = parsed
    mapping = FrozenMap(current) if isinstance(current, Mapping) else EMPTY
    key, rest = path[0], path[1:]
    if value is REMOVE and (not rest or key not in mapping):
        return mapping.without(key)
    return mapping | {key: _assign(mapping.get(key), rest, value) if rest else value}
