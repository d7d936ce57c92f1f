"""Reads YAML files in the forms in which people save them, and remembers the line of every key."""

import json
import re
from collections.abc import Hashable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from rl_zoo.config.imports import ImportPath
from rl_zoo.config.values import MAX_BYTES, MAX_DEPTH
from rl_zoo.config.yaml_structure import check_structure
from rl_zoo.errors import InputError, UntrustedError

# Mistakes of which YAML's own message says little. Each pattern matches the start of the faulty line.
_COMMON_MISTAKES = {
    r" *\t": "indented with a tab; use spaces",
    r"```": "a Markdown fence; remove it",
    r"([^#'\"]*:| *)\xa0": "a no-break space, as pasted from a web page; use a plain one",
}
_NUMBER_WITH_EXPONENT = re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$")


class LinedDict(dict[Any, Any]):
    """A mapping that was read from YAML. `lines` has the line number of each key, counted from 1."""

    lines: dict[Hashable, int]


def locate_key(source: str, mapping: object, key: Hashable) -> str:
    """Return `FILE:LINE` for a key of a mapping from the file `source`, or only the file if the line is unknown."""
    if isinstance(mapping, LinedDict):
        return f"{source}:{mapping.lines[key]}"
    return source


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML's safe loader, in its fast C form where that is installed, with a `LinedDict` for each mapping."""

    def construct_lined_dict(self, node: yaml.MappingNode) -> LinedDict:
        mapping = LinedDict(self.construct_mapping(node, deep=True))
        mapping.lines = {self.construct_object(key): key.start_mark.line + 1 for key, _ in node.value}
        return mapping


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_lined_dict)
# Text that looks like a date stays text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)
# YAML 1.1 wants a dot and a signed exponent, and so would read 3e-4 as a string.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER_WITH_EXPONENT, list("-+.0123456789"))


class _DumpLoader(_Loader):
    """A loader that also reads the Python tags which `yaml.dump` gives RL Zoo's settings, without running any."""

    def construct_python_tag(self, tag: str, node: yaml.Node) -> object:
        kind, _, name = tag.partition(":")
        if kind == "name":
            return ImportPath.parse(name)
        if kind == "tuple":
            return tuple(self.construct_sequence(node, deep=True))
        if tag == "object/apply:collections.OrderedDict":
            return dict(*self.construct_sequence(node, deep=True))
        raise UntrustedError(f"calls {name}")


_DumpLoader.add_multi_constructor("tag:yaml.org,2002:python/", _DumpLoader.construct_python_tag)


def read_yaml(path: Path, loader: type = _Loader) -> Any:
    """Read a YAML file. Whatever is wrong with it is an `InputError` that names the file and, if known, the line."""
    return _parse(_read_text(path), path, loader)


def read_shared_yaml(path: Path) -> Any:
    """Do what `read_yaml` does, but parse the same text only once. Callers share the result, and must not change it."""
    return _parse_once(_read_text(path), path)


@lru_cache(maxsize=16)
def _parse_once(text: str, path: Path) -> Any:
    return _parse(text, path, _Loader)


def _parse(text: str, path: Path, loader: type) -> Any:
    try:
        check_structure(yaml.parse(text, _Loader))
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        line, problem = _explain(error, text.splitlines())
        raise InputError(f"{path}:{line}: {problem}") from error
    except (yaml.YAMLError, ValueError, KeyError) as error:
        first_line = str(error).splitlines()[0]
        raise InputError(f"{path}: {first_line}") from error


def read_dumped_yaml(path: Path, trust_code: bool) -> dict[str, Any]:
    """Read the `config.yml` or `args.yml` of an RL Zoo run. A tag that would run code needs `trust_code`."""
    try:
        settings = read_yaml(path, _DumpLoader)
    except InputError as error:
        needs_trust = isinstance(error.__cause__, UntrustedError)
        if not (needs_trust and trust_code):
            raise
        settings = yaml.unsafe_load(read_limited(path))
    if not isinstance(settings, dict):
        raise InputError(f"{path}: expected settings")
    return settings


def read_limited(path: Path) -> bytes:
    """Read a file of at most `MAX_BYTES`. A larger or unreadable one is an `InputError`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES // 2**20} MB")
    return content


def _read_text(path: Path) -> str:
    content = read_limited(path)
    try:
        # JSON's rules tell UTF-8 from UTF-16, with or without a byte order mark, and they suit YAML too.
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 or UTF-16 text; save the file as UTF-8") from error


def _explain(error: yaml.MarkedYAMLError, lines: Sequence[str]) -> tuple[int, str | None]:
    """Return the line number and the wording with which to report a parser's error."""
    error_line = error.problem_mark.line + 1 if error.problem_mark else 1
    # libyaml reads ahead, and so may meet its own limit before ours. Its errors have no code, only a message.
    if "nesting depth" in str(error.problem):
        return error_line, f"nested more than {MAX_DEPTH} levels deep"

    # The parser may stumble only on the line after the mistake.
    for number in (error_line, error_line - 1):
        if not 1 <= number <= len(lines):
            continue
        for pattern, problem in _COMMON_MISTAKES.items():
            if re.match(pattern, lines[number - 1]):
                return number, problem
    return error_line, error.problem
