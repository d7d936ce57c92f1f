"""Imports the modules that hold or register envs, by their names or from their files."""

import importlib
import importlib.util
import sys
from pathlib import Path

from rl_zoo.config.env_ids import ModulePlace, is_file
from rl_zoo.errors import InputError, blame


def import_package(package: str) -> None:
    """Import a module or a Python file. A failure counts as bad input.

    A file that is gone is passed over: a saved run names its env's file, whose module may be installed by now.
    """
    if not is_file(package):
        with blame(f"cannot import {package}"):
            importlib.import_module(package)
    elif Path(package).is_file():
        with blame(f"cannot import {package}"):
            _import_file(Path(package))


def is_importable_anyway(file: str) -> bool:
    """Whether a dotted name would reach `file` too, since it lies in the working directory or on `sys.path`."""
    path = Path(file).resolve()
    return any(path.is_relative_to(Path(folder).resolve()) for folder in ["", *sys.path])


def _import_file(file: Path) -> None:
    """Import through `sys.path`, so that the file finds its neighbours and other processes can unpickle its classes."""
    root, name = ModulePlace.of(str(file))
    if str(root) not in sys.path:
        sys.path.append(str(root))  # Last, so that no file beside it hides a library.
    importlib.invalidate_caches()  # A notebook may have just written it.

    # The top of the name is looked at before anything is imported, since importing another module would run that.
    top_name = name.partition(".")[0]
    found = importlib.util.find_spec(top_name)
    origin = found.origin if found else None
    own_files = [root / f"{top_name}.py", root / top_name / "__init__.py"]
    if origin is None or Path(origin).resolve() not in [own_file.resolve() for own_file in own_files]:
        raise InputError(f"the name {top_name} is taken by {origin or 'a folder'}; rename yours")
    importlib.import_module(name)
