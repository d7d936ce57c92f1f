"""This module reads a pickle without importing or calling anything that it names.

A pickle is a program: it names classes and functions, and calls them. Reading one here takes two steps.

1. `read_inert` runs that program with a blank stand-in for every name. A stand-in only notes how it was used.
2. `to_data` builds real values for the few calls that a saved agent needs, by our own code, and refuses all others.
"""

import io
import pickle
import re
from collections import OrderedDict
from collections.abc import Iterable
from typing import IO, Any, ClassVar, Self

import numpy as np
from gymnasium import spaces

from rl_zoo.config.imports import ImportPath
from rl_zoo.errors import InputError, UntrustedError

# In a pickle, a few references to references can stand for far more values than fit in memory.
_MAX_VALUES = 20_000_000

# Each captures the last word of a name, whichever version of the package has written it.
_SPACE_NAME = re.compile(r"gym(?:nasium)?\.spaces\.(?:\w+\.)?(\w+)")  # gym.spaces.box.Box
_NUMPY_NAME = re.compile(r"numpy\.(?:_?core\.\w+\.)?(\w+)")  # numpy._core.multiarray._reconstruct

# Booleans, integers, floats and objects, with their size in bytes. Strings and records are refused.
_PLAIN_DTYPE_CODE = re.compile(r"[biufO]\d")


class Inert:
    """An instance stands for the object that the pickle would have made by calling `name` with `arguments`.

    Each name in a pickle becomes a subclass. The methods are those that the unpickler calls on what it builds.
    """

    name: ClassVar[str]
    arguments: tuple[Any, ...]
    items: list[object]  # What was appended to the object, or the (key, value) pairs that were set on it.
    state: Any = None  # What its `__setstate__` would have got; for most classes, the dict of its attributes.

    def __new__(cls, *arguments: object, **_keywords: object) -> Self:
        # The unpickler creates most objects by `__new__` alone, so `__init__` would not see their arguments.
        stand_in = super().__new__(cls)
        stand_in.arguments = arguments
        stand_in.items = []
        return stand_in

    def __call__(self, *arguments: object) -> Self:
        """A pickle may call the result of a call, too."""
        return type(self)(*arguments)

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        self.items.append((key, value))

    def extend(self, values: Iterable[object]) -> None:
        self.items += values

    def append(self, value: object) -> None:
        self.items.append(value)


class _InertUnpickler(pickle._Unpickler):
    """Builds on the unpickler that is written in Python. Five bytes can make the one in C allocate gigabytes."""

    def find_class(self, module: str, name: str) -> type[Inert]:
        """Every name in a pickle goes through this method, which would normally import it."""
        return type("Inert", (Inert,), {"name": f"{module}.{name}"})


def read_inert(source: bytes | IO[bytes]) -> object:
    """Read a pickle into plain containers, numbers and strings, with an `Inert` in the place of all else."""
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    return _InertUnpickler(file).load()


def state_of(inert: object, *class_names: str) -> dict[str, Any]:
    """Return the attributes of what has to be an instance of one of `class_names`. They are still inert."""
    if not isinstance(inert, Inert):
        raise InputError(f"holds no {class_names[0]}")
    class_name = inert.name.rpartition(".")[2]
    if class_name not in class_names or not isinstance(inert.state, dict):
        raise UntrustedError(f"calls {inert.name} where a {class_names[0]} belongs")
    return inert.state


def to_data(inert: object) -> Any:
    """Turn what `read_inert` gave into containers, numbers, arrays and spaces, and refuse any other object.

    A class or function that is only named, and not called, becomes its `ImportPath`. Whether that may be imported is
    for `Trust` to say.
    """
    return _DataBuilder().build(inert)


