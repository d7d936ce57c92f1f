"""Gathers the user's own code behind a run: that of its env, wrappers, callbacks, policy and algorithm."""

import ast
import inspect
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType

from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.config.env_ids import ModulePlace, is_file
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import Live, walk
from rl_zoo.envs.catalog import find_env, packages_to_import
from rl_zoo.source.files import SourceFile
from rl_zoo.source.modules import users_modules
from rl_zoo.source.script import used_part_of_script

_MAIN_MODULES = ("__main__", "__mp_main__")


def script_of(spec: RunSpec) -> SourceFile | None:
    """What the run uses of the script or notebook that plans it. A worker process could not find that out."""
    places = (name.partition(".") for name in _dotted_names(spec))
    names = [rest.partition(".")[0] for module, _, rest in places if module in _MAIN_MODULES]
    return used_part_of_script(names) if names else None


def source_of(resolved: ResolvedRun) -> list[SourceFile]:
    """All of the user's files that the run depends on, as this process has imported them."""
    spec = resolved.spec
    files = [resolved.script] if resolved.script else []
    has_live_settings = any(isinstance(value, Live) for value in _values_of(spec))
    if has_live_settings and (spec.conf_file or "").endswith(".py"):  # Its other values are saved as settings.
        path = Path(spec.conf_file or "")
        content = path.read_bytes()
        files.append(SourceFile.of(path.name, content, ast.parse(content).body))
    imported = [name for file in files for name in file.imports]
    return files + users_modules([*_dotted_names(spec), *imported])


def _values_of(spec: RunSpec) -> Iterator[object]:
    return walk((*vars(spec.hp).values(), spec.eval_env_kwargs))


def _dotted_names(spec: RunSpec) -> Iterator[str]:
    """Yield `MODULE.NAME` for each class and function that the run is built from."""
    for package in packages_to_import(spec.env, spec.gym_packages):
        yield ModulePlace.of(package).name if is_file(package) else package
    gym_spec = find_env(spec.env, spec.gym_packages)
    wrappers = [wrapper.entry_point for wrapper in gym_spec.additional_wrappers]
    for entry_point in (gym_spec.entry_point, gym_spec.vector_entry_point, *wrappers):
        if isinstance(entry_point, str):
            yield entry_point.replace(":", ".")
        elif entry_point is not None:
            yield from _names_behind(entry_point)
    for value in (algorithm_class(spec.algo), *filter(callable, gym_spec.kwargs.values())):
        yield from _names_behind(value)
    for value in _values_of(spec):
        if isinstance(value, ImportPath | Live):
            yield from _names_behind(value.load())


def _names_behind(target: object) -> Iterator[str]:
    if isinstance(target, partial):
        for part in filter(callable, (target.func, *target.args, *target.keywords.values())):
            yield from _names_behind(part)
        return
    defined = target if inspect.isclass(target) or inspect.isroutine(target) else type(target)
    yield f"{defined.__module__}.{defined.__qualname__}"
    if inspect.isfunction(target):  # A lambda has no name that would lead to what it calls.
        yield from (f"{target.__module__}.{name}" for name in _names_in(target.__code__))
    if inspect.isclass(defined):
        yield from (f"{base.__module__}.{base.__qualname__}" for base in defined.__mro__[1:])


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
