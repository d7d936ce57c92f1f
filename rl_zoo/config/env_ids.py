"""The forms in which a user names an env, and the one id that each comes to. Nothing is imported here.

    CartPole-v1          an id that is registered
    shop:Shop-v0         an id that the module `shop` registers
    shop:Shop            a class or a factory in that module
    envs/shop.py:Shop    either of those two, in a file

A file's path differs between machines, so it is no part of an id. The last form becomes the id `shop:Shop`, and the
file joins the run's `gym_packages`.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rl_zoo.config.settings import SettingError

GIVEN_NAMESPACE = "given"
"""The namespace of an env that was given to `rl_zoo.api` as an object which no other program could import."""


class ModulePlace(NamedTuple):
    """Where a Python file lies: it is the module `name`, for a program that has `root` in `sys.path`."""

    root: Path
    name: str

    @classmethod
    def of(cls, file: str) -> "ModulePlace":
        path = Path(_absolute(file))
        words = [] if path.stem == "__init__" else [path.stem]
        root = path.parent
        # A file inside a package is imported as a part of it, so that its relative imports work.
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            words.insert(0, root.name)
            root = root.parent
        return cls(root, ".".join(words))


def is_file(package: str) -> bool:
    """Whether an item of `gym_packages`, or the part of an id before its colon, is a file rather than a module."""
    # `pybullet.py` could be the submodule `py` of a package, but nobody has one.
    return package.endswith(".py")


def is_given(env_id: str) -> bool:
    return env_id.startswith(f"{GIVEN_NAMESPACE}/")


def id_without_file(env: str) -> str:
    """Return the id that `env` comes to: `envs/shop.py:Shop` gives `shop:Shop`, and any id gives itself."""
    place, _, name = env.rpartition(":")
    if not is_file(place):
        return env
    return f"{ModulePlace.of(place).name}:{name}"


def with_file_as_package(env: str, packages: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """Return the id that `env` comes to, and `packages` with the env's file added and every file made absolute."""
    if is_file(env):
        raise SettingError(f"name the env's class too, as in {env}:MyEnv", ("env",))
    for package in packages:
        # An absolute path may be that of a saved run, whose env can be found elsewhere by now.
        if is_file(package) and not Path(package).is_absolute():
            _check_file(package, "gym_packages")
    packages = [_absolute(package) if is_file(package) else package for package in packages]

    place = env.rpartition(":")[0]
    if not is_file(place):
        return env, tuple(packages)
    _check_file(place, "env")
    return id_without_file(env), merge_packages(packages, [_absolute(place)])


def merge_packages(saved: Iterable[str], given: Sequence[str]) -> tuple[str, ...]:
    """Join two lists of packages. A file that is `given` replaces a `saved` one of the same name, which has moved."""
    given_names = {Path(package).name for package in given if is_file(package)}
    kept = [package for package in saved if not (is_file(package) and Path(package).name in given_names)]
    return tuple(dict.fromkeys([*kept, *given]))


def as_modules(packages: Iterable[str]) -> list[str]:
    """Return `packages` with each file's module in its place, for readers on another machine."""
    return [ModulePlace.of(package).name if is_file(package) else package for package in packages]


def _check_file(file: str, option: str) -> None:
    path = Path(file).expanduser()
    if not path.is_file():
        raise SettingError(f"{file}: no such file", (option,))
    if "." in path.stem:
        raise SettingError(f"Python cannot import {file}; rename it so that it has no dot before .py", (option,))


def _absolute(file: str) -> str:
    return os.path.normpath(Path(file).expanduser().absolute())
