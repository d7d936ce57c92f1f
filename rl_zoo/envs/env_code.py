"""Finds the user's own code behind an env."""

from collections.abc import Iterator, Sequence

from rl_zoo.config.env_ids import ModulePlace, is_file
from rl_zoo.envs.catalog import find_env, packages_to_import
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.source import latest_copies, latest_hashes
from rl_zoo.source.modules import users_modules
from rl_zoo.source.names import names_behind
from rl_zoo.source.script import changed_script


def names_behind_env(env_id: str, packages: Sequence[str]) -> Iterator[str]:
    """Yield the modules that register the env, and `MODULE.NAME` for each class and function that it is built from."""
    for package in packages_to_import(env_id, packages):
        yield ModulePlace.of(package).name if is_file(package) else package
    gym_spec = find_env(env_id, packages)
    wrappers = [wrapper.entry_point for wrapper in gym_spec.additional_wrappers]
    for entry_point in (gym_spec.entry_point, gym_spec.vector_entry_point, *wrappers):
        if isinstance(entry_point, str):
            yield entry_point.replace(":", ".")
        elif entry_point is not None:
            yield from names_behind(entry_point)
    for value in filter(callable, gym_spec.kwargs.values()):
        yield from names_behind(value)


def env_files_changed_since(run: RunFolder, record: RunRecord, packages: Sequence[str]) -> list[str]:
    """The files of the run's env whose code is no longer what the run last trained with."""
    hashes = latest_hashes(record) or {}
    names = list(names_behind_env(record.env, packages)) if hashes else []
    changed = [file.name for file in users_modules(names) if hashes.get(file.name, file.digest) != file.digest]
    return changed + changed_script(latest_copies(run, record), names)
