"""This module reads a pickle without importing or calling anything that it names.

A pickle is a small program. A pickled `Discrete(3)` says: "import gymnasium.spaces.discrete.Discrete, make one, and set
its attributes to {n: 3, ...}". It could as well name any other function, so `pickle.load` is not safe on an agent that
someone else has saved. Reading one here takes two steps instead.

1. `read_stand_ins` follows the program, but imports nothing. In the place of each object it puts a `StandIn`, which
   only records the name, the arguments and the attributes.
2. `to_data` turns the stand-ins for arrays and spaces into real ones, with our own code, and refuses all others.
"""

import io
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import IO, Any, ClassVar, Self

import numpy as np
from gymnasium import spaces

from rl_zoo.config.imports import ImportPath
from rl_zoo.errors import InputError, UntrustedError

# A pickle stores a repeated list only once, so a tiny file of nested lists can expand to more than fits in memory.
_MAX_VALUES = 20_000_000
# From this size on, Python writes an array's bytes to the file in one piece, outside any of the pickle's frames.
_MIN_MAPPED_BYTES = 1 << 16

# These pick the last word out of a full name. The modules before it differ between versions of the package.
_SPACE_NAME = re.compile(r"gym(?:nasium)?\.spaces\.(?:\w+\.)?(\w+)")  # gym.spaces.box.Box
_NUMPY_NAME = re.compile(r"numpy\.(?:_?core\.\w+\.)?(\w+)")  # numpy._core.multiarray._reconstruct

# A kind and a size in bytes, such as "f4" for float32. The kinds are bool, int, unsigned int, float and object.
_PLAIN_DTYPE_CODE = re.compile(r"[biufO]\d")


class StandIn:
    """A record of an object that the pickle would have made, by calling `name` with `arguments`.

    Each class or function that a pickle names becomes a subclass, and each call of it an instance. The unpickler fills
    in an object through the methods below, which here only store what they are given.
    """

    name: ClassVar[str]  # Such as "gymnasium.spaces.box.Box".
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


class _StandInUnpickler(pickle._Unpickler):
    """An unpickler that gives stand-ins for all names.

    Its base is the unpickler that is written in Python, since a file of five bytes can make the usual one, which is
    written in C, allocate gigabytes.
    """

    def find_class(self, module: str, name: str) -> type[StandIn]:
        """Every name in a pickle goes through this method, which would normally import it."""
        return type("StandIn", (StandIn,), {"name": f"{module}.{name}"})


class _MappingUnpickler(_StandInUnpickler):
    """Leaves the bytes of large arrays in the file, and gives a read-only `np.memmap` of them."""

    # The base class sets these two up as it starts to load.
    read: Callable[[int], bytes]
    append: Callable[[object], None]

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._file = file

    def _load_bytearray(self) -> None:
        length = int.from_bytes(self.read(8), "little")
        if length < _MIN_MAPPED_BYTES:
            self.append(bytearray(self.read(length)))
            return
        start = self._file.tell()
        self.append(np.memmap(self._file, np.uint8, "r", offset=start, shape=length))
        self._file.seek(start + length)

    dispatch = _StandInUnpickler.dispatch | {pickle.BYTEARRAY8[0]: _load_bytearray}  # type: ignore[assignment]


def read_mapped_stand_ins(file: IO[bytes]) -> object:
    """As `read_stand_ins`, for a file on disk whose arrays may not fit in memory. `to_data` reads an array in."""
    return _MappingUnpickler(file).load()


def read_stand_ins(source: bytes | IO[bytes]) -> object:
    """Read a pickle into plain containers, numbers and strings, with a `StandIn` for every other object."""
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    return _StandInUnpickler(file).load()


def state_of(stand_in: object, *class_names: str) -> dict[str, Any]:
    """Return the attributes of a stand-in, whose class must be one of `class_names`. Pass each to `to_data`."""
    if not isinstance(stand_in, StandIn):
        raise InputError(f"holds no {class_names[0]}")
    class_name = stand_in.name.rpartition(".")[2]
    if class_name not in class_names or not isinstance(stand_in.state, dict):
        raise UntrustedError(f"calls {stand_in.name} where a {class_names[0]} belongs")
    return stand_in.state


