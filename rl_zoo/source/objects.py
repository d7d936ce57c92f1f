"""Hashes objects that cannot be saved, such as a lambda or an array, so that two of them can be told apart."""

import dataclasses
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType

import numpy as np

_PLAIN_TYPES = (str, bytes, int, float, complex, type(None), Path, np.generic, range)
_MAX_DESCRIBED_DEPTH = 6


def fingerprint(value: object) -> str:
    """A hash of what `value` holds. Of a function, that is its bytecode and the variables that it uses."""
    description = repr(list(_describe(value, _MAX_DESCRIBED_DEPTH)))
    return hashlib.sha256(description.encode()).hexdigest()[:16]


def _describe(value: object, depth: int) -> Iterator[object]:
    """Yield plain data that tells `value` from others of its kind, and is the same in every process."""
    if isinstance(value, _PLAIN_TYPES):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, set | frozenset):
        yield sorted(repr(list(_describe(item, depth - 1))) for item in value)
    else:
        yield getattr(value, "__qualname__", type(value).__qualname__)
        for part in _parts_of(value) if depth > 0 else ():
            yield from _describe(part, depth - 1)


def _parts_of(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if hasattr(value, "__array__") and not inspect.isclass(value):  # Such as a DataFrame or a tensor.
        with suppress(TypeError, ValueError, RuntimeError):
            array = np.asarray(value)
            return [array] if array.dtype != object else list(array.flat)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        used = inspect.getclosurevars(value)
        return [value.__code__, value.__defaults__, value.__kwdefaults__, used.nonlocals, used.globals]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if dataclasses.is_dataclass(value) and not inspect.isclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    is_object_with_attributes = hasattr(value, "__dict__") and not (inspect.isclass(value) or inspect.ismodule(value))
    if is_object_with_attributes:  # Such as an `argparse.Namespace`, or a table of prices.
        return [{name: item for name, item in vars(value).items() if not name.startswith("_")}]
    return []
