"""Runs chosen modules in bfloat16."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from rl_zoo.compute.batches import TensorBatch


@contextmanager
def in_bfloat16(modules: Iterable[nn.Module], device: torch.device) -> Iterator[None]:
    """Inside, `modules` compute in bfloat16 and return float32. Their weights stay float32 throughout."""
    with ExitStack() as stack:
        for module in set(modules):
            # An attribute of the instance hides the method of its class, until it is deleted again.
            module.forward = partial(_autocast_forward, module.forward, device.type)
            stack.callback(delattr, module, "forward")
        yield


def _autocast_forward(forward: Callable[[TensorBatch], Tensor], device_type: str, inputs: TensorBatch) -> Tensor:
    # A CUDA graph cannot hold autocast's cache of converted weights.
    with torch.autocast(device_type, torch.bfloat16, cache_enabled=False):
        return forward(inputs).float()
