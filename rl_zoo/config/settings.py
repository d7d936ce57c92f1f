"""Defines a setting, which is one assignment from any source, and merges many of them.

A line of a table, a flag, a Hydra override and an argument of `rl_zoo.api` all become a `Setting`. For example,
`-params learning_rate:1e-4` and `hp.learning_rate=1e-4` both put 0.0001 at the path `("hp", "learning_rate")`.
`resolve.resolve` merges the settings of a run, and then checks the merged values.
"""

import copy
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Final

from rl_zoo.config.literals import literal_or_string
from rl_zoo.config.values import EMPTY, MAX_DEPTH, FrozenMap, freeze
from rl_zoo.errors import InputError, blame

KeyPath = tuple[Any, ...]
"""The keys that lead to a value in nested mappings. Most are strings, but YAML also allows numbers as keys."""

REMOVE: Final = object()
"""A setting with this as its value drops what earlier settings put at its path."""


class Source(Enum):
    """The kinds of place that a setting can come from."""

    DEFAULT = auto()  # Nobody set it, or another setting implies it.
    TABLE = auto()  # A hyperparameter file, ours or the user's.
    SAVED = auto()  # An earlier run or a saved agent.
    EXPERIMENT = auto()  # An experiment file.
    TRIAL = auto()  # A search space, or a trial of a study.
    FLAG = auto()  # A flag on the command line.
    OVERRIDE = auto()  # Hydra's `key=value` on the command line.
    ARGUMENT = auto()  # An argument of a function in `rl_zoo.api`.
    AUTOMATIC = auto()  # The user left it to us: a random seed, or what `auto` was settled to.


@dataclass(frozen=True)
class Origin:
    """Where a setting came from.

    Code that treats settings differently looks at `source`. The `label`, such as `ppo.yml:12` or `--seed`, is only
    for error messages and `--print-config`.
    """

    source: Source
    label: str

    def __str__(self) -> str:
        return self.label


DEFAULT_ORIGIN: Final = Origin(Source.DEFAULT, "default")


@dataclass(frozen=True)
class Setting:
    """An instruction to put `value` at `path`, replacing what was there. The value is not yet checked."""

    path: KeyPath
    value: Any
    origin: Origin


def split_at_trial(settings: Sequence[Setting]) -> tuple[list[Setting], list[Setting]]:
    """Split a job's settings into those that go before a trial's values and those that go after them.

    Later settings win, so a trial wins over the experiment file and loses to the command line.
    """
    before = [setting for setting in settings if setting.origin.source is Source.EXPERIMENT]
    after = [setting for setting in settings if setting.origin.source is not Source.EXPERIMENT]
    return before, after


class SettingError(InputError):
    """A value does not fit. `path` leads to it from whatever was being checked."""

    def __init__(self, problem: str, path: KeyPath = ()) -> None:
        super().__init__(problem)
        self.path = path


class MergedSettings:
    """The result of applying settings in order: nested `values`, and the origin of each."""

    def __init__(self, settings: Iterable[Setting]) -> None:
        self.values = EMPTY
        self._origins: dict[KeyPath, Origin] = {}
        for setting in settings:
            self.apply(setting)

    def apply(self, setting: Setting) -> None:
        """Apply one more setting, which wins over all earlier ones."""
        path = setting.path
        is_removal = setting.value is REMOVE
        with blame(f"{setting.origin}: {_key_name(path[:3])}"):
            if len(path) > MAX_DEPTH:
                raise InputError(f"nested more than {MAX_DEPTH} levels deep")
            value = REMOVE if is_removal else freeze(setting.value)
            self.values = _assign(self.values, path, value)

        # Everything below the path has been replaced too.
        self._origins = {other: origin for other, origin in self._origins.items() if not _starts_with(other, path)}
        if not is_removal:
            self._origins[path] = setting.origin

    def with_setting(self, setting: Setting) -> "MergedSettings":
        """Return a copy to which `setting` has been applied."""
        merged = copy.copy(self)
        merged._origins = dict(self._origins)
        merged.apply(setting)
        return merged

    def origin(self, *path: Hashable) -> Origin:
        """Return the origin of the value at `path`.

        That is the origin of the setting that set it, else of one that set a key inside it, else of its parent.
        """
        for other, origin in self._origins.items():
            if _starts_with(other, path):
                return origin
        if len(path) > 1:
            return self.origin(*path[:-1])
        return DEFAULT_ORIGIN

    def keys_not_from(self, sources: Collection[Source], section: str) -> list[str]:
        """Return the sorted keys of the mapping `section` that were set, at any depth, from outside `sources`."""
        keys = set()
        for path, origin in self._origins.items():
            if len(path) > 1 and path[0] == section and origin.source not in sources:
                keys.add(str(path[1]))
        return sorted(keys)

    def explain(self, error: SettingError) -> InputError:
        """Return `error` with the origin and the key of the bad value in front, as in `ppo.yml:12: gamma: ...`."""
        origin = self.origin(*error.path)
        key = _key_name(error.path)
        # "--eval-freq: eval_freq: ..." would name the key twice.
        if origin == Origin(Source.FLAG, "--" + key.replace("_", "-")):
            return InputError(f"{origin}: {error}")
        return InputError(f"{origin}: {key}: {error}")


def _starts_with(path: KeyPath, prefix: KeyPath) -> bool:
    return path[: len(prefix)] == prefix


def _key_name(path: KeyPath) -> str:
    """Write `path` for a message. A hyperparameter loses its `hp.`, since a hyperparameter file has none."""
    if len(path) > 1 and path[0] == "hp":
        path = path[1:]
    return ".".join(str(key) for key in path)


def _assign(container: object, path: KeyPath, value: object) -> FrozenMap:
    """Return a copy of `container` with `value` at `path`. Mappings that are missing on the way are created."""
    mapping = _as_mapping(container)
    key = path[0]
    inner_path = path[1:]
    if value is REMOVE and (not inner_path or key not in mapping):
        return mapping.without(key)
    if inner_path:
        value = _assign(mapping.get(key), inner_path, value)
    return mapping | {key: value}


def _as_mapping(container: object) -> FrozenMap:
    """Return the mapping that a key is to be merged into. It may have been written as text: "dict(net_arch=[64])"."""
    if isinstance(container, str):
        text = container
        container = literal_or_string(text)
        looks_like_mapping = "(" in text or "{" in text
        if looks_like_mapping and isinstance(container, str):
            raise InputError(f"cannot merge into {text[:60]!r}, which is no plain mapping")
    if isinstance(container, Mapping):
        return FrozenMap(container)
    return EMPTY
