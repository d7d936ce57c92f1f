"""Converts a value as the user wrote it to the type that an annotation asks for.

For example, "1e6" for an `int` becomes 1000000, and "lin_3e-4" for a schedule becomes `Decay("lin", 0.0003)`.
Nothing is rounded or guessed: 2.5 is no `int`, and `True` is no number.
"""

import collections.abc
import math
import re
import types
import typing
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, TypeAlias

from rl_zoo.config.imports import ImportPath, is_import_path
from rl_zoo.config.literals import parse_literal
from rl_zoo.config.settings import SettingError
from rl_zoo.config.values import Decay, FrozenList, FrozenMap, Live
from rl_zoo.errors import InputError, nearest

Annotation: TypeAlias = Any
"""An evaluated type annotation, such as `int` or `list[int] | None`. Python has no type for these."""

_TRUE_WORDS = ("true", "yes", "on", "1")
_FALSE_WORDS = ("false", "no", "off", "0")
_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    tuple: "a list",
    dict: "a mapping",
    type: "a class by dotted name, such as torch.nn.ReLU",
    types.NoneType: "null",
}


class _WrongTypeError(Exception):
    """The value is not of this type at all, so another member of a union may take it."""


@contextmanager
def inside(*keys: Hashable) -> Iterator[None]:
    """Put `keys` in front of the path of any error raised in the block, so that its message can name the setting."""
    try:
        yield
    except InputError as error:
        inner_path = error.path if isinstance(error, SettingError) else ()
        raise SettingError(str(error), (*keys, *inner_path)) from error


def coerce(value: object, annotation: Annotation) -> Any:
    """Return the frozen `value` converted to `annotation`, or raise a `SettingError` that says what was expected."""
    members = union_members(annotation)
    # Text is tried last, so that "0.1" for `str | float` becomes the number.
    for member in sorted(members, key=lambda member: member is str):
        with suppress(_WrongTypeError):
            return _convert(value, member)
    descriptions = dict.fromkeys(_describe_type(member) for member in members)  # Without repeats, in order.
    expected = " or ".join(descriptions)
    raise SettingError(f"expected {expected}, got {_describe_value(value)[:60]}{_advice(value, members)}")


def union_members(annotation: Annotation) -> tuple[Annotation, ...]:
    """Return the members of a union. Any other annotation is its own only member."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        return typing.get_args(annotation)
    return (annotation,)


def base_type(annotation: Annotation) -> Annotation:
    """Return `annotation` without its arguments. Every kind of mapping counts as `dict`, and a sequence as `list`."""
    base = typing.get_origin(annotation) or annotation
    if base in (FrozenMap, Mapping, collections.abc.MutableMapping):
        return dict
    if base in (collections.abc.Sequence, collections.abc.Iterable):
        return list
    return base


def _is_schedule(annotation: Annotation) -> bool:
    """Tell whether `annotation` is SB3's `Schedule`, which is `Callable[[float], float]`."""
    return base_type(annotation) is collections.abc.Callable and typing.get_args(annotation) == ([float], float)


def _convert(value: object, annotation: Annotation) -> object:
    """Convert `value` to an annotation that is not a union."""
    base = base_type(annotation)
    type_arguments = typing.get_args(annotation)
    if base is Any:
        return value
    if base is types.NoneType:
        _require(value is None or value in ("None", "null"))
        return None
    if base is bool:
        return _to_bool(value)
    if base is int:
        return _to_int(value)
    if base is float:
        return _to_float(value)
    if base is str:
        _require(_is_number_or_text(value))
        return str(value)
    if base is Literal:
        _require(value in type_arguments)
        return value
    if base is dict:
        return _to_mapping(value, type_arguments)
    if base in (list, tuple):
        return _to_sequence(value, base, type_arguments)
    if _is_schedule(annotation) and isinstance(value, str | Decay) and not is_import_path(str(value)):
        return _to_decay(str(value))
    if base in (type, collections.abc.Callable):
        return _to_reference(value, _required_base_class(annotation))
    # The annotation asks for an instance of some class, which only a Python config can give.
    _require(isinstance(value, Live | ImportPath))
    return value


def _require(condition: bool) -> None:
    if not condition:
        raise _WrongTypeError


def _is_number_or_text(value: object) -> typing.TypeGuard[int | float | str]:
    # The exact type is compared, since a bool is an instance of int.
    return type(value) in (int, float, str)


def _to_bool(value: object) -> bool:
    word = str(value).strip().lower()
    _require(word in _TRUE_WORDS or word in _FALSE_WORDS)
    return word in _TRUE_WORDS


def _to_int(value: object) -> int:
    if _is_number_or_text(value) and not isinstance(value, float):
        with suppress(ValueError):  # A detour through float would round a large number.
            return int(value)
    number = _to_float(value)
    _require(number.is_integer())
    return int(number)


