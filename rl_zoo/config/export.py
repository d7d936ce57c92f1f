"""A spec as plain data: to save, so that it resolves to the same spec again, and to show."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

import yaml

from rl_zoo.config.hyperparams import COMPONENT_KEYS
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.literals import format_literal
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.roles import Role
from rl_zoo.config.spec import Hyperparams, RunSpec, options_with_role
from rl_zoo.config.values import Component, FrozenList, Live, walk


def export_spec(spec: RunSpec) -> dict[str, Any]:
    """JSON data. `hp` is an entry of a hyperparameter file; `live` names its keys that are only descriptions."""
    hp = _entry(spec.hp)
    return {
        **{key: _exact(value) for key, value in _options(spec).items()},
        "hp": {key: _exact(value) for key, value in hp.items()},
        "live": [key for key, value in hp.items() if any(isinstance(item, Live) for item in walk(value))],
    }


def first_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """Of two exported specs, in what would make them two different runs. The budget may differ."""
    keys = sorted((old["hp"].keys() | new["hp"].keys()) - {"n_timesteps", *old["live"]})
    # A key that only the new one has came with a later release, and has its default.
    pairs = [(key, old["hp"].get(key, new["hp"].get(key)), new["hp"].get(key)) for key in keys]
    pairs += [
        (name, old.get(name, new[name]), new[name])
        for name in options_with_role(Role.TASK, Role.LEARNING, Role.SCORING)
    ]
    return next((f"{name} {before}, not {after}" for name, before, after in pairs if before != after), None)


def without_unset(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if value not in (None, [], {})}


def table_text(entries: Mapping[str, Any]) -> str:
    """A hyperparameter file, from exported entries, with a line for each key."""
    lines = []
    for name, entry in entries.items():
        lines += [f"{_inline(name)}:", *(f"  {_inline(key)}: {_inline(value)}" for key, value in entry.items())]
    return "\n".join(lines) + "\n"


def annotated_yaml(resolved: ResolvedRun) -> str:
    """Every setting, with where it came from in a comment."""
    values = {**_options(resolved.spec), "hp": _entry(resolved.spec.hp)}
    given = resolved.merged.values["hp"]

    def rows(mapping: Mapping[Any, Any], path: tuple[Any, ...]) -> Iterator[tuple[str, str]]:
        for key, value in mapping.items():
            here, start = (*path, key), f"{'  ' * len(path)}{_inline(key)}:"
            if isinstance(value, Mapping) and value and len(path) < 2:
                yield start, ""
                yield from rows(value, here)
            else:
                is_default = here[0] == "hp" and here[1] not in given
                yield (
                    f"{start} {_inline(plain(value))}",
                    "default" if is_default else resolved.merged.origin(*here).label,
                )

    lines = [f"{text:<38}  # {' '.join(origin.split())}" if origin else text for text, origin in rows(values, ())]
    if resolved.entry:
        lines.insert(0, f"# Entry {resolved.entry.name} of {resolved.entry.source}")
    return "\n".join(lines)


def _options(spec: RunSpec) -> dict[str, Any]:
    values = {field.name: getattr(spec, field.name) for field in fields(spec) if field.name != "hp"}
    return {key: FrozenList(value) if isinstance(value, tuple) else value for key, value in values.items()}


def _entry(hp: Hyperparams) -> dict[str, Any]:
    entry = {field.name: getattr(hp, field.name) for field in fields(hp) if field.name != "arguments"}
    entry["normalize"] = hp.normalize or hp.normalize is not None
    return entry | {key: FrozenList(entry[key]) for key in COMPONENT_KEYS} | dict(hp.arguments)


def _inline(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10**6, sort_keys=False)[1:-2]


def plain(value: Any) -> Any:
    if isinstance(value, Component):
        return {str(value.target): plain(value.kwargs)} if value.kwargs else str(value.target)
    if isinstance(value, Mapping):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    return value if isinstance(value, str | int | float | None) else str(ImportPath.of(value) or value)


def _exact(value: Any) -> Any:
    """Plain data where that loses nothing, and otherwise a `dict(...)` string."""
    if isinstance(value, Component):
        return {str(value.target): _exact(value.kwargs)} if value.kwargs else str(value.target)
    if isinstance(value, tuple):
        return [_exact(inner) for inner in value]
    if isinstance(value, Mapping):
        return plain(value) if all(map(_survives_json, walk(value))) else format_literal(value)
    return value if _survives_json(value) else str(value)


def _survives_json(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) for key in value)
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | FrozenList | None)
