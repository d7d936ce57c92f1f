"""A *creator* is an env's class, or a function that returns an env. This gives one an id, as if it were registered."""

import inspect
import re
import sys
import sysconfig
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec
from gymnasium.vector import VectorEnv

from rl_zoo.config.env_ids import GIVEN_NAMESPACE, ModulePlace
from rl_zoo.errors import InputError, hint
from rl_zoo.source.objects import fingerprint

Creator: TypeAlias = Callable[..., object]

_ENV_CLASSES = (gym.Env, VectorEnv)


def register_from_module(module_name: str, name: str) -> GymSpec:
    """Register the creator `name` of a module that has been imported, under the id `MODULE.NAME`."""
    module = sys.modules[module_name]
    if not hasattr(module, name):
        names = [other for other, value in vars(module).items() if _is_own_creator(value, module_name)]
        raise InputError(f"{module_name} has no {name}, and registers no such id{hint(name, names)}")
    creator = getattr(module, name)
    _check_creator(creator, f"{module_name}:{name}")
    # Gymnasium reads a colon in an id as an instruction to import.
    return _register(f"{module_name}.{name}", creator, entry_point=f"{module_name}:{name}")


def name_of_creator(creator: object) -> str:
    """Return what `--env` would be for `creator`.

    One that no other program could import, such as a lambda or a class in a notebook, is registered in this process.
    """
    _check_creator(creator, "env")
    assert callable(creator)
    module_name = getattr(creator, "__module__", "")
    name = getattr(creator, "__name__", "")
    module = sys.modules.get(module_name)
    is_top_level = getattr(module, name, None) is creator
    if is_top_level and module_name not in ("__main__", "__mp_main__"):
        return f"{_own_file(module) or module_name}:{name}"

    label = _label(creator)
    if not is_top_level:
        # Two lambdas, or two closures of one function, are two envs. Their runs must not be taken for each other's.
        label += "-" + fingerprint(creator)[:6]
    return _register(f"{GIVEN_NAMESPACE}/{label}", creator, entry_point=creator).id


def declared_env_class(creator: object) -> type | None:
    """The class of env that `creator` is, or is annotated to return. None if it does not say."""
    made = _unwrapped(creator)
    if not inspect.isclass(made):
        with suppress(Exception):  # An annotation may name what only a type checker imports.
            made = typing.get_type_hints(made)["return"]
    made = typing.get_origin(made) or made  # As in gym.Env[np.ndarray, int].
    if inspect.isclass(made) and issubclass(made, _ENV_CLASSES):
        return made
    return None


def _check_creator(creator: object, name: str) -> None:
    if isinstance(creator, _ENV_CLASSES):
        raise InputError(
            f"{name} is an env that has been made, but training and evaluation each need their own; "
            "give its class, or a function that makes one"
        )
    if not callable(creator):
        raise InputError(f"{name} is a {type(creator).__name__}; give an id, an env's class or a function")
    if inspect.isclass(creator) and not issubclass(creator, _ENV_CLASSES):
        raise InputError(f"the class {creator.__name__} has to inherit from gymnasium.Env")


def _register(env_id: str, creator: Creator, entry_point: typing.Any) -> GymSpec:
    """A later call replaces the earlier one, as when a notebook's cell is run again."""
    env_class = declared_env_class(creator)
    if env_class is not None and issubclass(env_class, VectorEnv):
        spec = GymSpec(env_id, vector_entry_point=entry_point)
    else:
        spec = GymSpec(env_id, entry_point=entry_point)
    gym.registry[env_id] = spec
    return spec


def _is_own_creator(value: object, module_name: str) -> bool:
    is_candidate = inspect.isfunction(value) or declared_env_class(value) is not None
    return is_candidate and getattr(value, "__module__", None) == module_name


def _own_file(module: object) -> str | None:
    """The file of a module that is not installed, and that a command in another folder would not find by its name."""
    file = getattr(module, "__file__", None) or ""
    if not file.endswith(".py") or Path(file).is_relative_to(sysconfig.get_path("purelib")):
        return None
    return file if ModulePlace.of(file).name == getattr(module, "__name__", None) else None


def _unwrapped(creator: object) -> object:
    while isinstance(creator, partial):
        creator = creator.func
    return creator


def _label(creator: object) -> str:
    function = _unwrapped(creator)
    name = getattr(function, "__name__", type(function).__name__)
    return re.sub(r"\W", "", name)  # A lambda's name is "<lambda>".