class _DataBuilder:
    """Does the work of one call of `to_data`, and counts the values that it builds."""

    def __init__(self) -> None:
        self._n_values = 0

    def build(self, value: object) -> Any:
        self._n_values += 1
        if self._n_values > _MAX_VALUES:
            raise InputError("expands to too many values")
        if isinstance(value, type) and issubclass(value, Inert):
            return ImportPath.parse(value.name)
        if isinstance(value, Inert):
            return self._build_call(value)
        if isinstance(value, dict):
            return {self.build(key): self.build(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.build(item) for item in value]
        if isinstance(value, tuple):
            return tuple(self.build(item) for item in value)
        return value

    def _build_call(self, call: Inert) -> object:
        """Build what a call would have given, if it is one of those that are known here."""
        space_name = _SPACE_NAME.fullmatch(call.name)
        if space_name:
            return self._build_space(space_name[1], call)
        numpy_name = _NUMPY_NAME.fullmatch(call.name)
        if numpy_name:
            return self._build_numpy_value(numpy_name[1], call)
        if call.name == "collections.OrderedDict":
            # Old versions of Python pass the pairs as an argument, and newer ones set them one by one.
            first_pairs = call.arguments[0] if call.arguments else ()
            return dict(self.build([*first_pairs, *call.items]))
        if call.name == "torch.device":
            return str(call.arguments[0])
        if call.name.startswith("cloudpickle."):
            raise UntrustedError("holds a pickled function or class")
        raise UntrustedError(f"calls {call.name}")

    def _build_space(self, class_name: str, call: Inert) -> spaces.Space:
        """Build a Gymnasium space from one of Gymnasium or of the older `gym`, without its random generator."""
        # Versions differ in which attributes have a leading underscore.
        inert_state = {name.lstrip("_"): value for name, value in call.state.items() if not name.endswith("np_random")}
        state = self.build(inert_state)
        match class_name:
            case "Box":
                return spaces.Box(state["low"], state["high"], dtype=state["dtype"])
            case "Discrete" if state["dtype"] == np.int64:  # Gymnasium 1.2.0 has no other, and no argument for it.
                return spaces.Discrete(state["n"], start=state.get("start", 0))
            case "Discrete":
                return spaces.Discrete(state["n"], start=state["start"], dtype=state["dtype"])
            case "MultiDiscrete":
                return spaces.MultiDiscrete(state["nvec"], state["dtype"], start=state.get("start"))
            case "MultiBinary":
                return spaces.MultiBinary(state["n"])
            case "Dict":
                return spaces.Dict(OrderedDict(state["spaces"]))  # Gymnasium would sort the keys of a plain dict.
            case "Tuple":
                return spaces.Tuple(state["spaces"])
        raise UntrustedError(f"calls {call.name}")

    def _build_numpy_value(self, function: str, call: Inert) -> object:
        """Build a dtype, a scalar or an array from the arguments and the state that numpy pickles it with.

        Bytes become values only through `np.frombuffer`, which refuses to read them as pointers to objects.
        """
        # numpy pickles a value as `function(*arguments)`, on which it may then set a state. Each case is one form of
        # those three. In a pattern, a bare name takes whatever is in its place, `str(code)` and `list(objects)` take
        # only that type, and `_` and `*_` skip values. A call that fits no case is refused at the end.
        match function, call.arguments, call.state:
            # For float32, this is dtype("f4", False, True) with the state (3, "<", ...).
            case "dtype", (str(code), *_), (_version, "<" | ">" | "|" | "=" as byte_order, *_):
                if _PLAIN_DTYPE_CODE.fullmatch(code):
                    return np.dtype(byte_order + code)
            case "scalar", (dtype, content), _:
                return np.frombuffer(content, self.build(dtype))[0]
            # An array of objects has a list where any other has its bytes.
            case "_reconstruct", _, (_version, shape, _dtype, _is_fortran, list(objects)):
                return np.fromiter(self.build(objects), dtype=object, count=len(objects)).reshape(shape)
            case "_reconstruct", _, (_version, shape, dtype, is_fortran, content):
                flat = np.frombuffer(content, self.build(dtype))
                return flat.reshape(shape, order="F" if is_fortran else "C").copy()
            # These two are arrays under pickle protocol 5. They are copied only if their bytes are read-only.
            # "K" means that the axes lie in memory in an order that is neither C's nor Fortran's.
            case "_frombuffer", (content, dtype, shape_in_memory, "K", axis_order), _:
                flat = np.frombuffer(content, self.build(dtype))
                return np.require(flat.reshape(shape_in_memory).transpose(axis_order), requirements="W")
            case "_frombuffer", (content, dtype, shape, order, *_), _:
                flat = np.frombuffer(content, self.build(dtype))
                return np.require(flat.reshape(shape, order=order), requirements="W")
        raise UntrustedError(f"calls {call.name}")
