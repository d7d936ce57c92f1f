"""Says where the code of a class, a function or an object is defined."""

import inspect
from collections.abc import Iterator
from functools import partial
from types import CodeType


def names_behind(target: object) -> Iterator[str]:
    """Yield `MODULE.NAME` for `target`, and for what it is built from."""
    if isinstance(target, partial):
        for part in filter(callable, (target.func, *target.args, *target.keywords.values())):
            yield from names_behind(part)
        return
    defined = target if inspect.isclass(target) or inspect.isroutine(target) else type(target)
    yield f"{defined.__module__}.{defined.__qualname__}"
    if inspect.isfunction(target):  # A lambda has no name that would lead to what it calls.
        yield from (f"{target.__module__}.{name}" for name in _names_in(target.__code__))
    if inspect.isclass(defined):
        yield from (f"{base.__module__}.{base.__qualname__}" for base in defined.__mro__[1:])


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
