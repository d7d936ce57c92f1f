"""A piece of the user's code, with a hash that only a change to what it does can alter."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.util import resolve_name


@dataclass(frozen=True)
class SourceFile:
    name: str  # As under a folder on Python's path, such as `shop/rewards.py`.
    content: bytes
    digest: str
    imports: tuple[str, ...]  # Every dotted name that could be a module which it imports.

    @classmethod
    def of(cls, name: str, content: bytes, statements: list[ast.stmt], package: str = "") -> "SourceFile":
        """Describe a file, of which `statements` count. Its relative imports start from `package`."""
        return cls(name, content, digest_of(statements), tuple(_imported_names(statements, package)))


def digest_of(statements: list[ast.stmt]) -> str:
    return hashlib.sha256(ascii(_meaning_of(statements)).encode()).hexdigest()[:16]


def _meaning_of(item: object) -> object:
    """A syntax tree as plain data, without layout, comments and docstrings.

    Unlike `ast.dump`, it leaves out empty fields, so that the fields that a newer Python adds do not change it.
    """
    if isinstance(item, list):
        return [_meaning_of(part) for part in item if not _is_bare_string(part)]
    if not isinstance(item, ast.AST):
        return ascii(item)
    fields = [(name, _meaning_of(value)) for name, value in ast.iter_fields(item) if value is not None]
    return type(item).__name__, [field for field in fields if field[1] != []]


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
