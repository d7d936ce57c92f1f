"""Writes a spec as plain data: exactly, so that it resolves to the same spec again, or readably, to show it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import lru_cache
from typing import Any, TypeAlias

import yaml

from rl_zoo.config.imports import ImportPath
from rl_zoo.config.literals import format_literal
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.roles import Role
from rl_zoo.config.settings import DEFAULT_ORIGIN, KeyPath, MergedSettings, Origin
from rl_zoo.config.spec import AUTO_POLICY, Hyperparams, RunSpec, options_with_role
from rl_zoo.config.values import Component, FrozenList, Live, walk

ExportedSpec: TypeAlias = dict[str, Any]
"""A `RunSpec` as JSON data, as `run.json` and saved agents hold it. It has a key for each option, and two more:

- `hp` has the hyperparameters, in the form of an entry of a hyperparameter file.
- `live` lists the keys of `hp` that held an object with no importable name. Only its description was saved.

It is no TypedDict, since its keys are those of the release that saved it, and are mostly looked up by role.
"""

# `--print-config` gives a line each to the options and to the keys of their mappings. Deeper values stay on one line.
_LEVELS_WITH_OWN_LINES = 2
_COMMENT_COLUMN = 38


def export_spec(spec: RunSpec) -> ExportedSpec:
    """Return `spec` as JSON data that resolves to the same spec again, live objects aside."""
    entry = _as_entry(spec.hp)
    exported: ExportedSpec = {name: _exact(value) for name, value in _options(spec).items()}
    exported["hp"] = {key: _exact(value) for key, value in entry.items()}
    exported["live"] = [key for key, value in entry.items() if _holds_live_object(value)]
    return exported


def export_option(spec: RunSpec, name: str) -> object:
    """Return the option `name` of `spec` as `export_spec` writes it."""
    return _exact(getattr(spec, name))


def first_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """Describe the first setting that makes two exported specs different runs, as in "gamma 0.99, not 0.9".

    The result is None if `new` could continue `old`. For that, the budget may differ.
    """
    # A hyperparameter that only `new` has came with a later release and has its default, so it is no difference.
    ignored_keys = {"n_timesteps", *old["live"]}
    # `auto` stands for the alias that `old` has. A class of the user's own is never chosen for them.
    if new["hp"]["policy"] == AUTO_POLICY and str(old["hp"]["policy"]).isidentifier():
        ignored_keys.add("policy")
    for key in sorted(old["hp"].keys() - ignored_keys):
        old_value = old["hp"][key]
        new_value = new["hp"].get(key)
        if old_value != new_value:
            return f"{key} {old_value}, not {new_value}"
    for name in options_with_role(Role.TASK, Role.LEARNING, Role.SCORING):
        old_value = old.get(name, _exact(getattr(RunSpec, name)))
        if old_value != new[name]:
            return f"{name} {old_value}, not {new[name]}"
    return None


def without_unset(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return an exported entry without the keys whose values are null or empty."""
    return {key: value for key, value in entry.items() if value not in (None, [], {})}


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return `settings` with the keys of inner mappings as dotted keys, such as `policy_kwargs.net_arch`."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def short_value(value: object) -> str:
    """Write a hyperparameter's value in a few characters, such as `lin_0.00123` or `[64,64]`."""
    if isinstance(value, float):
        return f"{value:.4g}"
    schedule, _, start = str(value).partition("_")
    if schedule in ("lin", "cos"):
        with suppress(ValueError):
            return f"{schedule}_{float(start):.3g}"
    return str(value).removeprefix("torch.nn.").replace(" ", "")


def table_text(entries: Mapping[str, Mapping[str, object]]) -> str:
    """Write a hyperparameter file with one line for each key. `entries` maps env ids to exported entries."""
    lines = []
    for name, entry in entries.items():
        lines.append(f"{_inline_yaml(name)}:")
        for key, value in entry.items():
            lines.append(f"  {_inline_yaml(key)}: {_inline_yaml(value)}")
    return "\n".join(lines) + "\n"