def to_data(value: object) -> Any:
    """Turn what `read_stand_ins` gave into containers, numbers, arrays and spaces, and refuse any other object.

    A class or function that is only named, and not called, becomes its `ImportPath`. Whether that may be imported is
    for `Trust` to say.
    """
    return _DataBuilder().build(value)


class _DataBuilder:
    """Does the work of one call of `to_data`, and counts the values that it builds."""

    def __init__(self) -> None:
        self._n_values = 0

    def build(self, value: object) -> Any:
        """Return `value`, with every stand-in inside it replaced by the real thing."""
        self._n_values += 1
        if self._n_values > _MAX_VALUES:
            raise InputError("expands to too many values")
        if isinstance(value, type) and issubclass(value, StandIn):  # Named, but not called.
            return ImportPath.parse(value.name)
        if isinstance(value, StandIn):
            return self._build_call(value)
        if isinstance(value, dict):
            return {self.build(key): self.build(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.build(item) for item in value]
        if isinstance(value, tuple):
            return tuple(self.build(item) for item in value)
        return value

    def _build_call(self, call: StandIn) -> object:
        """Build the object that `call` stands for, or refuse it if it is not one of the kinds below."""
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

    def _build_space(self, class_name: str, call: StandIn) -> spaces.Space:
        """Build a Gymnasium space from one of Gymnasium or of the older `gym`, without its random generator."""
        state = {}
        for name, value in call.state.items():
            if not name.endswith("np_random"):
                state[name.lstrip("_")] = self.build(value)  # Versions differ in which names start with an underscore.

        match class_name:
            case "Box":
                return spaces.Box(state["low"], state["high"], dtype=state["dtype"])
            case "Discrete" if state["dtype"] == np.int64:  # Gymnasium 1.2.0's `Discrete` takes no `dtype`.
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

    def _build_numpy_value(self, function: str, call: StandIn) -> object:
        """Build a dtype, a scalar or an array. `function` is the one that numpy would have called to do so.

        Bytes become values only through `np.frombuffer`, which refuses to read them as pointers to objects.
        """
        match function:
            case "dtype":
                return _build_dtype(call)
            case "scalar":
                dtype, content = call.arguments
                return np.frombuffer(content, self.build(dtype))[0]
            case "_reconstruct":
                return self._build_array_from_state(call)
            case "_frombuffer":
                return self._build_array_from_arguments(call)
        raise UntrustedError(f"calls {call.name}")

    def _build_array_from_state(self, call: StandIn) -> np.ndarray:
        """Build an array that numpy has pickled as an empty one, plus a state that holds its shape and content."""
        _version, shape, dtype, is_fortran, content = call.state
        if isinstance(content, list):  # An array of objects has a list where any other has its bytes.
            return np.fromiter(self.build(content), dtype=object, count=len(content)).reshape(shape)
        flat = np.frombuffer(content, self.build(dtype))
        return flat.reshape(shape, order="F" if is_fortran else "C").copy()

    def _build_array_from_arguments(self, call: StandIn) -> np.ndarray:
        """Build an array that numpy has pickled under protocol 5, where its content is an argument of the call."""
        content, dtype, shape, order = call.arguments[:4]
        flat = np.frombuffer(content, self.build(dtype))
        if order == "K":
            # The array was transposed. `shape` is then the shape that it has in memory.
            axis_order = call.arguments[4]
            array = flat.reshape(shape).transpose(axis_order)
        else:
            array = flat.reshape(shape, order=order)
        return np.require(array, requirements="W")  # This copies it only if its bytes are read-only.


def _build_dtype(call: StandIn) -> np.dtype:
    """Build a dtype. numpy pickles float32 as `dtype("f4", False, True)`, with the state `(3, "<", ...)`."""
    code = call.arguments[0]
    byte_order = call.state[1]
    if byte_order not in ("<", ">", "|", "=") or not _PLAIN_DTYPE_CODE.fullmatch(code):
        raise UntrustedError(f"calls {call.name}")
    return np.dtype(byte_order + code)
