"""Turns off torch's checks of a distribution's arguments while a core runs the policy."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch.distributions import Distribution


@contextmanager
def no_distribution_checks() -> Iterator[None]:
    """Skip the checks, since each reads a tensor back to the host. A core looks for NaN once per update instead."""
    was_checking = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(was_checking)
