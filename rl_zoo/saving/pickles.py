"""Reads a pickle without importing or calling anything that it names.

Each name becomes a blank class that only notes how it was used. `to_data` then builds the few kinds of value that a
saved agent needs, and refuses the rest.
"""

import io
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable
from itertools import count
from typing import IO, Any, ClassVar

import numpy as np
from gymnasium import spaces

from rl_zoo.config.imports import ImportPath
from rl_zoo.errors import InputError, UntrustedError

_MAX_VALUES = 20_000_000  # A few references to references can stand for far more.
_SPACE = re.compile(r"gym(?:nasium)?\.spaces\.(?:\w+\.)?(\w+)")
_NUMPY = re.compile(r"numpy\.(?:_?core\.\w+\.)?(\w+)")


class Inert:
    """What the pickle would have made by calling `name`."""

    name: ClassVar[str]
    arguments: tuple[Any, ...]
    items: list[Any]
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> "Inert":
        made = super().__new__(cls)
        made.arguments, made.items = arguments, []
        return made

    def __call__(self, *arguments: Any) -> "Inert":
        return type(self)(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items.append((key, value))

    def extend(self, values: list[Any]) -> None:
        self.items += values

    def append(self, value: Any) -> None:
        self.items.append(value)


class _Reader(pickle._Unpickler):  # The one written in C can be made to allocate gigabytes by five bytes.
    def find_class(self, module: str, name: str) -> Any:
        return type("Inert", (Inert,), {"name": f"{module}.{name}"})


def read_inert(source: bytes | IO[bytes]) -> Any:
    return _Reader(io.BytesIO(source) if isinstance(source, bytes) else source).load()


def state_of(made: Any, *class_names: str) -> dict[str, Any]:
    """The attributes of an instance of one of these classes, still inert."""
    if not isinstance(made, Inert):
        raise InputError(f"holds no {class_names[0]}")
    if made.name.rpartition(".")[2] not in class_names or not isinstance(made.state, dict):
        raise UntrustedError(f"calls {made.name} where a {class_names[0]} belongs")
    return made.state


def to_data(inert: Any) -> Any:
    """Containers, numbers, arrays and spaces, of `gym` too. A class or a function becomes its `ImportPath`."""
    counter = count()

    def convert(item: Any) -> Any:
        if next(counter) > _MAX_VALUES:
            raise InputError("expands to too many values")
        if isinstance(item, type) and issubclass(item, Inert):
            return ImportPath.parse(item.name)
        if isinstance(item, Inert):
            return _build(item, convert)
        if isinstance(item, dict):
            return {convert(key): convert(value) for key, value in item.items()}
        return type(item)(map(convert, item)) if isinstance(item, list | tuple) else item

    return convert(inert)


def _build(made: Inert, convert: Callable[[Any], Any]) -> Any:
    if match := _SPACE.fullmatch(made.name):
        attributes = {name.lstrip("_"): value for name, value in made.state.items() if not name.endswith("np_random")}
        return _space(match[1], convert(attributes), made.name)
    if made.name == "collections.OrderedDict":
        return dict(convert([*(made.arguments[0] if made.arguments else ()), *made.items]))
    if made.name == "torch.device":
        return str(made.arguments[0])
    match (match[1] if (match := _NUMPY.fullmatch(made.name)) else None), made.arguments, made.state:
        case "dtype", (str(code), *_), (_, "<" | ">" | "|" | "=" as order, *_) if re.fullmatch(r"[biufO]\d", code):
            return np.dtype(order + code)
        case "scalar", (dtype, content), _:
            return np.frombuffer(content, convert(dtype))[0]
        case "_reconstruct", _, (_, shape, _, _, list(objects)):
            return np.fromiter(convert(objects), object, len(objects)).reshape(shape)
        case "_reconstruct", _, (_, shape, dtype, is_fortran, content):
            return np.frombuffer(content, convert(dtype)).reshape(shape, order="F" if is_fortran else "C").copy()
        case "_frombuffer", (content, dtype, shape, order, *_), _:
            return np.require(np.frombuffer(content, convert(dtype)).reshape(shape, order=order), requirements="W")
    is_code = made.name.startswith("cloudpickle.")
    raise UntrustedError("holds a pickled function or class" if is_code else f"calls {made.name}")


def _space(kind: str, state: dict[str, Any], name: str) -> spaces.Space:
    match kind:
        case "Box":
            return spaces.Box(state["low"], state["high"], dtype=state["dtype"])
        case "Discrete":
            return spaces.Discrete(state["n"], start=state.get("start", 0), dtype=state["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(state["nvec"], state["dtype"], start=state.get("start"))
        case "MultiBinary":
            return spaces.MultiBinary(state["n"])
        case "Dict":
            return spaces.Dict(OrderedDict(state["spaces"]))  # A plain dict would be sorted.
        case "Tuple":
            return spaces.Tuple(state["spaces"])
    raise UntrustedError(f"calls {name}")