def _to_float(value: object) -> float:
    if not _is_number_or_text(value):
        raise _WrongTypeError
    try:
        number = float(value)
    except (ValueError, OverflowError):
        raise _WrongTypeError from None
    _require(not math.isnan(number))
    return number


def _to_decay(text: str) -> Decay:
    shape, _, start = text.strip().partition("_")
    if shape == "lin":
        return Decay("lin", _to_float(start))
    if shape == "cos":
        return Decay("cos", _to_float(start))
    raise _WrongTypeError


def _parse_if_literal(value: object) -> object:
    """Parse a container that was written as text, as RL Zoo's files do: "dict(net_arch=[64, 64])"."""
    if isinstance(value, str) and re.search(r"[(\[{]", value):
        return parse_literal(value)
    return value


def _to_mapping(value: object, type_arguments: Sequence[Annotation]) -> FrozenMap:
    mapping = _parse_if_literal(value)
    if not isinstance(mapping, Mapping):
        raise _WrongTypeError
    item_type = type_arguments[1] if type_arguments else Any
    converted = {}
    for key, item in mapping.items():
        with inside(key):
            converted[key] = coerce(item, item_type)
    return FrozenMap(converted)


def _to_sequence(value: object, base: type, type_arguments: Sequence[Annotation]) -> tuple[object, ...]:
    items = _parse_if_literal(value)
    is_list_of_names = tuple(type_arguments) in ((str,), (str, Ellipsis))
    if is_list_of_names and isinstance(items, str) and not items.lstrip().startswith(("[", "(")):
        items = (items,)  # As in `tags=baseline`.
    if not isinstance(items, tuple):  # A frozen list is a tuple too.
        raise _WrongTypeError

    if not type_arguments:
        item_types: Sequence[Annotation] = [Any] * len(items)
    elif base is list or type_arguments[-1] is Ellipsis:
        item_types = [type_arguments[0]] * len(items)
    else:
        item_types = type_arguments
    if len(item_types) != len(items):
        raise SettingError(f"expected a list of {len(item_types)}, got {len(items)}")

    converted = []
    for index, item in enumerate(items):
        with inside(index):
            converted.append(coerce(item, item_types[index]))
    return FrozenList(converted) if base is list else tuple(converted)


def _required_base_class(annotation: Annotation) -> type | None:
    """Return the `X` of `type[X]`, if it is a class."""
    type_arguments = typing.get_args(annotation)
    if base_type(annotation) is not type or not type_arguments:
        return None
    argument = type_arguments[0]
    if argument is Any or not isinstance(argument, type):
        return None
    return argument


def _to_reference(value: object, base_class: type | None) -> ImportPath | Live:
    """Convert to a reference to a class or a function. It is imported now, so that a bad name fails early."""
    if isinstance(value, str) and is_import_path(value.strip()):
        value = ImportPath.parse(value.strip())
    if not isinstance(value, ImportPath | Live):
        raise _WrongTypeError

    target = value.load()
    is_class = isinstance(target, type)
    # A live factory, such as `partial(nn.LeakyReLU, 0.2)`, stands in for a class well enough.
    is_live_factory = isinstance(value, Live) and not is_class
    if base_class and not is_live_factory and not (is_class and issubclass(target, base_class)):
        raise SettingError(f"{value} is not a subclass of {base_class.__name__}")
    if not callable(target):
        raise SettingError(f"{value} is not a class or a function")
    return value


def _describe_type(annotation: Annotation) -> str:
    base = base_type(annotation)
    if base is Literal:
        return " or ".join(str(word) for word in typing.get_args(annotation))
    if _is_schedule(annotation):
        return "a schedule such as lin_0.001 or cos_0.001"
    if base in _TYPE_DESCRIPTIONS:
        return _TYPE_DESCRIPTIONS[base]
    return f"a {getattr(base, '__name__', base)}"


def _describe_value(value: object) -> str:
    if value is None:
        return "nothing"
    if isinstance(value, ImportPath | Live):
        return str(value)
    return repr(value)


def _advice(value: object, members: Sequence[Annotation]) -> str:
    """Return the end of the error message for text that nearly fits one of `members`, or else an empty string."""
    if not isinstance(value, str):
        return ""

    misspelt_schedule = re.fullmatch(r"(?P<shape>[a-zA-Z]+)[_-]?(?P<start>[\d.e-]+)", value)
    if misspelt_schedule and any(_is_schedule(member) for member in members):
        shape = "cos" if misspelt_schedule["shape"].lower().startswith("cos") else "lin"
        return f"; did you mean {shape}_{misspelt_schedule['start']}?"

    if float in members and re.fullmatch(r"-?\d+,\d+", value):
        return "; write decimals with a point, and no thousands separator"

    allowed_words: list[str] = []
    for member in members:
        if base_type(member) is Literal:
            allowed_words += [str(word) for word in typing.get_args(member)]
    nearest_word = nearest(value, allowed_words)
    return f"; did you mean {nearest_word}?" if nearest_word else ""
