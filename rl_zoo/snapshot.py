"""Turns plain data into JSON with arrays among its leaves, and back. SB3's objects have no `state_dict` of their own.

No class is named in a snapshot, so reading one runs no code. It is restored onto an object that was built as the first
one was. The tags that mark each kind of value, such as "tensor", are a stored format.
"""

import copy
import json
import zlib
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import StackedObservations

# JSON data, in which NumPy arrays may stand too.
Snapshot: TypeAlias = Any

OTHER_ATTRIBUTES = "other_attributes"

_JSON_SCALARS = (type(None), bool, int, float, str)
# Objects of these classes count as data: their attributes are captured in turn.
_OPENED_CLASSES = (ActionNoise, BaseCallback, RunningMeanStd, StackedObservations)
# By these a callback refers to the rest of the program.
_CALLBACK_LINKS = ("locals", "globals", "parent")
_KNOWN_PACKAGES = ("stable_baselines3", "sb3_contrib", "rl_zoo", "abc", "builtins")


class _NotDataError(TypeError):
    pass


class AttributeState:
    """Saves and restores an object's state under keys that do not depend on what its attributes are called.

    `keys` maps each stored key to the attribute that holds it today, so an attribute may be renamed, but never a key.
    Users' code may keep state in further attributes, or change a hyperparameter. Those are saved by their own names,
    where they are plain data and differ from what they were in `as_built`. The `ignored` ones are never saved.
    """

    def __init__(self, as_built: object, keys: Mapping[str, str], ignored: Collection[str] = ()) -> None:
        self._keys = keys
        self._ignored = ignored
        self._fingerprints: dict[str, str] = {}
        # A class of the user's may not build the same object twice, so all that it holds is saved.
        if _is_of_known_class(as_built):
            others = capture_attributes(as_built, without=[*keys.values(), *ignored])
            self._fingerprints = {name: _fingerprint(snapshot) for name, snapshot in others.items()}

    def capture(self, owner: object) -> dict[str, Snapshot]:
        """The state of `owner`. A key is left out if `owner` has no such attribute."""
        attributes = capture_attributes(owner, without=self._ignored)
        state = {key: attributes.pop(name) for key, name in self._keys.items() if name in attributes}
        state[OTHER_ATTRIBUTES] = {
            name: snapshot for name, snapshot in attributes.items() if not self._is_as_built(name, snapshot)
        }
        return state

    def restore(self, owner: object, state: Mapping[str, Snapshot]) -> None:
        """Put back what `capture` gave."""
        restore_attributes(owner, state[OTHER_ATTRIBUTES])
        restore_attributes(owner, {name: state[key] for key, name in self._keys.items() if key in state})

    def _is_as_built(self, name: str, snapshot: Snapshot) -> bool:
        return name in self._fingerprints and self._fingerprints[name] == _fingerprint(snapshot)


def capture_attributes(owner: object, without: Collection[str] = ()) -> dict[str, Snapshot]:
    """A snapshot of each attribute of `owner` that is plain data through and through. Arrays are not copied."""
    snapshots = {}
    for name, value in vars(owner).items():
        if name in without or name in _CALLBACK_LINKS:
            continue
        with suppress(TypeError, RecursionError):  # It is not data, or it contains itself.
            snapshots[name] = capture(value)
    return snapshots


def restore_attributes(owner: object, snapshots: Mapping[str, Snapshot]) -> None:
    """Put back what `capture_attributes` gave. An object that `owner` does not have yet is left out."""
    attributes = vars(owner)
    for name, snapshot in snapshots.items():
        with suppress(_NotDataError):
            attributes[name] = restore(snapshot, attributes.get(name))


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
    raise _NotDataError(type(value).__name__)


def restore(snapshot: Snapshot, present: Any = None) -> Any:
    """The value that `snapshot` was taken of. `present` is the value that it replaces, if there is one.

    Tensors, generators and objects within `present` are changed in place, since an optimiser may refer to them.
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
        restored[key] = restore(value_snapshot, present.get(key))
    return restored


def _is_of_known_class(owner: object) -> bool:
    return all(base.__module__.partition(".")[0] in _KNOWN_PACKAGES for base in type(owner).__mro__)


def _fingerprint(snapshot: Snapshot) -> str:
    """Text that differs where two snapshots do."""

    def describe_array(array: np.ndarray) -> str:
        return f"{array.dtype} {array.shape} {zlib.crc32(array.tobytes())}"

    return json.dumps(snapshot, default=describe_array)
