"""Resolves settings against the algorithms and envs that are installed."""

from collections.abc import Collection, Sequence

from rl_zoo.agents.archive import SavedAgent
from rl_zoo.agents.build import check_core_options
from rl_zoo.agents.devices import check_device
from rl_zoo.agents.registry import algorithm_class
from rl_zoo.config.resolve import Resolved, resolve
from rl_zoo.config.settings import Merged, Setting
from rl_zoo.config.spec import PlaySpec
from rl_zoo.config.tables import choose_entry
from rl_zoo.envs.catalog import describe_env
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.folder import find_model

_INHERITED_OPTIONS = ("algo", "env", "gym_packages", "eval_env_kwargs")


class Installed:
    algorithm = staticmethod(algorithm_class)
    env = staticmethod(describe_env)


def plan_run(settings: Sequence[Setting]) -> Resolved:
    """Everything that can be checked without making an env."""
    inherited: list[Setting] = []
    given = Merged(settings).values
    if start := given.get("trained_agent"):
        with blame("-i"):
            saved = SavedAgent.read(find_model(PlaySpec(path=str(start))))
            if (algo := saved.settings["algo"]) != given.get("algo", algo):
                raise InputError(f"{saved.path} was trained with {algo}, not {given['algo']}")
        inherited = saved_settings(saved, saved.settings["hp"].keys(), settings)
        settings = [*settings, Setting(("trained_agent",), saved.path.absolute(), "-i")]
    resolved = resolve(settings, Installed, inherited)
    check_core_options(resolved.spec)
    check_device(resolved.spec.device)
    return resolved


def saved_settings(saved: SavedAgent, keys: Collection[str], overrides: Sequence[Setting]) -> list[Setting]:
    """The env of a saved agent and its hyperparameters `keys`, as settings."""
    exported, origin = saved.settings, str(saved.path)
    live = set(exported["live"]) & set(keys)
    settings = [Setting((name,), exported[name], origin) for name in _INHERITED_OPTIONS]
    settings += [
        Setting(("hp", key), value, origin) for key, value in exported["hp"].items() if key in keys and key not in live
    ]
    live -= {setting.path[1] for setting in overrides if len(setting.path) == 2 and setting.path[0] == "hp"}
    return settings + _live_settings(saved, live) if live else settings


def _live_settings(saved: SavedAgent, keys: set[str]) -> list[Setting]:
    """Live objects were saved only by description, so they come from the run's Python config again."""
    exported = saved.settings
    with blame(f"{saved.path} needs its live {', '.join(sorted(keys))} again"):
        if not exported["conf_file"]:
            raise InputError("pass them as hyperparams to rl_zoo.api")
        is_atari = describe_env(exported["env"], exported["gym_packages"]).atari is not None
        entry = choose_entry(exported["conf_file"], exported["env"], is_atari)
        settings = [setting for setting in entry.settings if setting.path[1] in keys]
        if keys - {setting.path[1] for setting in settings}:
            raise InputError(f"{exported['conf_file']} does not have them all")
        return settings
