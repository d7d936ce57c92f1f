"""Resolves settings against the algorithms and envs that are installed, and against earlier runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rl_zoo.algorithms.build import check_core_options, uses_core
from rl_zoo.compute.devices import check_device
from rl_zoo.config.coerce import coerce
from rl_zoo.config.export import export_spec, first_difference
from rl_zoo.config.resolve import ResolvedRun, resolve
from rl_zoo.config.settings import MergedSettings, Origin, Setting, Source
from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.envs.catalog import import_package
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.finding import find_model, find_run_to_resume
from rl_zoo.runs.record import RunRecord
from rl_zoo.saving.saved_agent import SavedAgent
from rl_zoo.saving.saved_settings import InstalledCatalog, saved_settings, vetted_settings


def plan_run(settings: Sequence[Setting]) -> ResolvedRun:
    """Everything that can be checked without making an env."""
    given = MergedSettings(settings).values
    settings = [setting for setting in settings if setting.path != ("resume",)]
    if given.get("resume"):
        resolved = _plan_resume(settings, given)
    elif given.get("trained_agent"):
        resolved = _plan_warm_start(settings, given)
    else:
        resolved = resolve(settings, InstalledCatalog)
    if resolved.spec.core == "auto":
        resolved = resolved.with_choice("core", "fast" if uses_core(resolved.spec) else "sb3")
    check_core_options(resolved.spec)
    check_device(resolved.spec.device)
    if organization := resolved.spec.upload_to:
        from rl_zoo.saving.hub import client as hub

        with blame("--upload-to"):
            hub.repo_id(organization, hub.model_name(resolved.spec.algo, resolved.spec.env))
            hub.check_token()
    return resolved


def _plan_warm_start(settings: Sequence[Setting], given: Mapping[str, Any]) -> ResolvedRun:
    with blame("-i"):
        for package in coerce(given.get("gym_packages", ()), list[str]):
            import_package(package)
        path = find_model(PlaySpec(path=str(given["trained_agent"])))
        saved = SavedAgent.read(path, coerce(given.get("trust_code", False), bool))
        if (algo := saved.settings["algo"]) != given.get("algo", algo):
            raise InputError(f"{saved.path} was trained with {algo}, not {given['algo']}")
    inherited = vetted_settings(saved, saved.settings["hp"], settings)
    if saved.trained_as[1] == given.get("env"):  # A retired id means its successor here too.
        settings = [setting for setting in settings if setting.path != ("env",)]
    return resolve(
        [*settings, Setting(("trained_agent",), saved.path.absolute(), Origin(Source.FLAG, "-i"))],
        InstalledCatalog,
        inherited,
    )


def _plan_resume(settings: Sequence[Setting], given: Mapping[str, Any]) -> ResolvedRun:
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
    settings = [item for item in settings if item.path != ("trained_agent",) and not _is_left_to_us(item)]
    # The last two name files that need not be there any more.
    options = old.keys() - {"hp", "live", "conf_file", "trained_agent"}
    resolved = resolve(
        settings, InstalledCatalog, saved_settings(old, Origin(Source.SAVED, str(path)), old["hp"], settings, options)
    )
    spec = replace(
        resolved.spec, conf_file=resolved.spec.conf_file or old["conf_file"], trained_agent=old["trained_agent"]
    )

    if difference := first_difference(old, export_spec(spec)):
        raise InputError(f"--resume: {path} has {difference}; -i starts a new run from its model")
    if spec.hp.n_timesteps < record.total_timesteps and record.status != "finished":
        raise InputError(f"--resume: -n can only extend the budget, which is {record.total_timesteps:,} steps")
    return replace(resolved, spec=spec, resume=path)


def _is_left_to_us(setting: Setting) -> bool:
    """Whether it asks for a choice, which a run that is resumed has made already."""
    return (setting.path, str(setting.value)) in [(("seed",), "-1"), (("core",), "auto")]
