"""Parses and writes Python-style literals such as `dict(net_arch=[64, 64], activation_fn=nn.ReLU)`.

RL Zoo passes such strings to `eval`. Here they are only parsed, so a setting cannot run code.
"""

import ast
import keyword
import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from rl_zoo.config.imports import ImportPath, is_import_path
from rl_zoo.config.values import FrozenList, freeze
from rl_zoo.errors import InputError

_YAML_CONSTANTS = {"true": True, "false": False, "null": None}


def parse_literal(text: str) -> Any:
    """Parse `text` into a frozen value, or raise an `InputError`.

    It may hold constants, lists, tuples, dicts, `dict(key=value)` calls and dotted names. A bare word is a string.
    """
    return freeze(_node_value(_syntax_tree(text)))


def literal_or_string(text: str) -> Any:
    """Parse the VALUE of a `KEY:VALUE` flag. Text that is no literal stays a string."""
    try:
        tree = _syntax_tree(text)
        if _is_lone_name(tree) or _has_comment(text, tree):
            return text
        value = _node_value(tree)
    except InputError:
        return text
    return freeze(value)


def format_literal(value: object) -> str:
    """Write a frozen value as the text from which `parse_literal` gives it back."""
    if isinstance(value, Mapping):
        return _format_mapping(value)
    if isinstance(value, tuple):
        items = ", ".join(format_literal(item) for item in value)
        if isinstance(value, FrozenList):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, float) and math.isinf(value):
        # `inf` would be read back as a word. This number overflows to infinity.
        return "1e999" if value > 0 else "-1e999"
    if isinstance(value, str):
        return repr(value)
    return str(value)


def _format_mapping(mapping: Mapping[object, object]) -> str:
    if all(_can_be_keyword_argument(key) for key in mapping):
        arguments = ", ".join(f"{key}={format_literal(value)}" for key, value in mapping.items())
        return f"dict({arguments})"
    pairs = ", ".join(f"{format_literal(key)}: {format_literal(value)}" for key, value in mapping.items())
    return "{" + pairs + "}"


def _can_be_keyword_argument(key: object) -> bool:
    return isinstance(key, str) and key.isascii() and key.isidentifier() and not keyword.iskeyword(key)


def _is_lone_name(tree: ast.expr) -> bool:
    """Tell whether the whole text is a word or a dotted name, which a flag leaves as a string.

    On its own, `data.csv` is more likely a file than a class. A setting that takes a class imports the string later.
    """
    if isinstance(tree, ast.Name):
        return tree.id not in _YAML_CONSTANTS
    return isinstance(tree, ast.Attribute)


def _has_comment(text: str, tree: ast.expr) -> bool:
    """Tell whether Python took some of `text` for a comment, as in `1#2`."""
    return "#" in text and ast.get_source_segment(text.strip(), tree) != text.strip()


def _syntax_tree(text: str) -> ast.expr:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of oddities such as a bad escape.
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        problem = getattr(error, "msg", "too deeply nested")
        raise InputError(f"cannot parse {text[:60]!r}: {problem}") from None


def _node_value(node: ast.expr) -> object:
    """Return the value that a node of the syntax tree stands for. Anything that would have to be run is refused."""
    match node:
        case ast.Constant(value=None | int() | float() | str() as constant):
            return constant
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.UnaryOp(op=ast.UAdd(), operand=ast.Constant(value=int() | float() as number)):
            return number
        case ast.List(elts=items):
            return FrozenList(_node_value(item) for item in items)
        case ast.Tuple(elts=items):
            return tuple(_node_value(item) for item in items)
        # In the next two cases, `**other` shows up as a key that is None.
        case ast.Dict(keys=keys, values=values) if None not in keys:
            pairs = [(_node_value(key), _node_value(value)) for key, value in zip(keys, values, strict=True) if key]
            return _checked_mapping(pairs)
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(word.arg for word in keywords):
            return _checked_mapping([(word.arg, _node_value(word.value)) for word in keywords])
        case ast.Name() | ast.Attribute():
            name = _dotted_name(node)
            if name is not None:
                return _name_value(name)
    found = "a call" if isinstance(node, ast.Call) else "an expression"
    raise InputError(f"found {found}, but only values, lists, dict(key=value) and dotted names are allowed")


def _dotted_name(node: ast.expr) -> str | None:
    """Return the text of a name such as `nn.ReLU`, or None for an attribute of something else, as in `f().x`."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    if not isinstance(node, ast.Name):
        return None
    return ".".join([node.id, *reversed(attributes)])


def _name_value(name: str) -> object:
    if is_import_path(name):
        return ImportPath.parse(name)
    return _YAML_CONSTANTS.get(name, name)


def _checked_mapping(pairs: Iterable[tuple[object, object]]) -> dict[object, object]:
    mapping: dict[object, object] = {}
    for key, value in pairs:
        if not isinstance(key, str | int | float):
            raise InputError("a key must be a string or a number")
        if key in mapping:
            raise InputError(f"duplicate key {key}")
        mapping[key] = value
    return mapping
