"""Turns a value as typed into the value meant, guided by a type annotation."""

import collections.abc
import math
import re
import types
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal

from rl_zoo.config.imports import ImportPath, is_import_path
from rl_zoo.config.literals import parse_literal
from rl_zoo.config.settings import SettingError
from rl_zoo.config.values import Decay, FrozenList, FrozenMap, Live
from rl_zoo.errors import InputError, hint

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    tuple: "a list",
    dict: "a mapping",
    type: "a class by dotted name, such as torch.nn.ReLU",
    type(None): "null",
}


class _WrongKind(Exception):
    """The value is not of this kind at all, so another member of a union may take it."""


@contextmanager
def inside(*keys: Any) -> Iterator[None]:
    """Locate the errors raised inside at `keys`."""
    try:
        yield
    except InputError as error:
        raise SettingError(str(error), (*keys, *getattr(error, "path", ()))) from error


def coerce(value: Any, annotation: Any) -> Any:
    """`value` as `annotation`, or a `SettingError` that says what was expected."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = typing.get_args(annotation) if is_union else (annotation,)
    # Text comes last, so that "0.1" for `str | float` is the number.
    for option in sorted(options, key=lambda option: option is str):
        with suppress(_WrongKind):
            return _convert(value, option)
    expected = " or ".join(dict.fromkeys(_name(option) for option in options))
    shown = str(value) if isinstance(value, ImportPath | Live) else "nothing" if value is None else repr(value)
    raise SettingError(f"expected {expected}, got {shown[:60]}{_near_miss(value, options)}")


def _kind(annotation: Any) -> Any:
    kind = typing.get_origin(annotation) or annotation
    if kind in (FrozenMap, Mapping, collections.abc.MutableMapping):
        return dict
    return list if kind in (collections.abc.Sequence, collections.abc.Iterable) else kind


def _is_schedule(annotation: Any) -> bool:
    return _kind(annotation) is collections.abc.Callable and typing.get_args(annotation) == ([float], float)


def _name(annotation: Any) -> str:
    kind = _kind(annotation)
    if kind is Literal:
        return " or ".join(map(str, typing.get_args(annotation)))
    if _is_schedule(annotation):
        return "a schedule such as lin_0.001 or cos_0.001"
    return _NAMES.get(kind) or f"a {getattr(kind, '__name__', kind)}"


def _near_miss(value: Any, options: tuple[Any, ...]) -> str:
    if not isinstance(value, str):
        return ""
    if any(map(_is_schedule, options)) and (match := re.fullmatch(r"([a-zA-Z]+)[_-]?([\d.e-]+)", value)):
        return f"; did you mean {'cos' if match[1].lower().startswith('cos') else 'lin'}_{match[2]}?"
    if float in options and re.fullmatch(r"-?\d+,\d+", value):
        return "; write decimals with a point, and no thousands separator"
    words = [str(word) for option in options if _kind(option) is Literal for word in typing.get_args(option)]
    advice = hint(value, words)
    return advice if advice.endswith("?") else ""


def _convert(value: Any, annotation: Any) -> Any:
    kind, parts = _kind(annotation), typing.get_args(annotation)
    if kind is Any:
        return value
    if kind is type(None):
        return _require(value is None or value in ("None", "null"), None)
    if kind is bool:
        return _require(str(value).strip().lower() in _TRUTHS, _TRUTHS.get(str(value).strip().lower()))
    if kind in (int, float):
        return _number(value, kind)
    if kind is str:
        return _require(type(value) in (str, int, float), str(value))
    if kind is Literal:
        return _require(value in parts, value)
    if kind in (list, tuple, dict):
        return _container(value, kind, parts)
    if _is_schedule(annotation) and isinstance(value, str | Decay) and not is_import_path(str(value)):
        shape, _, start = str(value).strip().partition("_")
        return _require(shape in ("lin", "cos"), Decay(typing.cast(Any, shape), _number(start, float)))
    if kind in (type, collections.abc.Callable):
        return _reference(value, kind, parts)
    # An instance of some class, which only a Python config can give.
    return _require(isinstance(value, Live | ImportPath), value)


def _require(condition: bool, result: Any) -> Any:
    if not condition:
        raise _WrongKind
    return result


def _number(value: Any, kind: type) -> Any:
    _require(type(value) in (int, float, str), None)
    if kind is int and not isinstance(value, float):
        with suppress(ValueError):
            return int(value)
    try:
        number = float(value)
    except (ValueError, OverflowError):
        raise _WrongKind from None
    if kind is int:
        return int(_require(number.is_integer(), number))
    return _require(not math.isnan(number), number)


def _container(value: Any, kind: type, parts: tuple[Any, ...]) -> Any:
    if isinstance(value, str) and re.search(r"[(\[{]", value):
        value = parse_literal(value)
    if kind is dict:
        _require(isinstance(value, Mapping), None)
        return FrozenMap({key: _item(key, item, parts[1] if parts else Any) for key, item in value.items()})
    _require(isinstance(value, tuple), None)
    if kind is list or not parts or parts[-1] is ...:
        parts = (parts[0] if parts else Any,) * len(value)
    if len(parts) != len(value):
        raise SettingError(f"expected a list of {len(parts)}, got {len(value)}")
    items = (_item(index, item, part) for index, (item, part) in enumerate(zip(value, parts, strict=True)))
    return FrozenList(items) if kind is list else tuple(items)


def _item(key: Any, value: Any, annotation: Any) -> Any:
    with inside(key):
        return coerce(value, annotation)


def _reference(value: Any, kind: Any, parts: tuple[Any, ...]) -> ImportPath | Live:
    if isinstance(value, str) and is_import_path(value.strip()):
        value = ImportPath.parse(value.strip())
    _require(isinstance(value, ImportPath | Live), None)
    target = value.load()
    base = parts[0] if kind is type and parts and isinstance(parts[0], type) and parts[0] is not Any else None
    # A live factory, such as `partial(nn.LeakyReLU, 0.2)`, stands in for a class well enough.
    is_factory = isinstance(value, Live) and not isinstance(target, type)
    if base and not is_factory and not (isinstance(target, type) and issubclass(target, base)):
        raise SettingError(f"{value} is not a subclass of {base.__name__}")
    if not callable(target):
        raise SettingError(f"{value} is not a class or a function")
    return value
