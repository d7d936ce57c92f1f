"""Settles `--vec-env auto`, on the machine that trains."""

from rl_zoo.config.spec import RunSpec, VecBackend


def choose_backend(spec: RunSpec) -> VecBackend:
    """Return the backend that `auto` stands for in a run that has not begun."""
    return "dummy"
