"""Gathers the user's own code behind a run: that of its env, wrappers, callbacks, policy and algorithm."""

import ast
from collections.abc import Iterator
from pathlib import Path

from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import Live, walk
from rl_zoo.envs.env_code import names_behind_env
from rl_zoo.source.files import SourceFile
from rl_zoo.source.modules import users_modules
from rl_zoo.source.names import names_behind
from rl_zoo.source.script import used_part_of_script


def script_of(spec: RunSpec) -> SourceFile | None:
    """What the run uses of the script or notebook that plans it. A worker process could not find that out."""
    return used_part_of_script(_dotted_names(spec))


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
    yield from names_behind_env(spec.env, spec.gym_packages)
    yield from names_behind(algorithm_class(spec.algo))
    for value in _values_of(spec):
        if isinstance(value, ImportPath | Live):
            yield from names_behind(value.load())
