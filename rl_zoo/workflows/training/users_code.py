"""Gathers the user's own code behind a run: that of its env, wrappers, callbacks, policy and algorithm."""

import ast
import inspect
from collections.abc import Iterator
from pathlib import Path

from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import Live, walk
from rl_zoo.envs.catalog import find_env, packages_to_import
from rl_zoo.envs.env_code import names_behind_env
from rl_zoo.envs.known_code import has_known_entry_point
from rl_zoo.runs.folder import folder_name
from rl_zoo.source.files import SourceFile
from rl_zoo.source.modules import users_modules
from rl_zoo.source.names import names_behind
from rl_zoo.source.objects import fingerprint
from rl_zoo.source.script import used_part_of_script


def source_in_process(spec: RunSpec) -> tuple[SourceFile, ...]:
    """What the run uses of the script or notebook that plans it. A worker process could not find that out."""
    script = used_part_of_script(_dotted_names(spec))
    return (*([script] if script else []), *_objects_in_settings(spec), *_registration(spec))


def source_of(resolved: ResolvedRun) -> list[SourceFile]:
    """All of the user's files that the run depends on, as this process has imported them."""
    spec = resolved.spec
    files = list(resolved.source_in_process)
    has_live_settings = any(isinstance(value, Live) for value in _values_of(spec))
    if has_live_settings and (spec.conf_file or "").endswith(".py"):  # Its other values are saved as settings.
        path = Path(spec.conf_file or "")
        content = path.read_bytes()
        files.append(SourceFile.of(path.name, content, ast.parse(content).body))
    imported = [name for file in files for name in file.imports]
    return files + users_modules([*_dotted_names(spec), *imported])


def _objects_in_settings(spec: RunSpec) -> Iterator[SourceFile]:
    """Saved settings show any array as `<ndarray object>`, and any lambda as `<<lambda>>`, so these are hashed."""
    settings = {**vars(spec.hp), **spec.hp.arguments, "eval_env_kwargs": spec.eval_env_kwargs}
    # A callback counts by its class alone. It changes as it runs, and often has a folder of its own for each seed.
    del settings["callback"], settings["arguments"]
    for key, setting in settings.items():
        objects = [value.target for value in walk(setting) if isinstance(value, Live)]
        unnamed = [target for target in objects if not _is_hashed_as_code(target)]
        if unnamed:
            yield SourceFile(f"the object in {key}", None, fingerprint(unnamed))


def _is_hashed_as_code(target: object) -> bool:
    """A class or a function at the top level of a script is found by its name."""
    is_definition = inspect.isclass(target) or inspect.isfunction(target)
    return is_definition and "<" not in getattr(target, "__qualname__", "")


def _registration(spec: RunSpec) -> Iterator[SourceFile]:
    """What `gym.register` was given for an env of the user's own, if no module is named that does the registering."""
    if packages_to_import(spec.env, spec.gym_packages) or has_known_entry_point(spec.env):
        return
    gym_spec = find_env(spec.env)
    if gym_spec.kwargs or gym_spec.max_episode_steps:
        digest = fingerprint([gym_spec.kwargs, gym_spec.max_episode_steps])
        yield SourceFile(f"the registration of {folder_name(spec.env)}", None, digest)


def _values_of(spec: RunSpec) -> Iterator[object]:
    return walk((*vars(spec.hp).values(), spec.eval_env_kwargs))


def _dotted_names(spec: RunSpec) -> Iterator[str]:
    """Yield `MODULE.NAME` for each class and function that the run is built from."""
    yield from names_behind_env(spec.env, spec.gym_packages)
    yield from names_behind(algorithm_class(spec.algo))
    for value in _values_of(spec):
        if isinstance(value, ImportPath | Live):
            yield from names_behind(value.load())
