"""Python-style literals such as `dict(net_arch=[64, 64], activation_fn=nn.ReLU)`, parsed and never run."""

import ast
import keyword
import math
import warnings
from collections.abc import Mapping
from typing import Any

from rl_zoo.config.imports import ImportPath, is_import_path
from rl_zoo.config.values import FrozenList, freeze
from rl_zoo.errors import InputError

_WORDS = {"true": True, "false": False, "null": None}


def parse_literal(text: str) -> Any:
    """Constants, lists, tuples, dicts, keyword `dict(...)` calls and dotted names. A bare word is a string."""
    return freeze(_value(_syntax_tree(text)))


def literal_or_string(text: str) -> Any:
    """The V of a `K:V` flag."""
    try:
        tree = _syntax_tree(text)
        # On its own, `data.csv` is more likely a file than a class; a setting that takes a class imports it.
        is_name = isinstance(tree, ast.Attribute) or (isinstance(tree, ast.Name) and tree.id not in _WORDS)
        has_comment = "#" in text and ast.get_source_segment(text.strip(), tree) != text.strip()
        value = text if is_name or has_comment else _value(tree)
    except InputError:
        return text
    return freeze(value)


def format_literal(value: Any) -> str:
    """The inverse of `parse_literal`."""
    if isinstance(value, Mapping):
        if all(_is_keyword_argument(key) for key in value):
            return f"dict({', '.join(f'{key}={format_literal(inner)}' for key, inner in value.items())})"
        pairs = (f"{format_literal(key)}: {format_literal(inner)}" for key, inner in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, tuple):
        items = ", ".join(format_literal(inner) for inner in value)
        return f"[{items}]" if isinstance(value, FrozenList) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, float) and math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return repr(value) if isinstance(value, str) else str(value)


def _is_keyword_argument(key: Any) -> bool:
    return isinstance(key, str) and key.isascii() and key.isidentifier() and not keyword.iskeyword(key)


def _syntax_tree(text: str) -> ast.expr:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"cannot parse {text[:60]!r}: {getattr(error, 'msg', 'too deeply nested')}") from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=None | int() | float() | str() as constant):
            return constant
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=ast.Constant(value=int() | float() as number)):
            return -number if isinstance(node.op, ast.USub) else number
        case ast.List(elts=items):
            return FrozenList(_value(item) for item in items)
        case ast.Tuple(elts=items):
            return tuple(_value(item) for item in items)
        case ast.Dict(keys=keys, values=values) if all(keys):
            return _mapping([(_value(k), _value(v)) for k, v in zip(keys, values, strict=True) if k])
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=pairs) if all(pair.arg for pair in pairs):
            return _mapping([(pair.arg, _value(pair.value)) for pair in pairs])
        case ast.Name() | ast.Attribute() if name := _dotted_name(node):
            return ImportPath.parse(name) if is_import_path(name) else _WORDS.get(name, name)
    kind = "a call" if isinstance(node, ast.Call) else "an expression"
    raise InputError(f"found {kind}, but only values, lists, dict(key=value) and dotted names are allowed")


def _dotted_name(node: ast.expr) -> str | None:
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def _mapping(pairs: list[tuple[Any, Any]]) -> Mapping[Any, Any]:
    result: dict[Any, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str | int | float):
            raise InputError("a key must be a string or a number")
        if key in result:
            raise InputError(f"duplicate key {key}")
        result[key] = value
    return result