def annotated_yaml(resolved: ResolvedRun) -> str:
    """Write every setting of a run as YAML, with its origin in a comment. This is what `--print-config` shows."""
    lines = []
    if resolved.entry:
        lines.append(f"# Entry {resolved.entry.name} of {resolved.entry.source}")
    values = {**_options(resolved.spec), "hp": _as_entry(resolved.spec.hp)}
    lines.extend(_annotated_lines(values, (), resolved.merged))
    return "\n".join(lines)


def plain(value: object) -> Any:
    """Return a frozen value as JSON data for people to read. Classes and schedules become their names."""
    if isinstance(value, Component):
        if not value.kwargs:
            return str(value.target)
        return {str(value.target): plain(value.kwargs)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str | int | float | None):
        return value
    return str(ImportPath.of(value) or value)


def _annotated_lines(mapping: Mapping[Any, object], parent: KeyPath, merged: MergedSettings) -> Iterator[str]:
    """Yield the YAML lines of `mapping`, which lies at the path `parent`."""
    indent = "  " * len(parent)
    for key, value in mapping.items():
        path = (*parent, key)
        key_text = f"{indent}{_inline_yaml(key)}:"
        if isinstance(value, Mapping) and value and len(path) <= _LEVELS_WITH_OWN_LINES:
            yield key_text
            yield from _annotated_lines(value, path, merged)
        else:
            line = f"{key_text} {_inline_yaml(plain(value))}"
            comment = " ".join(_origin(path, merged).label.split())  # An override may span several lines.
            yield f"{line:<{_COMMENT_COLUMN}}  # {comment}"


def _origin(path: KeyPath, merged: MergedSettings) -> Origin:
    # A hyperparameter that nobody set would otherwise get the origin of its parent, which is the table's entry.
    if path[0] == "hp" and path[1] not in merged.values["hp"]:
        return DEFAULT_ORIGIN
    return merged.origin(*path)


def _options(spec: RunSpec) -> dict[str, object]:
    """Return every field of `spec` except the hyperparameters."""
    return {field.name: getattr(spec, field.name) for field in fields(spec) if field.name != "hp"}


def _as_entry(hp: Hyperparams) -> dict[str, object]:
    """Return `hp` as a flat mapping, in which our keys and the algorithm's lie side by side as they do in a table."""
    entry = {field.name: getattr(hp, field.name) for field in fields(hp) if field.name != "arguments"}
    if hp.normalize is None:
        entry["normalize"] = False
    elif not hp.normalize:
        entry["normalize"] = True  # With no arguments, VecNormalize keeps its defaults.
    return {**entry, **hp.arguments}


def _holds_live_object(value: object) -> bool:
    return any(isinstance(item, Live) for item in walk(value))


def _inline_yaml(value: object) -> str:
    """Write `value` as YAML on one line."""
    if isinstance(value, str | int | float | None):
        return _inline_scalar(value)
    return _dump_inline(value)


@lru_cache(maxsize=1024, typed=True)  # PyYAML is slow, and the jobs of a sweep have most keys and values in common.
def _inline_scalar(value: str | float | None) -> str:
    return _dump_inline(value)


def _dump_inline(value: object) -> str:
    # Dumped alone, a scalar would be followed by a line that ends the document. In a list it is not.
    in_list = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10**6, sort_keys=False)
    return in_list.removeprefix("[").removesuffix("]\n")


def _exact(value: object) -> object:
    """Return a frozen value as JSON data from which resolving gives the same value back.

    A mapping that JSON would change, such as one that holds a class or a tuple, becomes a `dict(...)` string.
    """
    if isinstance(value, Component):
        if not value.kwargs:
            return str(value.target)
        return {str(value.target): _exact(value.kwargs)}
    if isinstance(value, tuple):
        return [_exact(item) for item in value]
    if isinstance(value, Mapping):
        if all(_survives_json(item) for item in walk(value)):
            return plain(value)
        return format_literal(value)
    if _survives_json(value):
        return value
    return str(value)


def _survives_json(value: object) -> bool:
    """Tell whether `value` comes back from JSON as the same type. What a container holds is not looked at."""
    if isinstance(value, Mapping):
        return all(isinstance(key, str) for key in value)
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, str | int | FrozenList | None)
