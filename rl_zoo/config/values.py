"""The immutable values that settings are made of.

A frozen value is None, a bool, a number, a string, a tuple, an `ImportPath`, or an instance of a class of this module.
`freeze` makes one from any Python object, and `thaw` makes the plain object that a library expects.
"""

import math
import numbers
import os
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from rl_zoo.config.imports import ImportPath
from rl_zoo.errors import InputError

# Limits on a file and on a setting's value, so that a malformed one cannot exhaust memory or the stack.
MAX_BYTES = 5 * 1024 * 1024
MAX_DEPTH = 50
MAX_VALUES = 250_000


class FrozenMap(Mapping[Any, Any]):
    """A dict that cannot be changed, and can therefore be hashed. It keeps the order of its keys."""

    def __init__(self, items: Mapping[Any, Any] | None = None) -> None:
        self._items = dict(items or {})

    def __getitem__(self, key: Hashable) -> Any:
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

    def without(self, *keys: Hashable) -> "FrozenMap":
        """Return a copy that lacks `keys`. They need not be present."""
        return FrozenMap({key: value for key, value in self.items() if key not in keys})


EMPTY = FrozenMap()


class FrozenList(tuple[Any, ...]):
    """A tuple that stands for a list. Libraries tell lists from tuples, so `thaw` has to know which it was."""

    def __repr__(self) -> str:
        return repr(list(self))


@dataclass(frozen=True)
class Live:
    """An object with no importable name, such as a lambda. A run can use it, but only its description is saved."""

    description: str
    target: object = field(compare=False, repr=False)

    def load(self) -> Any:
        """Return the object, as `ImportPath.load` does."""
        return self.target

    def __str__(self) -> str:
        return f"<{self.description}>"


@dataclass(frozen=True)
class Decay:
    """A value that falls from `start` to 0 over the run, linearly or along a cosine. It is written as `lin_3e-4`.

    `rl_zoo/algorithms/build.py` turns it into the schedule function that SB3 takes.
    """

    shape: Literal["lin", "cos"]
    start: float

    def __str__(self) -> str:
        return f"{self.shape}_{self.start}"


@dataclass(frozen=True)
class Component:
    """A wrapper or a callback, with the keyword arguments to construct it with."""

    target: ImportPath | Live
    kwargs: FrozenMap = EMPTY


def freeze(value: object) -> Any:
    """Return any Python object as a frozen value. One that is too deep or too large is an `InputError`."""
    n_values = 0

    def freeze_nested(item: object, depth: int) -> object:
        nonlocal n_values
        n_values += 1
        if depth > MAX_DEPTH:
            raise InputError(f"nested more than {MAX_DEPTH} levels deep")
        if n_values > MAX_VALUES:
            raise InputError(f"expands to more than {MAX_VALUES:,} values")
        if isinstance(item, Mapping):
            return FrozenMap({key: freeze_nested(inner, depth + 1) for key, inner in item.items()})
        if isinstance(item, list | FrozenList):
            return FrozenList(freeze_nested(inner, depth + 1) for inner in item)
        if isinstance(item, tuple):
            return tuple(freeze_nested(inner, depth + 1) for inner in item)
        return _freeze_leaf(item)

    return freeze_nested(value, depth=0)


def _freeze_leaf(value: object) -> object:
    # Exact types are compared, since an enum that inherits from str or int must reach its user as that enum.
    if value is None or type(value) in (bool, int, str, ImportPath, Live, Decay):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # NumPy's scalars become Python's.
    if isinstance(value, numbers.Integral) and not isinstance(value, int):
        return int(value)
    if isinstance(value, numbers.Real) and not isinstance(value, int):
        if math.isnan(value):
            return Live("nan", value)  # NaN does not equal itself, so a spec that held one would not either.
        return float(value)

    import_path = ImportPath.of(value)
    if import_path:
        return import_path
    description = getattr(value, "__qualname__", None) or f"{type(value).__qualname__} object"
    return Live(description, value)


def thaw(value: object) -> Any:
    """Return a fresh, mutable copy of a frozen value, with its dotted names imported. Libraries are handed this."""
    if isinstance(value, ImportPath | Live):
        return value.load()
    if isinstance(value, Mapping):
        return {key: thaw(inner) for key, inner in value.items()}
    if isinstance(value, FrozenList):
        return [thaw(inner) for inner in value]
    if isinstance(value, tuple):
        return tuple(thaw(inner) for inner in value)
    return value


def walk(value: object) -> Iterator[Any]:
    """Yield a frozen value, and then every value inside it at any depth. The keys of mappings are not yielded."""
    yield value
    if isinstance(value, Component):
        yield from walk(value.target)
        yield from walk(value.kwargs)
    elif isinstance(value, Mapping):
        for inner in value.values():
            yield from walk(inner)
    elif isinstance(value, tuple):
        for inner in value:
            yield from walk(inner)
