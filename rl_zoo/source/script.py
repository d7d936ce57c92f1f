"""Finds what a run uses of the script or the notebook that starts it.

Such a file also holds the call that trains, with its seed and its settings. An edit to those is no change to the code,
so only the definitions that the run's classes and functions lead to are hashed.
"""

import ast
import symtable
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rl_zoo.source.files import SourceFile, digest_of

_MAIN_MODULES = ("__main__", "__mp_main__")
_NOTEBOOK_NAME = "notebook.py"
# Those of dicts, lists, sets and arrays.
_METHODS_THAT_CHANGE = {
    *("update", "setdefault", "pop", "clear", "append", "extend", "insert", "remove"),
    *("sort", "reverse", "add", "discard", "fill"),
}


class _Statement(NamedTuple):
    """A statement at the top level, with the global names that it sets, changes in place, and reads."""

    node: ast.stmt
    defines: frozenset[str]
    changes: frozenset[str]
    reads: frozenset[str]


def used_part_of_script(dotted_names: Iterable[str]) -> SourceFile | None:
    """Return the script, hashed by the statements that `dotted_names` depend on. None if none of them is in it."""
    path, statements = _used_statements(dotted_names)
    if not statements:
        return None
    if path:
        return SourceFile.of(path.name, _first_content(path), statements, sys.modules["__main__"].__package__ or "")
    text = "\n\n".join(ast.unparse(statement) for statement in statements) + "\n"
    return SourceFile.of(_NOTEBOOK_NAME, text.encode(), statements)


def changed_script(copies: Path, dotted_names: Iterable[str]) -> list[str]:
    """The script's name, if its copy in the folder `copies` lacks a statement that `dotted_names` now depend on."""
    path, statements = _used_statements(dotted_names)
    copy = copies / (path.name if path else _NOTEBOOK_NAME)
    if not statements or not copy.is_file():
        return []
    old_digests = {digest_of([statement.node]) for statement in _statements_of(copy.read_bytes())}
    return [] if all(digest_of([statement]) in old_digests for statement in statements) else [copy.name]


def _used_statements(dotted_names: Iterable[str]) -> tuple[Path | None, list[ast.stmt]]:
    """The script's path, which a notebook does not have, and the statements that `dotted_names` depend on."""
    places = (name.partition(".") for name in dotted_names)
    names = [rest.partition(".")[0] for module, _, rest in places if module in _MAIN_MODULES]
    if not names:
        return None, []
    main = sys.modules["__main__"]
    # IPython keeps the text of each cell that it has run. A later cell's definition replaces an earlier one's.
    cells = getattr(main, "_ih", ())
    path = Path(getattr(main, "__file__", None) or "")
    if not cells and path.is_file():
        return path, _needed_statements([_statements_of(_first_content(path))], names)
    return None, _needed_statements([_statements_of(cell) for cell in cells], names)


@cache
def _first_content(path: Path) -> bytes:
    """An edit while the script runs does not change what it does."""
    return path.read_bytes()


def _needed_statements(cells: list[tuple[_Statement, ...]], names: Iterable[str]) -> list[ast.stmt]:
    """The statements that define `names` and all that those read, ordered by name so that cells may move."""
    definitions: dict[str, list[_Statement]] = {}
    waiting = [*names, "*"]
    while waiting:
        name = waiting.pop()
        if name in definitions:
            continue
        definitions[name] = _statements_behind(name, cells)
        waiting += [read for statement in definitions[name] for read in statement.reads]
    return list(dict.fromkeys(statement.node for name in sorted(definitions) for statement in definitions[name]))


def _statements_behind(name: str, cells: list[tuple[_Statement, ...]]) -> list[_Statement]:
    """Those that give `name` its present value: from the last cell that sets it, and from all that change it since."""
    statements: list[_Statement] = []
    for cell in reversed(cells):
        statements[:0] = [statement for statement in cell if name in statement.defines | statement.changes]
        if any(name in statement.defines for statement in cell):
            break
    return statements


@cache
def _statements_of(cell: str | bytes) -> tuple[_Statement, ...]:
    with suppress(SyntaxError):  # A cell may have failed, or be in another language.
        return tuple(map(_describe, _top_level(ast.parse(cell).body)))
    return ()


def _top_level(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            yield from statement.body
        else:
            yield statement


def _describe(node: ast.stmt) -> _Statement:
    table = symtable.symtable(ast.unparse(node), "<script>", "exec")
    defines = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()}
    reads = set(_global_names_read(table))
    changes = set(_names_changed_in_place(node))
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        defines.add("*")
    elif isinstance(node, ast.Expr) and ast.unparse(node).partition("(")[0].endswith("register"):
        # It may give an env's class a time limit or arguments.
        changes |= reads - {ast.unparse(node).partition("(")[0].partition(".")[0]}
    return _Statement(node, frozenset(defines), frozenset(changes), frozenset(reads))


def _names_changed_in_place(statement: ast.stmt) -> Iterator[str]:
    """As `PRICES` is by `PRICES["tea"] = 2`, or by `PRICES.update(tea=2)`."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                owner = node.value
            case ast.Expr(ast.Call(ast.Attribute() as method)) if method.attr in _METHODS_THAT_CHANGE:
                owner = method.value
            case _:
                continue
        while isinstance(owner, ast.Attribute | ast.Subscript):
            owner = owner.value
        if isinstance(owner, ast.Name):
            yield owner.id


def _global_names_read(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for child in table.get_children():
        yield from _global_names_read(child)
