"""Reads hyperparameter files, and chooses the entry for an env.

A table is a file such as `hyperparams/ppo.yml`. It maps env ids to entries, and an entry maps keys to values.
The chosen entry becomes settings under `hp`, which `resolve.resolve` merges with those of the command line.
"""

import importlib
import re
import runpy
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_zoo.config.data import data_folder
from rl_zoo.config.env_ids import is_file
from rl_zoo.config.settings import KeyPath, Origin, Setting, Source
from rl_zoo.config.yaml_files import LinedDict, locate_key, read_limited, read_shared_yaml
from rl_zoo.console import warn_once
from rl_zoo.errors import InputError, blame, nearest

# The keys of a nested mapping get origins of their own only within these limits, since merging takes time for each.
_MAX_LOCATED_DEPTH = 3
_MAX_LOCATED_KEYS = 100


@dataclass(frozen=True)
class Entry:
    """The entry `name` of the table in the file or module `source`."""

    name: str
    source: str
    settings: tuple[Setting, ...]


def built_in_table(algo: str) -> str | None:
    """Return the path of our table for `algo`. An algorithm that a user has registered has none."""
    path = data_folder("hyperparams") / f"{algo}.yml"
    return str(path) if path.is_file() else None


def is_module(source: str) -> bool:
    """Tell whether the value of `-conf` names an importable module rather than a file."""
    if Path(source).is_file() or source.lower().endswith((".py", ".yml", ".yaml", ".json")):
        return False
    return all(word.isidentifier() for word in source.split("."))


def read_table(source: str) -> Mapping[Any, Any]:
    """Read a YAML file, a Python file or a module as a mapping from entry names to unchecked entries."""
    if is_module(source):
        with blame(source):
            table = getattr(importlib.import_module(source), "hyperparams", None)
    elif source.endswith(".py"):
        read_limited(Path(source))  # A missing or oversized file is refused as a YAML file would be.
        with blame(source):
            table = runpy.run_path(source).get("hyperparams")
    else:
        return _read_yaml_table(source)
    if not isinstance(table, Mapping):
        raise InputError(f"{source}: defines no dict named hyperparams")
    return table


def _read_yaml_table(source: str) -> Mapping[Any, Any]:
    table = read_shared_yaml(Path(source))  # Each job of a sweep asks for it.
    if not table:
        raise InputError(f"{source}:1: the file is empty; it needs an env id with settings under it")
    if not isinstance(table, Mapping):
        raise InputError(f"{source}:1: expected env ids, each with its settings under it")
    return table


def choose_entry(source: str, env_id: str, is_atari: bool, use_families: bool = True) -> Entry:
    """Return the table's entry for `env_id`: that of the exact id, else of its family, else `atari` or `default`.

    A family is named by the start of its ids and a star, such as `MiniGrid-*`. The longest that fits is taken.
    A name that differs from these only in its case counts too, with a warning.

    Each key of the entry becomes a setting, so `learning_rate: 3e-4` becomes
    `Setting(("hp", "learning_rate"), 0.0003, origin)`, where the origin has the file and the line.
    """
    table = read_table(source)
    name = _entry_name(table, source, env_id, is_atari, use_families)
    entry = table[name]
    if not isinstance(entry, Mapping):
        raise InputError(f"{locate_key(source, table, name)}: {name}: expected settings indented under it")
    return Entry(name, source, tuple(_as_settings(source, entry, ("hp",))))


def _entry_name(table: Mapping[Hashable, object], source: str, env_id: str, is_atari: bool, use_families: bool) -> str:
    id_without_module = env_id.rpartition(":")[2]
    names_with_file = [name for name in table if isinstance(name, str) and _is_file_form_of(name, env_id)]
    name = _find_name(table, source, [env_id, *names_with_file, id_without_module])
    if name is not None:
        return name

    families = [str(name) for name in table if str(name).endswith("*") and id_without_module.startswith(str(name)[:-1])]
    if families and use_families:
        return max(families, key=len)

    if is_atari:
        name = _find_name(table, source, ["atari"])
    if name is None:
        name = _find_name(table, source, ["default"])
    names = [str(key) for key in table]
    if name is None:
        nearest_name = nearest(env_id, names)
        advice = f"the nearest is {nearest_name}" if nearest_name else f"it has {', '.join(names[:8])}"
        raise InputError(f"{source}: no entry for {env_id} and no default; {advice}")

    # An entry for another version is for another env. Still, whoever wrote it may have meant it for this one.
    is_our_table = Path(source).parent == data_folder("hyperparams")
    lookalikes = [other for other in names if _bare_name(other) == _bare_name(env_id)]
    if lookalikes and not is_our_table:
        warn_once(f"{source} has an entry for {lookalikes[0]}, but none for {env_id}, so `{name}` is used")
    return name


def _is_file_form_of(name: str, env_id: str) -> bool:
    """Whether the entry `name` is written as `--env` was, such as `envs/shop.py:Shop` for `envs.shop:Shop`."""
    file, _, class_name = name.rpartition(":")
    return is_file(file) and f".{env_id}".endswith(f".{Path(file).stem}:{class_name}")


def _find_name(table: Mapping[Hashable, object], source: str, wanted_names: Sequence[str]) -> str | None:
    """Return the first of `wanted_names` that the table has, or else a name that differs from one only in case."""
    for wanted in wanted_names:
        if wanted in table:
            return wanted
    for wanted in wanted_names:
        for name in table:
            if isinstance(name, str) and name.lower() == wanted.lower():
                warn_once(f"{locate_key(source, table, name)}: taking the entry {name} for {wanted}")
                return name
    return None


def _bare_name(env_id: str) -> str:
    """Reduce an id to the letters and digits of its name, so that `module:ALE/Pong-v5` gives `pong`."""
    name = re.split("[:/]", env_id.lower())[-1]
    without_version = re.sub(r"[-_]v\d+$", "", name)
    return re.sub(r"[\W_]", "", without_version)


def _as_settings(source: str, mapping: Mapping[Hashable, object], path: KeyPath) -> Iterator[Setting]:
    for key, value in mapping.items():
        origin = Origin(Source.TABLE, locate_key(source, mapping, key))
        yield Setting((*path, key), value, origin)
        # A nested mapping is set again key by key, so that an error inside it names its own line.
        if isinstance(value, LinedDict) and len(path) < _MAX_LOCATED_DEPTH and len(value) < _MAX_LOCATED_KEYS:
            yield from _as_settings(source, value, (*path, key))
