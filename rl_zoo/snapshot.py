"""Turns plain data into JSON with arrays among its leaves, and back. SB3's objects have no `state_dict` of their own.

Reading a snapshot imports no class and runs no code. It is restored onto an object that was built as the first
one was. The tags that mark each kind of value, such as "tensor", are a stored format.
"""

import copy
import functools
import inspect
import io
import json
import logging
import random
import sys
import threading
import zlib
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from types import ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
import torch
from gymnasium.wrappers.utils import RunningMeanStd as GymRunningMeanStd
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import StackedObservations, VecEnv

# JSON data, in which NumPy arrays may stand too.
Snapshot: TypeAlias = Any

OTHER_ATTRIBUTES = "other_attributes"
_CHANGED_IN_PLACE = "changed_in_place"

_JSON_SCALARS = (type(None), bool, int, float, str)
# Objects of these classes count as data: their attributes are captured in turn.
_OPENED_CLASSES = (ActionNoise, BaseCallback, RunningMeanStd, GymRunningMeanStd, StackedObservations)
# SB3 puts these attributes on every callback: `locals` and `globals` are the variables of the running `learn` call, and
# `parent` is the callback that calls this one. They are not the callback's own state, and SB3 sets them afresh in a
# resumed run, so they are never saved.
_SET_ON_CALLBACKS_BY_SB3 = ("locals", "globals", "parent")
# The classes of these packages build the same object from the same settings, so only later changes have to be saved.
_KNOWN_PACKAGES = ("stable_baselines3", "sb3_contrib", "rl_zoo", "abc", "builtins")
# A class from any other package counts as the user's.
_LIBRARIES = frozenset(["stable_baselines3", "sb3_contrib", "rl_zoo", "gymnasium", "torch", "numpy"])
# Values of these classes are not data, but leaving them out loses nothing.
_NOT_STATE = (
    *(type, ModuleType, functools.partial),  # Code.
    *(gym.Space, gym.envs.registration.EnvSpec, np.dtype, torch.dtype, torch.device),  # Constants.
    *(PurePath, range, slice, frozenset),
    *(io.IOBase, logging.Logger, Logger, KVWriter),  # Output.
    *(type(threading.Lock()), type(threading.RLock())),
    *(gym.Env, VecEnv, BaseAlgorithm, BaseModel, BaseBuffer),  # Links to other parts of the run.
)
_GENERATOR_TAGS = ("generator", "numpy_random_state", "python_random")


class _NotDataError(TypeError):
    pass


class AttributeState:
    """Saves and restores an object's state under keys that do not depend on what its attributes are called.

    `keys` maps each stored key to the attribute that holds it today, so an attribute may be renamed, but never a key.
    Users' code may keep state in further attributes, or change a hyperparameter. Those are saved by their own names,
    where they are plain data and differ from what they were in `as_built`. The `ignored` ones are never saved.

    A class of the user's may not build the same object twice, so all that it holds is saved, unless `only_changes`.
    """

    def __init__(
        self, as_built: object, keys: Mapping[str, str], ignored: Collection[str] = (), only_changes: bool = False
    ) -> None:
        self._keys = keys
        self._ignored = ignored
        self._built_values = {name: value for name, value in vars(as_built).items() if name not in keys.values()}
        self._fingerprints: dict[str, str] = {}
        if only_changes or _is_of_known_class(as_built):
            others = capture_attributes(as_built, without=[*keys.values(), *ignored])
            self._fingerprints = {name: _fingerprint(snapshot) for name, snapshot in others.items()}

    def capture(self, owner: object) -> dict[str, Snapshot]:
        """The state of `owner`. A key is left out if `owner` has no such attribute."""
        attributes = capture_attributes(owner, without=self._ignored)
        state = {key: attributes.pop(name) for key, name in self._keys.items() if name in attributes}
        state[OTHER_ATTRIBUTES] = {
            name: snapshot for name, snapshot in attributes.items() if not self._is_as_built(name, snapshot)
        }
        state[_CHANGED_IN_PLACE] = [
            name
            for name in state[OTHER_ATTRIBUTES]
            if name in self._built_values and self._built_values[name] is vars(owner)[name]
        ]
        return state

    def restore(self, owner: object, state: Mapping[str, Snapshot]) -> list[str]:
        """Put back what `capture` gave, and return the names of the attributes for which that was not possible."""
        snapshots = {name: snapshot for name, snapshot in state[OTHER_ATTRIBUTES].items() if name not in self._ignored}
        snapshots |= {name: state[key] for key, name in self._keys.items() if key in state}
        left_out = restore_attributes(owner, snapshots)
        # An attribute that was never bound to another object may be shared, as is a view of a simulator's masses.
        attributes = vars(owner)
        for name in state.get(_CHANGED_IN_PLACE, ()):
            if name in snapshots and _overwrite(self._built_values.get(name), attributes.get(name)):
                attributes[name] = self._built_values[name]
        return left_out

    def _is_as_built(self, name: str, snapshot: Snapshot) -> bool:
        return name in self._fingerprints and self._fingerprints[name] == _fingerprint(snapshot)


