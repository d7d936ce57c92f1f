"""Resolves settings against the algorithms and envs that are installed, and against earlier runs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rl_zoo.agents.archive import SavedAgent
from rl_zoo.agents.build import check_core_options
from rl_zoo.agents.devices import check_device
from rl_zoo.agents.registry import algorithm_class
from rl_zoo.config.export import export_spec
from rl_zoo.config.resolve import Resolved, resolve
from rl_zoo.config.settings import Merged, Setting
from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.config.tables import choose_entry
from rl_zoo.envs.catalog import describe_env
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.folder import find_model, find_run_to_resume
from rl_zoo.runs.record import RunRecord

_ENV_OPTIONS = ("algo", "env", "gym_packages", "eval_env_kwargs")
# What is learned, and how its score is to be read.
_FIXED_OPTIONS = ("seed", "core", "loop", "env_groups", "bfloat16", "eval_env_kwargs", "eval_episodes", "n_eval_envs")


class Installed:
    algorithm = staticmethod(algorithm_class)
    env = staticmethod(describe_env)


def plan_run(settings: Sequence[Setting]) -> Resolved:
    """Everything that can be checked without making an env."""
    given = Merged(settings).values
    settings = [setting for setting in settings if setting.path != ("resume",)]
    if given.get("resume"):
        resolved = _plan_resume(settings, given)
    elif given.get("trained_agent"):
        resolved = _plan_warm_start(settings, given)
    else:
        resolved = resolve(settings, Installed)
    check_core_options(resolved.spec)
    check_device(resolved.spec.device)
    return resolved


def _plan_warm_start(settings: Sequence[Setting], given: Mapping[str, Any]) -> Resolved:
    with blame("-i"):
        saved = SavedAgent.read(find_model(PlaySpec(path=str(given["trained_agent"]))))
        if (algo := saved.settings["algo"]) != given.get("algo", algo):
            raise InputError(f"{saved.path} was trained with {algo}, not {given['algo']}")
    inherited = saved_settings(saved.settings, str(saved.path), saved.settings["hp"], settings)
    return resolve([*settings, Setting(("trained_agent",), saved.path.absolute(), "-i")], Installed, inherited)


def _plan_resume(settings: Sequence[Setting], given: Mapping[str, Any]) -> Resolved:
    """The run's own settings may be given again, so that the command which started it also resumes it."""
    with blame("--resume"):
        where = (str(given.get(name, getattr(RunSpec, name))) for name in ("log_folder", "algo", "env"))
        folder = find_run_to_resume(None if given["resume"] is True else str(given["resume"]), *where)
        record = RunRecord.read(folder.record)
        path, old = folder.path, record.settings
        for name in ("algo", "env"):
            if given.get(name, old[name]) != old[name]:
                raise InputError(f"{path} has {name} {old[name]}, not {given[name]}")
        if given.get("trained_agent") and not old["trained_agent"]:
            raise InputError("-i starts a new run; give one or the other")
    settings = [item for item in settings if item.path != ("trained_agent",) and not _is_random_seed(item)]
    # The last two name files that need not be there any more.
    options = old.keys() - {"hp", "live", "conf_file", "trained_agent"}
    resolved = resolve(settings, Installed, saved_settings(old, str(path), old["hp"], settings, options))
    spec = replace(
        resolved.spec, conf_file=resolved.spec.conf_file or old["conf_file"], trained_agent=old["trained_agent"]
    )

    new = export_spec(spec)
    keys = sorted((old["hp"].keys() | new["hp"].keys()) - {"n_timesteps", *old["live"]})
    pairs = [(key, old["hp"].get(key), new["hp"].get(key)) for key in keys]
    for name, before, after in [*pairs, *((name, old.get(name, new[name]), new[name]) for name in _FIXED_OPTIONS)]:
        if before != after:
            raise InputError(f"--resume: {path} has {name} {before}, not {after}; -i starts a new run from its model")
    if spec.hp.n_timesteps < record.total_timesteps and record.status != "finished":
        raise InputError(f"--resume: -n can only extend the budget, which is {record.total_timesteps:,} steps")
    return replace(resolved, spec=spec, resume=path)


def _is_random_seed(setting: Setting) -> bool:
    return setting.path == ("seed",) and str(setting.value) == "-1"


def saved_settings(
    exported: Mapping[str, Any],
    origin: str,
    keys: Collection[str],
    overrides: Sequence[Setting],
    options: Collection[str] = _ENV_OPTIONS,
) -> list[Setting]:
    """The hyperparameters `keys` and the `options` of an exported spec, as settings."""
    live = set(exported["live"]) & set(keys)
    settings = [Setting((name,), exported[name], origin) for name in options]
    settings += [
        Setting(("hp", key), value, origin) for key, value in exported["hp"].items() if key in keys and key not in live
    ]
    live -= {setting.path[1] for setting in overrides if len(setting.path) == 2 and setting.path[0] == "hp"}
    return settings + _live_settings(exported, origin, live) if live else settings


def _live_settings(exported: Mapping[str, Any], origin: str, keys: set[str]) -> list[Setting]:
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
