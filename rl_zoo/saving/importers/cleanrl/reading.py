"""Reads a `.cleanrl_model` as data: msgpack for the scripts in flax, and `weights_only` for those in torch."""

import pickle
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import torch

from rl_zoo.errors import InputError
from rl_zoo.runs.safe_zip import check_size, open_archive

# flax's types of extension. Each holds msgpack again: a shape, the name of a dtype, and the bytes in C order.
_ARRAY = 1
_SCALAR = 3
_DTYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}


def is_from_torch(path: Path) -> bool:
    """Since torch 1.6, its files are zips. One that is cut short still starts like one."""
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def read_torch_file(path: Path) -> Any:
    try:
        with open_archive(path) as archive:
            if archive.testzip():  # torch does not look at the checksums, and would load damaged weights.
                raise zipfile.BadZipFile
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError("holds more than tensors, which none of CleanRL's files that we can play does") from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, ValueError):
        raise InputError("is damaged, or is not a file that CleanRL has saved") from None
    # With strides of 0, a few bytes can stand for a huge tensor.
    check_size(sum(tensor.numel() * tensor.element_size() for tensor in tensors_in(content)))
    return content


def read_flax_file(path: Path) -> Any:
    """Lists come as mappings with the keys "0", "1" and so on, and arrays as tensors."""
    check_size(path.stat().st_size)
    try:
        return msgpack.unpackb(path.read_bytes(), ext_hook=_from_extension)
    except (ValueError, TypeError, msgpack.UnpackException):
        raise InputError("is damaged, or is not a file that CleanRL has saved") from None


def tensors_in(content: object) -> Iterator[torch.Tensor]:
    if isinstance(content, torch.Tensor):
        yield content
    elif isinstance(content, dict | list | tuple):
        for part in content.values() if isinstance(content, dict) else content:
            yield from tensors_in(part)


def _from_extension(code: int, payload: bytes) -> object:
    shape, dtype, content = msgpack.unpackb(payload)
    if code not in (_ARRAY, _SCALAR) or dtype not in _DTYPES:
        raise ValueError("not an array")
    array = np.frombuffer(content, dtype).reshape(shape)
    return array.item() if code == _SCALAR else torch.tensor(array.astype(np.float32))