def capture_attributes(owner: object, without: Collection[str] = ()) -> dict[str, Snapshot]:
    """A snapshot of each attribute of `owner` that is plain data through and through. Arrays are not copied."""
    snapshots = {}
    for name, value in _attributes_of(owner, without).items():
        with suppress(TypeError, RecursionError):  # It is not data, or it contains itself.
            snapshots[name] = capture(value)
    return snapshots


def restore_attributes(owner: object, snapshots: Mapping[str, Snapshot]) -> list[str]:
    """Put back what `capture_attributes` gave. An object that `owner` does not have yet is left out, and named."""
    attributes = vars(owner)
    left_out = []
    for name, snapshot in snapshots.items():
        try:
            attributes[name] = restore(snapshot, attributes.get(name))
        except _NotDataError:
            left_out.append(name)
    return left_out


def unsaved_attributes(owner: object, without: Collection[str] = ()) -> list[str]:
    """The attributes of a user's object that may hold state, but are not plain data. A torch module is an example."""
    if not is_users_class(type(owner)):
        return []
    captured = capture_attributes(owner, without)
    left_over = _attributes_of(owner, without=[*without, *captured])
    return [name for name, value in left_over.items() if not _holds_no_state(value)]


def is_users_class(cls: type) -> bool:
    """Whether `cls` is defined outside this package, the libraries that it builds on, and Python's own."""
    package = cls.__module__.partition(".")[0]
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def holds_a_generator(snapshot: Snapshot) -> bool:
    """Whether there is a random generator anywhere in `snapshot`."""
    return any(isinstance(part, dict) and any(tag in part for tag in _GENERATOR_TAGS) for part in _walk(snapshot))


def array_shapes(snapshot: Snapshot) -> list[tuple[int, ...]]:
    """The shapes of all arrays and tensors in `snapshot`."""
    return [part.shape for part in _walk(snapshot) if isinstance(part, np.ndarray)]


def capture(value: object) -> Snapshot:
    """A snapshot of `value`. Raises `TypeError` if any part of it is not plain data."""
    match value:
        case _ if type(value) in _JSON_SCALARS:
            return value
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": [value.shape, [capture(item) for item in value.flat]]}
        case np.ndarray():
            return value
        case np.bool_() | np.integer() | np.floating():
            return {"scalar": [value.dtype.name, value.item()]}
        case torch.Tensor():
            return {"tensor": value.detach().cpu().numpy()}
        case np.random.Generator():
            return {"generator": capture(value.bit_generator.state)}
        case np.random.RandomState():
            return {"numpy_random_state": capture(value.get_state(legacy=False))}
        case random.Random() if not isinstance(value, random.SystemRandom):
            return {"python_random": capture(value.getstate())}
        case bytes():
            return {"bytes": value.hex()}
        case Enum():
            return {"enum": value.name}
        case set():
            return {"set": capture(list(value))}
        case dict():
            # As pairs, since JSON's keys can only be strings.
            return {"dict": [[capture(key), capture(item)] for key, item in value.items()]}
        case list():
            return [capture(item) for item in value]
        case tuple():
            return {"tuple": capture(list(value))}
        case deque():
            return {"deque": [capture(list(value)), value.maxlen]}
        case _ if isinstance(value, _OPENED_CLASSES):
            return {"attributes": capture_attributes(value)}
        case _ if _is_plain_object(value):
            fields = {name: capture(field) for name, field in vars(value).items() if not _is_fixed_field(field)}
            return {"object": [type(value).__name__, fields]}
    raise _NotDataError(type(value).__name__)


