"""Batches of observations, which are one array or tensor, or a dict of them for a `Dict` space."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")

ArrayBatch: TypeAlias = np.ndarray | dict[str, np.ndarray]
TensorBatch: TypeAlias = Tensor | dict[str, Tensor]


def map_batch(function: Callable[[Item], Result], batch: Item | dict[str, Item]) -> Result | dict[str, Result]:
    """Apply `function` to a plain batch, or to the batch of each key."""
    if isinstance(batch, dict):
        return {key: function(value) for key, value in batch.items()}
    return function(batch)


def batch_length(batch: TensorBatch) -> int:
    """The number of observations in `batch`."""
    if isinstance(batch, dict):
        return len(next(iter(batch.values())))
    return len(batch)


def copy_batch(target: TensorBatch, source: TensorBatch, non_blocking: bool = False) -> TensorBatch:
    """Overwrite the tensors of `target` with the values of `source`, and return `target`."""
    if isinstance(target, dict):
        assert isinstance(source, Mapping)
        for key, tensor in target.items():
            tensor.copy_(source[key], non_blocking)
        return target
    assert isinstance(source, Tensor)
    return target.copy_(source, non_blocking)


def concatenate_batches(batches: Sequence[Any]) -> Any:
    """Join batches of one kind along their first axis: arrays, tensors, dicts of those, or lists such as infos."""
    first = batches[0]
    if isinstance(first, dict):
        return {key: concatenate_batches([batch[key] for batch in batches]) for key in first}
    if isinstance(first, list | tuple):
        return list(chain.from_iterable(batches))
    if isinstance(first, Tensor):
        return torch.cat(list(batches))
    return np.concatenate(batches)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """`array` as a tensor on `device`, without waiting for the copy. On a CPU the two share their memory."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
