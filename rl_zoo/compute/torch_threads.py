"""`--num-threads`, for the length of one piece of work."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rl_zoo.cpu_count import usable_cores


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """A count below 1 leaves torch's own choice, which knows nothing of cgroups, capped at the usable cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(count if count > 0 else min(before, usable_cores()))
    try:
        yield
    finally:
        torch.set_num_threads(before)
