"""Operations that take a NumPy array or a torch tensor alike, and leave a tensor on its device without waiting."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

# A NumPy array or a torch tensor. As a union, mypy would not see that both sides of a sum are of the same kind.
Array: TypeAlias = Any
# One array, or a dict of them for a `Dict` space.
Batch: TypeAlias = Array | dict[str, Array]


def to_numpy(array: Array) -> np.ndarray:
    """`array` on the host. This waits for a GPU."""
    if isinstance(array, Tensor):
        return array.detach().cpu().numpy()
    return np.asarray(array)


def like(model: Array, values: object) -> Array:
    """`values` as the same kind of array as `model`, and on its device. They keep their dtype."""
    if isinstance(model, Tensor):
        return torch.as_tensor(values, device=model.device)
    return to_numpy(values)


def copy_of(array: Array, dtype: str | None = None) -> Array:
    """A contiguous copy. `dtype` is a name that NumPy and torch share, such as "float32"."""
    if isinstance(array, Tensor):
        torch_dtype = getattr(torch, dtype) if dtype else array.dtype
        return array.detach().to(torch_dtype, copy=True, memory_format=torch.contiguous_format)
    return np.array(array, dtype, order="C")


def zeros_like(array: Array) -> Array:
    return torch.zeros_like(array) if isinstance(array, Tensor) else np.zeros_like(array)


def where_rows(mask: Array, if_true: Array | float, if_false: Array) -> Array:
    """The rows of `if_true` where `mask`, (rows,), is true, and those of `if_false` elsewhere."""
    mask = mask.reshape(-1, *[1] * (if_false.ndim - 1))
    if isinstance(if_false, Tensor):
        return torch.where(mask, if_true, if_false)
    return np.where(mask, if_true, if_false)


def concatenate(arrays: Sequence[Array], axis: int) -> Array:
    if isinstance(arrays[0], Tensor):
        return torch.cat(list(arrays), axis)
    return np.concatenate(arrays, axis)


def parts_of(batch: Batch) -> list[Array]:
    """The arrays that a batch consists of."""
    return list(batch.values()) if isinstance(batch, dict) else [batch]


def where_batches(mask: Array, if_true: Batch, if_false: Batch) -> Batch:
    """`where_rows` for each array of two batches."""
    if isinstance(if_false, dict):
        return {key: where_rows(mask, if_true[key], part) for key, part in if_false.items()}
    return where_rows(mask, if_true, if_false)