def restore(snapshot: Snapshot, present: Any = None) -> Any:
    """The value that `snapshot` was taken of. `present` is the value that it replaces, if there is one.

    Tensors, generators and SB3's objects within `present` are changed in place, since an optimiser may refer to them.
    """
    match snapshot:
        case list():
            return _restore_items(snapshot, present)
        case {"objects": [shape, items]}:
            return np.fromiter(restore(items), object, len(items)).reshape(shape)
        case {"scalar": [dtype, number]}:
            return np.dtype(dtype).type(number)
        case {"tensor": array} if isinstance(present, torch.Tensor) and present.shape == array.shape:
            present.detach().copy_(torch.from_numpy(array))
            return present
        case {"tensor": array}:
            return torch.from_numpy(array).clone()
        case {"generator": state} if isinstance(present, np.random.Generator):
            present.bit_generator.state = restore(state)
            return present
        case {"numpy_random_state": state} if isinstance(present, np.random.RandomState):
            present.set_state(restore(state))
            return present
        case {"python_random": state} if isinstance(present, random.Random):
            present.setstate(restore(state))
            return present
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"enum": name} if isinstance(present, Enum) and name in type(present).__members__:
            return type(present)[name]
        case {"set": items}:
            return set(restore(items))
        case {"dict": pairs}:
            return _restore_dict(pairs, present if isinstance(present, dict) else {})
        case {"tuple": items}:
            make_tuple = getattr(present, "_make", tuple)  # A named tuple keeps its class.
            return make_tuple(_restore_items(items, present))
        case {"deque": [items, maxlen]}:
            return deque(restore(items), maxlen)
        case {"attributes": attributes} if isinstance(present, _OPENED_CLASSES):
            restore_attributes(present, attributes)
            return present
        case {"object": [class_name, fields]} if _is_plain_object(present) and type(present).__name__ == class_name:
            restored = copy.copy(present)  # `present` may be one of a module's constants, such as the first level.
            vars(restored).update({name: restore(field, vars(present).get(name)) for name, field in fields.items()})
            return restored
        case dict():
            raise _NotDataError("there is nothing to restore this onto")
    return snapshot


def _restore_items(snapshots: list[Snapshot], present: object) -> list[Any]:
    present_items = dict(enumerate(present)) if isinstance(present, list | tuple) else {}
    return [restore(snapshot, present_items.get(index)) for index, snapshot in enumerate(snapshots)]


def _restore_dict(pairs: list[list[Snapshot]], present: dict[Any, Any]) -> dict[Any, Any]:
    # An emptied copy is of the same kind as `present`, such as a defaultdict.
    restored = copy.copy(present)
    restored.clear()
    for key_snapshot, value_snapshot in pairs:
        key = restore(key_snapshot)
        present_value = present.get(key)
        if present_value is None and isinstance(present, defaultdict) and present.default_factory:
            present_value = present.default_factory()  # It shows of which kind the values are.
        restored[key] = restore(value_snapshot, present_value)
    return restored


def _overwrite(target: Any, source: Any) -> bool:
    """Give `target` the contents of `source` in place, and return whether that was possible."""
    if target is source or type(target) is not type(source):
        return False
    match target:
        case np.ndarray() if target.flags.writeable and target.shape == source.shape:
            target[...] = source
        case dict():
            target.clear()
            for key, value in source.items():
                target[key] = value
        case set():
            target.clear()
            target.update(source)
        case list() | deque():
            target.clear()
            target.extend(source)
        case _ if _is_plain_object(target):
            vars(target).update(vars(source))
        case _:
            return False
    return True


def _attributes_of(owner: object, without: Collection[str]) -> dict[str, object]:
    if isinstance(owner, BaseCallback):
        without = [*without, *_SET_ON_CALLBACKS_BY_SB3]
    return {name: value for name, value in vars(owner).items() if name not in without}


def _is_plain_object(value: object) -> bool:
    """Whether `value` is a user's object that is nothing but its attributes, such as a dataclass."""
    if type(value) is SimpleNamespace:
        return True
    cls = type(value)
    # A class with a `__new__` of its own, as one written in C has, may keep more than Python can see.
    if cls.__new__ is not object.__new__ or not hasattr(value, "__dict__"):
        return False
    return all(is_users_class(base) or base.__module__ in ("builtins", "abc", "typing") for base in cls.__mro__)


def _is_fixed_field(value: object) -> bool:
    """Whether an attribute of a plain object is left as it is. A callback there is the one that owns the object."""
    return inspect.isroutine(value) or isinstance(value, (*_NOT_STATE, BaseCallback))


def _holds_no_state(value: object) -> bool:
    """Whether `value` is code, a constant, an output or a link, or a container of nothing but those."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return all(_is_fixed_field(item) or isinstance(item, str) for item in value)
    return _is_fixed_field(value)


def _walk(snapshot: Snapshot) -> Iterator[Snapshot]:
    yield snapshot
    if isinstance(snapshot, dict):
        snapshot = list(snapshot.values())
    if isinstance(snapshot, list):
        for part in snapshot:
            yield from _walk(part)


def _is_of_known_class(owner: object) -> bool:
    return all(base.__module__.partition(".")[0] in _KNOWN_PACKAGES for base in type(owner).__mro__)


def _fingerprint(snapshot: Snapshot) -> str:
    """Text that differs where two snapshots do."""

    def describe_array(array: np.ndarray) -> str:
        return f"{array.dtype} {array.shape} {zlib.crc32(array.tobytes())}"

    return json.dumps(snapshot, default=describe_array)
