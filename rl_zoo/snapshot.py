"""The plain data that an object holds, as JSON with arrays among its leaves, and the way back.

No class is named in a snapshot. It is restored onto an object that was built as the first one was.
"""

import copy
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import StackedObservations

_JSON = (type(None), bool, int, float, str)
_OPENED = (ActionNoise, BaseCallback, RunningMeanStd, StackedObservations)
_LINKS = ("locals", "globals", "parent")  # Of a callback.


class _NotDataError(TypeError):
    pass


def capture_attributes(owner: object, without: Collection[str] = ()) -> dict[str, Any]:
    """Those that are data through and through. Arrays are not copied."""
    captured = {}
    for name, value in vars(owner).items():
        if name not in without and name not in _LINKS:
            with suppress(TypeError, RecursionError):
                captured[name] = capture(value)
    return captured


def restore_attributes(owner: object, captured: Mapping[str, Any]) -> None:
    attributes = vars(owner)
    for name, item in captured.items():
        with suppress(_NotDataError):
            attributes[name] = restore(item, attributes.get(name))


def capture(value: Any) -> Any:
    match value:
        case _ if type(value) in _JSON:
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
            return {"dict": [[capture(key), capture(item)] for key, item in value.items()]}
        case list():
            return [capture(item) for item in value]
        case tuple():
            return {"tuple": capture(list(value))}
        case deque():
            return {"deque": [capture(list(value)), value.maxlen]}
        case _ if isinstance(value, _OPENED):
            return {"attributes": capture_attributes(value)}
    raise _NotDataError(type(value).__name__)


def restore(captured: Any, present: Any = None) -> Any:
    """Tensors, generators and objects in `present` are changed in place, since others refer to them."""
    match captured:
        case list():
            olds = chain(present if isinstance(present, list | tuple) else (), repeat(None))
            return [restore(item, old) for item, old in zip(captured, olds, strict=False)]
        case {"objects": [shape, items]}:
            return np.fromiter(restore(items), object, len(items)).reshape(shape)
        case {"scalar": [dtype, number]}:
            return np.dtype(dtype).type(number)
        case {"tensor": array} if isinstance(present, torch.Tensor) and present.shape == array.shape:
            present.detach().copy_(torch.from_numpy(array))
        case {"tensor": array}:
            return torch.from_numpy(array).clone()
        case {"generator": state} if isinstance(present, np.random.Generator):
            present.bit_generator.state = restore(state)
        case {"dict": pairs}:
            before = present if isinstance(present, dict) else {}
            mapping = copy.copy(before)  # Of the same type.
            mapping.clear()
            for key, item in pairs:
                mapping[restore(key)] = restore(item, before.get(restore(key)))
            return mapping
        case {"tuple": items}:
            return getattr(present, "_make", tuple)(restore(items, present))
        case {"deque": [items, limit]}:
            return deque(restore(items), limit)
        case {"attributes": attributes} if isinstance(present, _OPENED):
            restore_attributes(present, attributes)
        case dict():
            raise _NotDataError("there is nothing to restore this onto")
        case _:
            return captured
    return present
