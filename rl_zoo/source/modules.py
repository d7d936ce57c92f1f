"""Follows imports from some modules to all of the user's own that they lead to."""

import ast
import hashlib
import importlib.util
import json
import os
import site
import struct
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from rl_zoo.console import warn_once
from rl_zoo.source.files import SourceFile

# Even in a checkout of their own, these go by their versions.
_LIBRARIES = {"rl_zoo", "stable_baselines3", "sb3_contrib", "gymnasium", "ale_py", "torch", "numpy"}
_INSTALL_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_OLD_CODE_NOTICE = "{} has changed since it was imported, and this process goes on with the old code"

# For each module, the spec that it was imported with, if it was, and its file at that time. A reload makes a new spec.
_as_imported: dict[str, tuple[ModuleSpec | None, SourceFile]] = {}


def users_modules(dotted_names: Iterable[str]) -> list[SourceFile]:
    """Return the user's modules among `dotted_names` and their parents, and all that those import in turn."""
    files: dict[str, SourceFile] = {}
    seen = set()
    waiting = list(dotted_names)
    while waiting:
        for spec in _modules_along(waiting.pop()):
            if spec.name in seen:
                continue
            seen.add(spec.name)
            with suppress(OSError, SyntaxError, ValueError):  # Then it is gone or broken, and cannot be what runs.
                file = _read(spec)
                files[file.name] = file
                waiting += [*file.imports, *_modules_held_by(spec)]
    return [files[name] for name in sorted(files)]


def _modules_along(dotted_name: str) -> Iterator[ModuleSpec]:
    """For `shop.rewards.profit`, the package `shop` and the module `shop.rewards`, if they are the user's."""
    name, *rest = dotted_name.split(".")
    if name in _LIBRARIES or name in sys.stdlib_module_names or name.startswith("__"):
        return
    try:
        spec = importlib.util.find_spec(name)  # With no dot in the name, this imports nothing.
    except (ImportError, ValueError):
        return
    if spec is None or not _is_users(spec):
        return
    while spec is not None:
        if (spec.origin or "").endswith(".py"):
            yield spec
        if not rest or spec.submodule_search_locations is None:
            return
        spec = _submodule(spec, rest.pop(0))


def _submodule(package: ModuleSpec, name: str) -> ModuleSpec | None:
    full_name = f"{package.name}.{name}"
    if full_name in sys.modules:
        return sys.modules[full_name].__spec__
    with suppress(KeyError):  # A folder without `__init__.py` can be searched only once its parent is imported.
        return PathFinder.find_spec(full_name, list(package.submodule_search_locations or ()))
    return None


def _is_users(spec: ModuleSpec) -> bool:
    """Whether a top-level module lies outside Python's folders, or was installed there from a folder or from git."""
    places = list(spec.submodule_search_locations or [spec.origin or ""])
    is_installed = any(Path(place).is_relative_to(folder) for place in places for folder in _INSTALL_FOLDERS)
    return not is_installed or spec.name in _installed_from_source()


@cache
def _installed_from_source() -> set[str]:
    names = set()
    for folder in _INSTALL_FOLDERS:
        # pip notes there where a package came from, unless that was an index (PEP 610).
        for origin in Path(folder).glob("*.dist-info/direct_url.json"):
            if json.loads(origin.read_bytes()).keys() & {"dir_info", "vcs_info"}:
                files = metadata.Distribution.at(origin.parent).files or ()
                names |= {file.parts[0].removesuffix(".py") for file in files}
    return names


def _read(spec: ModuleSpec) -> SourceFile:
    """Return the module's file, as it was when this process first saw it imported."""
    path = Path(spec.origin or "")
    is_imported = spec.name in sys.modules
    earlier_spec, earlier_file = _as_imported.get(spec.name, (None, None))
    # Without an earlier spec, it was read for a run that then imported it inside a function.
    if is_imported and earlier_file and (earlier_spec is spec or earlier_spec is None):
        file = earlier_file
        with suppress(OSError, SyntaxError, ValueError):  # It is being edited, which does not change what runs.
            content = path.read_bytes()
            if content != file.content and _parse(spec, content).digest != file.digest:
                warn_once(_OLD_CODE_NOTICE.format(path))
    elif is_imported and (bytecode := _outdated_bytecode(spec)):
        # The old text is gone, so the bytecode stands for it. No run with either version of the text is pooled with it.
        warn_once(_OLD_CODE_NOTICE.format(path))
        file = SourceFile(_file_name(spec), None, hashlib.sha256(bytecode).hexdigest()[:16])
    else:
        file = _parse(spec, path.read_bytes())
    _as_imported[spec.name] = (spec if is_imported else None, file)
    return file


def _outdated_bytecode(spec: ModuleSpec) -> bytes | None:
    """The `.pyc` that the module's import has left, if the file has been saved again since then."""
    cached = Path(spec.cached or "")
    # Another loader, such as pytest's, may keep its bytecode elsewhere.
    if type(spec.loader) is not SourceFileLoader:
        return None
    if sys.dont_write_bytecode or not cached.is_file() or not os.access(cached.parent, os.W_OK):
        return None  # Then the import need not have brought it up to date.
    bytecode = cached.read_bytes()
    flags, mtime, size = struct.unpack_from("<4xIII", bytecode)  # PEP 552. With any flag, it has no time.
    source = Path(spec.origin or "").stat()
    is_outdated = flags == 0 and (mtime, size) != (int(source.st_mtime), source.st_size)
    return bytecode if is_outdated else None


def _parse(spec: ModuleSpec, content: bytes) -> SourceFile:
    return SourceFile.of(_file_name(spec), content, ast.parse(content).body, spec.parent or "")


def _file_name(spec: ModuleSpec) -> str:
    is_package = spec.submodule_search_locations is not None
    return spec.name.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def _modules_held_by(spec: ModuleSpec) -> list[str]:
    """The modules among a module's variables, which takes in those that it imported by a computed name.

    A package is passed over, since it holds whichever of its modules anyone has imported.
    """
    if spec.name not in sys.modules or spec.submodule_search_locations is not None:
        return []
    return [value.__name__ for value in vars(sys.modules[spec.name]).values() if isinstance(value, ModuleType)]
