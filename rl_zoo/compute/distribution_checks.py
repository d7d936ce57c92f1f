"""Turns off torch's checks of distribution arguments while the core runs the policy."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch.distributions import Distribution


@contextmanager
def no_argument_checks() -> Iterator[None]:
    """Each check reads a tensor back to the host. The learner looks for NaN once per update instead."""
    before = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)
