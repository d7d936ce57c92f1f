"""The immutable values that settings are made of.

A value is None, a bool, a number, a string, a tuple, or one of the classes here or `ImportPath`.
"""

import math
import numbers
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from rl_zoo.config.imports import ImportPath
from rl_zoo.errors import InputError

MAX_BYTES = 5 * 1024 * 1024
MAX_DEPTH = 50
MAX_VALUES = 250_000


class FrozenMap(Mapping[Any, Any]):
    def __init__(self, items: Mapping[Any, Any] | None = None) -> None:
        self._items = dict(items or {})

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)

    def __or__(self, other: Mapping[Any, Any]) -> "FrozenMap":
        return FrozenMap({**self, **other})

    def without(self, *keys: Any) -> "FrozenMap":
        return FrozenMap({key: value for key, value in self.items() if key not in keys})


EMPTY = FrozenMap()


class FrozenList(tuple[Any, ...]):
    """A list at rest. Libraries tell lists from tuples, so the difference has to survive."""

    def __repr__(self) -> str:
        return repr(list(self))


@dataclass(frozen=True)
class Live:
    """An object with no importable name, such as a lambda. It trains, but only its description is saved."""

    description: str
    target: Any = field(compare=False, repr=False)

    def load(self) -> Any:
        return self.target

    def __str__(self) -> str:
        return f"<{self.description}>"


@dataclass(frozen=True)
class Decay:
    """A value that falls from `start` to 0 over the run."""

    shape: Literal["lin", "cos"]
    start: float

    def __str__(self) -> str:
        return f"{self.shape}_{self.start}"


@dataclass(frozen=True)
class Component:
    """A wrapper or a callback, with its arguments."""

    target: ImportPath | Live
    kwargs: FrozenMap = EMPTY


def freeze(value: Any) -> Any:
    """Any Python object as a setting's value."""
    count = 0

    def convert(item: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if depth > MAX_DEPTH:
            raise InputError(f"nested more than {MAX_DEPTH} levels deep")
        if count > MAX_VALUES:
            raise InputError(f"expands to more than {MAX_VALUES:,} values")
        if isinstance(item, Mapping):
            return FrozenMap({key: convert(inner, depth + 1) for key, inner in item.items()})
        if isinstance(item, list | tuple):
            kind = FrozenList if isinstance(item, list | FrozenList) else tuple
            return kind(convert(inner, depth + 1) for inner in item)
        return _freeze_leaf(item)

    return convert(value, 0)


def _freeze_leaf(item: Any) -> Any:
    # Exact types: an enum that inherits from str or int must reach its user as that enum.
    if item is None or type(item) in (bool, int, str, ImportPath, Live, Decay):
        return item
    if isinstance(item, os.PathLike):
        return os.fspath(item)
    if isinstance(item, numbers.Integral) and not isinstance(item, int):
        return int(item)
    if isinstance(item, numbers.Real) and not isinstance(item, int):
        return Live("nan", item) if math.isnan(item) else float(item)
    name = getattr(item, "__qualname__", None)
    return ImportPath.of(item) or Live(name or f"{type(item).__qualname__} object", item)


def thaw(value: Any) -> Any:
    """A fresh, mutable copy with names imported: what a library is handed."""
    if isinstance(value, ImportPath | Live):
        return value.load()
    if isinstance(value, Mapping):
        return {key: thaw(inner) for key, inner in value.items()}
    if isinstance(value, tuple):
        return (list if isinstance(value, FrozenList) else tuple)(thaw(inner) for inner in value)
    return value


def walk(value: Any) -> Iterator[Any]:
    """The value and everything inside it."""
    yield value
    if isinstance(value, Component):
        value = (value.target, value.kwargs)
    if isinstance(value, Mapping | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from walk(inner)
