"""Refuses YAML with duplicate keys, runaway nesting, or aliases that expand to too much data.

The checks read the parser's events, so a bad file is refused before any of its data is built.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import cast

import yaml

from rl_zoo.config.values import MAX_BYTES, MAX_DEPTH, MAX_VALUES


def check_structure(events: Iterable[yaml.Event]) -> None:
    """Raise a `yaml.MarkedYAMLError` at the first of a document's `events` that breaks a rule."""
    checker = _StructureChecker()
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            checker.open_collection(event)
        elif isinstance(event, yaml.CollectionEndEvent):
            checker.close_collection()
        elif isinstance(event, yaml.ScalarEvent):
            checker.add_scalar(event)
        elif isinstance(event, yaml.AliasEvent):
            checker.add_alias(event)


@dataclass
class _Node:
    """A scalar, a list or a mapping, with the size that it will have once its aliases are expanded."""

    anchor: str | None
    is_mapping: bool = False
    n_values: int = 1
    n_characters: int = 0
    depth: int = 0
    n_children: int = 0
    key_lines: dict[str, int] = field(default_factory=dict)

    @property
    def expects_key(self) -> bool:
        """Whether the next child is a key. The children of a mapping are keys and values in turn."""
        return self.is_mapping and self.n_children % 2 == 0


class _StructureChecker:
    """Follows the events of one document, and adds up the size of each node."""

    def __init__(self) -> None:
        # The collections that have begun and not yet ended, outermost first, after a node for the document itself.
        self._open = [_Node(anchor=None)]
        self._anchored: dict[str | None, _Node] = {}
        self._n_aliased_values = 0
        self._n_aliased_characters = 0

    @property
    def _depth(self) -> int:
        return len(self._open) - 1

    def open_collection(self, event: yaml.CollectionStartEvent) -> None:
        if self._depth + 1 > MAX_DEPTH:
            raise _error_at(event, f"nested more than {MAX_DEPTH} levels deep")
        # Until the collection ends, an alias of its anchor would make it contain itself.
        self._anchored.pop(event.anchor, None)
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        self._open.append(_Node(event.anchor, is_mapping, depth=1))

    def close_collection(self) -> None:
        self._add_to_parent(self._open.pop())

    def add_scalar(self, event: yaml.ScalarEvent) -> None:
        parent = self._open[-1]
        if parent.expects_key and event.value != "<<":  # YAML's merge key may be repeated.
            if event.value in parent.key_lines:
                first_line = parent.key_lines[event.value]
                raise _error_at(event, f"duplicate key {event.value}, first set on line {first_line}")
            parent.key_lines[event.value] = _start_mark(event).line + 1
        self._add_to_parent(_Node(event.anchor, n_characters=len(event.value)))

    def add_alias(self, event: yaml.AliasEvent) -> None:
        if event.anchor not in self._anchored:
            raise _error_at(event, f"*{event.anchor} refers to no complete anchor above it")
        node = self._anchored[event.anchor]
        self._n_aliased_values += node.n_values
        self._n_aliased_characters += node.n_characters
        if self._n_aliased_values > MAX_VALUES or self._n_aliased_characters > MAX_BYTES:
            raise _error_at(event, "its aliases expand to too much data")
        if self._depth + node.depth > MAX_DEPTH:
            raise _error_at(event, f"its aliases nest more than {MAX_DEPTH} levels deep")
        self._add_to_parent(node)

    def _add_to_parent(self, node: _Node) -> None:
        self._anchored[node.anchor] = node
        parent = self._open[-1]
        parent.n_children += 1
        parent.n_values += node.n_values
        parent.n_characters += node.n_characters
        parent.depth = max(parent.depth, node.depth + 1)


def _start_mark(event: yaml.Event) -> yaml.Mark:
    """Return where `event` starts. PyYAML's type hints allow None there, but a parser always sets it."""
    return cast(yaml.Mark, event.start_mark)


def _error_at(event: yaml.Event, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=_start_mark(event))
