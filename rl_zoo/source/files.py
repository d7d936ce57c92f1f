"""A piece of the user's code, with a hash that only a change to what it does can alter."""

import ast
import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.util import resolve_name

_ENTRY_POINT = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")  # As in `gym.register(entry_point="shop:Shop")`.


@dataclass(frozen=True)
class SourceFile:
    name: str  # As under a folder on Python's path, such as `shop/rewards.py`.
    content: bytes | None  # None where there is nothing to copy, as for an object.
    digest: str
    imports: tuple[str, ...] = ()  # Every dotted name that could be a module which it imports.

    @classmethod
    def of(cls, name: str, content: bytes, statements: list[ast.stmt], package: str = "") -> "SourceFile":
        """Describe a file, of which `statements` count. Its relative imports start from `package`."""
        return cls(name, content, digest_of(statements), tuple(_imported_names(statements, package)))


def digest_of(statements: list[ast.stmt]) -> str:
    return hashlib.sha256(ascii(list(_tokens_of(statements))).encode()).hexdigest()[:16]


def _tokens_of(statements: list[ast.stmt]) -> Iterator[object]:
    """A syntax tree as flat data, without layout, comments and docstrings.

    Unlike `ast.dump`, it leaves out empty fields, so that the fields that a newer Python adds do not change it. It
    does not recurse, since a long chain of `elif`s is a tree that is deeper than Python's stack.
    """
    waiting: list[object] = [statements]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            parts = [part for part in item if not _is_bare_string(part)]
            yield len(parts)
            waiting += parts
        elif isinstance(item, ast.AST):
            fields = {name: value for name, value in ast.iter_fields(item) if not _is_empty(value)}
            yield type(item).__name__, *fields
            waiting += fields.values()
        else:
            yield ascii(item)


def _is_empty(field: object) -> bool:
    return field is None or (isinstance(field, list) and all(map(_is_bare_string, field)))


def _is_bare_string(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _imported_names(statements: Iterable[ast.stmt], package: str) -> Iterator[str]:
    """Those inside functions count too, so that the answer does not depend on what has run so far."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".") if package else ()):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _ENTRY_POINT.fullmatch(node.value):
            yield node.value.replace(":", ".")
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) == "import_module":
            yield from (str(name.value) for name in node.args[:1] if isinstance(name, ast.Constant))
