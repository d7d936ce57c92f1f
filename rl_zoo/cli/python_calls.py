"""Does for a call of `rl_zoo.api` what parsing and `exits.py` do for a command: arguments in, and errors out."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from typing import ParamSpec, TypeVar

from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback

from rl_zoo.cli.python_words import in_python_words
from rl_zoo.config.settings import KeyPath, Origin, Setting, Source
from rl_zoo.console import rewording, warn_once
from rl_zoo.envs.creators import name_of_creator
from rl_zoo.errors import InputError, Stopped, TrainingError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_ORIGIN = Origin(Source.ARGUMENT, "argument")


def speaking_python(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Have the messages and errors of `function` name keyword arguments in place of flags."""

    @wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        warn_once.cache_clear()  # In a notebook, the next call may come hours later.
        try:
            with rewording(in_python_words):
                return function(*args, **kwargs)
        except (InputError, TrainingError, Stopped) as error:
            error.args = tuple(in_python_words(each) if isinstance(each, str) else each for each in error.args)
            if hasattr(error, "__notes__"):
                error.__notes__ = [in_python_words(note) for note in error.__notes__]
            raise

    return call


def run_settings(
    options: Mapping[str, object],
    n_timesteps: float | None = None,
    hyperparams: Mapping[str, object] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    callback: object = None,
) -> list[Setting]:
    """Return the settings of a run. As with the flags, `env_kwargs` and `n_timesteps` win over `hyperparams`."""
    settings = option_settings(options)
    settings += settings_under(("hp",), hyperparams)
    settings += settings_under(("hp", "env_kwargs"), env_kwargs)
    if n_timesteps is not None:
        settings.append(Setting(("hp", "n_timesteps"), n_timesteps, _ORIGIN))
    if callback is not None:
        if hyperparams and "callback" in hyperparams:
            raise InputError("give callback as an argument or in hyperparams, not both")
        callbacks = callback if isinstance(callback, list | tuple) else [callback]
        settings.append(Setting(("hp", "callback"), [_as_entry_takes(each) for each in callbacks], _ORIGIN))
    return settings


def option_settings(options: Mapping[str, object]) -> list[Setting]:
    """Return a setting for each option that is not None."""
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: os.fspath(value) for name, value in given.items() if isinstance(value, os.PathLike)}
    if "env" in given:
        given["env"] = env_name(given["env"])
    return [Setting((name,), value, _ORIGIN) for name, value in given.items()]


def settings_under(parent: KeyPath, values: Mapping[str, object] | None) -> list[Setting]:
    """Return a setting below the path `parent` for each of `values`. Here None is a value like any other."""
    if not values:
        return []
    return [Setting((*parent, key), value, _ORIGIN) for key, value in values.items()]


def env_name(env: object) -> str:
    return env if isinstance(env, str) else name_of_creator(env)


def _as_entry_takes(callback: object) -> object:
    """To SB3's `learn`, a function is a callback of `(locals, globals)`. To an entry, it would make a callback."""
    if callable(callback) and not isinstance(callback, type | BaseCallback):
        return ConvertCallback(callback)
    return callback
