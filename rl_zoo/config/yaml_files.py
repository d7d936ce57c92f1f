"""Reads YAML as people save it, strictly, and remembers the line of every key."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rl_zoo.config.imports import ImportPath
from rl_zoo.config.values import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from rl_zoo.errors import InputError, UntrustedError

_SLIPS = {
    r" *\t": "indented with a tab; use spaces",
    r"```": "a Markdown fence; remove it",
    r"([^#'\"]*:| *)\xa0": "a no-break space, as pasted from a web page; use a plain one",
}


class LinedDict(dict[Any, Any]):
    lines: dict[Any, int]


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def lined_mapping(self, node: yaml.MappingNode) -> LinedDict:
        mapping = LinedDict(self.construct_mapping(node, deep=True))
        mapping.lines = {self.construct_object(key): key.start_mark.line + 1 for key, _ in node.value}
        return mapping


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.lined_mapping)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)
# YAML 1.1 wants a dot and a signed exponent, and so reads 3e-4 as a string.
_EXPONENT = re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$")
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+.0123456789"))


class _DumpLoader(_Loader):
    """Reads the tags that `yaml.dump` gives RL Zoo's settings, and runs none."""

    def python(self, tag: str, node: Any) -> Any:
        kind, _, name = tag.partition(":")
        if kind == "name":
            return ImportPath.parse(name)
        if kind == "tuple":
            return tuple(self.construct_sequence(node, deep=True))
        if tag == "object/apply:collections.OrderedDict":
            return dict(*self.construct_sequence(node, deep=True))
        raise UntrustedError(f"calls {name}")


_DumpLoader.add_multi_constructor("tag:yaml.org,2002:python/", _DumpLoader.python)


def read_dumped_yaml(path: Path, trust_code: bool) -> dict[str, Any]:
    try:
        settings = read_yaml(path, _DumpLoader)
    except InputError as error:
        if not (trust_code and isinstance(error.__cause__, UntrustedError)):
            raise
        settings = yaml.unsafe_load(read_limited(path))
    if not isinstance(settings, dict):
        raise InputError(f"{path}: expected settings")
    return settings


def read_limited(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES >> 20} MB")
    return content


def read_yaml(path: Path, loader: type = _Loader) -> Any:
    content = read_limited(path)
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 or UTF-16 text; save the file as UTF-8") from error
    try:
        _check_structure(text)
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        line, problem = _explain(error, text.splitlines())
        raise InputError(f"{path}:{line}: {problem}") from error
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from error


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str | None]:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "nesting depth" in str(error.problem):  # libyaml's own limit, which it meets as it reads ahead.
        return line, f"nested more than {MAX_DEPTH} levels deep"
    for number in (line, line - 1):  # The parser may stumble only on the next line.
        for pattern, problem in _SLIPS.items():
            if re.match(pattern, "".join(lines[number - 1 : number])):
                return number, problem
    return line, error.problem


@dataclass
class _Node:
    """What a node comes to once its aliases are expanded."""

    anchor: str | None
    is_mapping: bool = False
    values: int = 1
    characters: int = 0
    depth: int = 0
    children: int = 0
    key_lines: dict[str, int] = field(default_factory=dict)


def _check_structure(text: str) -> None:
    """Refuse duplicate keys and runaway nesting or aliases, from the event stream, before anything is built."""
    stack, anchors = [_Node(None)], dict[str | None, _Node]()
    aliased = _Node(None)
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > MAX_DEPTH:
                raise _refusal(event, f"nested more than {MAX_DEPTH} levels deep")
            anchors.pop(event.anchor, None)
            stack.append(_Node(event.anchor, isinstance(event, yaml.MappingStartEvent), depth=1))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            node = stack.pop()
        elif isinstance(event, yaml.ScalarEvent):
            node = _Node(event.anchor, characters=len(event.value))
            _check_key(stack[-1], event)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _refusal(event, f"*{event.anchor} refers to no complete anchor above it")
            node = anchors[event.anchor]
            aliased.values += node.values
            aliased.characters += node.characters
            if aliased.values > MAX_VALUES or aliased.characters > MAX_BYTES:
                raise _refusal(event, "its aliases expand to too much data")
            if len(stack) - 1 + node.depth > MAX_DEPTH:
                raise _refusal(event, f"its aliases nest more than {MAX_DEPTH} levels deep")
        else:
            continue
        anchors[node.anchor] = node
        parent = stack[-1]
        parent.children += 1
        parent.values += node.values
        parent.characters += node.characters
        parent.depth = max(parent.depth, node.depth + 1)


def _check_key(parent: _Node, event: Any) -> None:
    if parent.is_mapping and parent.children % 2 == 0 and event.value != "<<":
        if first := parent.key_lines.get(event.value):
            raise _refusal(event, f"duplicate key {event.value}, first set on line {first}")
        parent.key_lines[event.value] = event.start_mark.line + 1


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
