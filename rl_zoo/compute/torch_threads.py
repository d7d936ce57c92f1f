"""Applies `--num-threads` for the length of one piece of work."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from rl_zoo.compute.sharing_cores import sharing_cores
from rl_zoo.cpu_count import usable_cores


def usable_threads() -> int:
    """torch's thread count, capped at the usable cores, since torch knows nothing of a container's CPU quota."""
    return min(torch.get_num_threads(), usable_cores())


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Inside, torch computes on `count` threads, or on as many as it can use if `count` is below 1."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count if count > 0 else usable_threads())
    try:
        with sharing_cores() if torch.get_num_threads() > 1 else nullcontext():
            yield
    finally:
        torch.set_num_threads(previous_count)
