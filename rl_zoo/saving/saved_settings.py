"""These functions turn the saved spec of an earlier run back into settings, as the base of a new run or of playing.

A saved spec is what `export_spec` gives: the options, the hyperparameters under "hp", and under "live" the names of
those hyperparameters that held a Python object, such as a lambda, of which only a description could be saved.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.config.coerce import coerce
from rl_zoo.config.env_ids import id_without_file, is_file, is_given, with_file_as_package
from rl_zoo.config.resolve import resolve
from rl_zoo.config.roles import Role
from rl_zoo.config.settings import DEFAULT_ORIGIN, MergedSettings, Origin, Setting, Source
from rl_zoo.config.spec import options_with_role
from rl_zoo.config.tables import choose_entry
from rl_zoo.config.values import freeze
from rl_zoo.console import warn
from rl_zoo.envs.catalog import describe_env
from rl_zoo.errors import InputError, UntrustedError, blame
from rl_zoo.runs.folder import folder_name
from rl_zoo.saving.saved_agent import SavedAgent

_TASK_OPTIONS = options_with_role(Role.TASK)


class InstalledCatalog:
    """This is the `Catalog` that `resolve` needs, with the algorithms and envs that are installed."""

    algorithm = staticmethod(algorithm_class)
    env = staticmethod(describe_env)


def vetted_settings(saved: SavedAgent, keys: Collection[str], overrides: Sequence[Setting]) -> list[Setting]:
    """Return a saved agent's algorithm, env and hyperparameters `keys`, if all that they name is allowed.

    Hyperparameters that the user's `overrides` replace are left out, so they need not be allowed, or even importable.
    """
    exported = saved.settings
    trust = saved.file.trust
    origin = Origin(Source.SAVED, str(saved.path))
    keys = set(keys) - _replaced_keys(overrides)
    users_env = _users_env_settings(saved, overrides)
    with blame(origin.label):
        _check_runs_no_config_file(saved, keys)
        trust.check_env_packages(exported["env"], _still_needed_packages(saved, users_env))
    settings = _placeholders(exported["algo"]) + saved_settings(exported, origin, keys, overrides=())

    # Resolving imports what the settings name. They are resolved here on their own first, because the fence would
    # also stop what the user names, and that needs no trust.
    with trust.fenced():
        spec = resolve(users_env, InstalledCatalog, settings).spec
        with blame(origin.label):
            trust.check_spec(spec)
            if not any(setting.path == ("env",) for setting in users_env):
                trust.check_env_creator(spec.env, spec.gym_packages)

    old_id = saved.trained_as.env_id
    if folder_name(old_id) != folder_name(spec.env) and not is_given(old_id):
        warn(f"{old_id} is retired, so this agent gets {spec.env}, which may differ a little")
    return settings


def saved_settings(
    exported: Mapping[str, Any],
    origin: Origin,
    keys: Collection[str],
    overrides: Sequence[Setting],
    options: Collection[str] = _TASK_OPTIONS,
) -> list[Setting]:
    """Return the `options` and the hyperparameters `keys` of a saved spec, without checking what they name.

    Live hyperparameters are read from the run's Python config again, unless the user's `overrides` replace them.
    """
    option_names = list(options)
    if "gym_packages" not in option_names:  # The env cannot be found without the packages that register it.
        option_names.append("gym_packages")
    settings = [Setting((name,), exported[name], origin) for name in option_names if name in exported]

    live_keys = set(exported["live"]) & set(keys)
    for key, value in exported["hp"].items():
        if key in keys and key not in live_keys:
            settings.append(Setting(("hp", key), value, origin))

    missing_keys = live_keys - _replaced_keys(overrides)
    if missing_keys:
        settings += _read_live_settings(exported, origin, missing_keys)
    return settings


def _replaced_keys(overrides: Sequence[Setting]) -> set[str]:
    """Return the hyperparameters that are overridden as a whole, and not just in one of their own keys."""
    return {setting.path[1] for setting in overrides if len(setting.path) == 2 and setting.path[0] == "hp"}


def _check_runs_no_config_file(saved: SavedAgent, keys: set[str]) -> None:
    """Refuse live hyperparameters without `--trust-code`, since reading them runs a file that the agent names."""
    live_keys = keys & set(saved.settings["live"])
    if live_keys and saved.settings["conf_file"] and not saved.file.trust.trust_code:
        raise UntrustedError(f"needs {saved.settings['conf_file']} to be run for its {', '.join(sorted(live_keys))}")


def _placeholders(algo: str) -> list[Setting]:
    """Return values for the two hyperparameters that `resolve` demands, in case they are not among those taken over.

    Any policy will do, since a loaded model brings its own.
    """
    any_policy = next(iter(algorithm_class(algo).policy_aliases), None)
    return [Setting(("hp", "policy"), any_policy, DEFAULT_ORIGIN), Setting(("hp", "n_timesteps"), 1, DEFAULT_ORIGIN)]


def _users_env_settings(saved: SavedAgent, overrides: Sequence[Setting]) -> list[Setting]:
    """Return those of the user's settings that say where the saved env is. It may not be found without them."""
    values = MergedSettings(overrides).values
    settings = []
    if "gym_packages" in values:
        settings.append(Setting(("gym_packages",), values["gym_packages"], Origin(Source.FLAG, "--gym-packages")))
    saved_env = saved.settings["env"]
    if "env" in values and (id_without_file(str(values["env"])) == saved_env or is_given(saved_env)):
        settings.append(Setting(("env",), values["env"], Origin(Source.FLAG, "--env")))
    return settings


def _still_needed_packages(saved: SavedAgent, users_env: Sequence[Setting]) -> list[str]:
    """Return the agent's `gym_packages`, without any file whose place another of the user's takes."""
    values = MergedSettings(users_env).values
    packages = coerce(values.get("gym_packages", freeze(saved.settings["gym_packages"])), list[str])
    _, packages = with_file_as_package(str(values.get("env", saved.settings["env"])), packages)
    return [package for package in saved.settings["gym_packages"] if not is_file(package) or package in packages]


def _read_live_settings(exported: Mapping[str, Any], origin: Origin, keys: set[str]) -> list[Setting]:
    """Run the Python config of a saved spec again, and return its settings for the hyperparameters `keys`."""
    with blame(f"{origin} needs its live {', '.join(sorted(keys))} again"):
        conf_file = exported["conf_file"]
        if not conf_file:
            raise InputError("pass them to rl_zoo.api, as hyperparams or as callback")
        is_atari = describe_env(exported["env"], exported["gym_packages"]).atari is not None
        entry = choose_entry(conf_file, exported["env"], is_atari)
        settings = [setting for setting in entry.settings if setting.path[1] in keys]
        found_keys = {setting.path[1] for setting in settings}
        if found_keys != keys:
            raise InputError(f"{conf_file} does not have them all")
        return settings
