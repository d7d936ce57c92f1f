"""Hyperparameter files, and the choice of one entry from them."""

import importlib
import runpy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_zoo.config.data import data_folder
from rl_zoo.config.settings import KeyPath, Origin, Setting, Source
from rl_zoo.config.yaml_files import LinedDict, read_limited, read_yaml
from rl_zoo.errors import InputError, blame, nearest

_LINED_LEVELS = 3


@dataclass(frozen=True)
class Entry:
    name: str
    source: str
    settings: tuple[Setting, ...]


def built_in_table(algo: str) -> str | None:
    path = data_folder("hyperparams") / f"{algo}.yml"
    return str(path) if path.is_file() else None


def is_module(source: str) -> bool:
    """Whether `-conf` names an importable module rather than a file."""
    looks_like_file = Path(source).is_file() or source.lower().endswith((".py", ".yml", ".yaml", ".json"))
    return not looks_like_file and all(part.isidentifier() for part in source.split("."))


def read_table(source: str) -> Mapping[Any, Any]:
    """A YAML file, a Python file or a module, as a mapping from entry names to entries."""
    if is_module(source):
        with blame(source):
            table = getattr(importlib.import_module(source), "hyperparams", None)
    elif source.endswith(".py"):
        read_limited(Path(source))
        with blame(source):
            table = runpy.run_path(source).get("hyperparams")
    else:
        table = read_yaml(Path(source))
        if not table:
            raise InputError(f"{source}:1: the file is empty; it needs an env id with settings under it")
        if not isinstance(table, Mapping):
            raise InputError(f"{source}:1: expected env ids, each with its settings under it")
    if not isinstance(table, Mapping):
        raise InputError(f"{source}: defines no dict named hyperparams")
    return table


def choose_entry(source: str, env_id: str, is_atari: bool) -> Entry:
    """The exact id, else `atari` for an Atari game, else `default`."""
    table = read_table(source)
    names = [env_id, env_id.rpartition(":")[2], *(["atari"] if is_atari else []), "default"]
    name = next((name for name in names if name in table), None)
    if name is None:
        match = nearest(env_id, map(str, table))
        detail = f"the nearest is {match}" if match else f"it has {', '.join(map(str, list(table)[:8]))}"
        raise InputError(f"{source}: no entry for {env_id} and no default; {detail}")
    if not isinstance(table[name], Mapping):
        raise InputError(f"{_where(source, table, name)}: {name}: expected settings indented under it")
    return Entry(name, source, tuple(_settings(source, table[name], ("hp",))))


def _settings(source: str, mapping: Mapping[Any, Any], path: KeyPath) -> Iterator[Setting]:
    for key, value in mapping.items():
        yield Setting((*path, key), value, Origin(Source.TABLE, _where(source, mapping, key)))
        # Set again one by one, so that an error inside a mapping names its own line.
        if isinstance(value, LinedDict) and len(path) < _LINED_LEVELS and len(value) < 100:
            yield from _settings(source, value, (*path, key))


def _where(source: str, mapping: Mapping[Any, Any], key: Any) -> str:
    return f"{source}:{mapping.lines[key]}" if isinstance(mapping, LinedDict) else source
