"""The settings of an earlier run, as the base of a new one or of playing."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.config.resolve import resolve
from rl_zoo.config.roles import Role
from rl_zoo.config.settings import DEFAULT_ORIGIN, MergedSettings, Origin, Setting, Source
from rl_zoo.config.spec import options_with_role
from rl_zoo.config.tables import choose_entry
from rl_zoo.console import warn
from rl_zoo.envs.catalog import describe_env
from rl_zoo.errors import InputError, UntrustedError, blame
from rl_zoo.runs.folder import folder_name
from rl_zoo.saving.saved_agent import SavedAgent

_TASK_OPTIONS = options_with_role(Role.TASK)


class InstalledCatalog:
    algorithm = staticmethod(algorithm_class)
    env = staticmethod(describe_env)


def vetted_settings(saved: SavedAgent, keys: Collection[str], overrides: Sequence[Setting]) -> list[Setting]:
    """A saved agent's env and its hyperparameters `keys`. They are resolved alone first, to see all that they name."""
    exported, origin, trust = saved.settings, Origin(Source.SAVED, str(saved.path)), saved.file.trust
    with blame(origin.label):
        keys = set(keys) - _replaced(overrides)
        if (live := keys & set(exported["live"])) and exported["conf_file"] and not trust.in_code:
            raise UntrustedError(f"needs {exported['conf_file']} to be run for its {', '.join(sorted(live))}")
        for module in filter(None, [*exported["gym_packages"], exported["env"].rpartition(":")[0]]):
            trust.check_name(module)
    # The model brings its own policy, and any name lets the settings resolve.
    blanks = {"policy": next(iter(algorithm_class(exported["algo"]).policy_aliases), None), "n_timesteps": 1}
    inherited = [Setting(("hp", key), value, DEFAULT_ORIGIN) for key, value in blanks.items()]
    inherited += saved_settings(exported, origin, keys, ())
    given = MergedSettings(overrides).values
    own = [
        Setting((name,), given[name], Origin(Source.FLAG, "--gym-packages"))
        for name in ("gym_packages",)
        if name in given
    ]
    with trust.fenced():
        spec = resolve(own, InstalledCatalog, inherited).spec
        with blame(origin.label):
            trust.check_spec(spec)
    if folder_name(old_id := saved.trained_as[1]) != folder_name(spec.env):
        warn(f"{old_id} is retired, so this agent gets {spec.env}, which may differ a little")
    return inherited


def saved_settings(
    exported: Mapping[str, Any],
    origin: Origin,
    keys: Collection[str],
    overrides: Sequence[Setting],
    options: Collection[str] = _TASK_OPTIONS,
) -> list[Setting]:
    """The hyperparameters `keys` and the `options` of an exported spec, as settings."""
    live = set(exported["live"]) & set(keys)
    # The env cannot be found without the packages that register it.
    settings = [Setting((name,), exported[name], origin) for name in dict.fromkeys([*options, "gym_packages"])]
    settings += [
        Setting(("hp", key), value, origin) for key, value in exported["hp"].items() if key in keys and key not in live
    ]
    live -= _replaced(overrides)
    return settings + _live_settings(exported, origin, live) if live else settings


def _replaced(overrides: Sequence[Setting]) -> set[str]:
    return {setting.path[1] for setting in overrides if len(setting.path) == 2 and setting.path[0] == "hp"}


def _live_settings(exported: Mapping[str, Any], origin: Origin, keys: set[str]) -> list[Setting]:
    """Live objects were saved only by description, so they come from the run's Python config again."""
    with blame(f"{origin} needs its live {', '.join(sorted(keys))} again"):
        if not exported["conf_file"]:
            raise InputError("pass them as hyperparams to rl_zoo.api")
        is_atari = describe_env(exported["env"], exported["gym_packages"]).atari is not None
        entry = choose_entry(exported["conf_file"], exported["env"], is_atari)
        settings = [setting for setting in entry.settings if setting.path[1] in keys]
        if keys - {setting.path[1] for setting in settings}:
            raise InputError(f"{exported['conf_file']} does not have them all")
        return settings
