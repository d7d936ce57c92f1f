"""Resolves settings against the algorithms and envs that are installed, and against earlier runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rl_zoo.algorithms.choosing import check_core_options, choose_core
from rl_zoo.compute.devices import check_device, check_device_name
from rl_zoo.config.coerce import coerce
from rl_zoo.config.env_ids import id_without_file, with_file_as_package
from rl_zoo.config.export import export_spec, first_difference
from rl_zoo.config.resolve import ResolvedRun, resolve, with_policy
from rl_zoo.config.settings import MergedSettings, Origin, Setting, Source
from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.envs.user_modules import import_package
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.annotations import check_tags
from rl_zoo.runs.finding import find_run_to_resume
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.model_choice import find_model
from rl_zoo.runs.record import RunRecord
from rl_zoo.saving.importers.sb3_agent import KEYS_OF_THE_WEIGHTS, UserHints
from rl_zoo.saving.saved_agent import SavedAgent
from rl_zoo.saving.saved_settings import InstalledCatalog, saved_settings, vetted_settings
from rl_zoo.workflows.playing.scoring import default_env_count
from rl_zoo.workflows.training.original import Original
from rl_zoo.workflows.training.users_code import source_in_process

_KEYS_OUTSIDE_THE_SPEC = ("resume", "like", "tags", "note")
# These values leave a choice to us. A run that is resumed has made it already.
_LEFT_TO_US = {("seed",): "-1", ("core",): "auto", ("vec_env",): "auto"}
# These two options name files, which need not be there any more when a run is resumed.
_FILE_OPTIONS = ("conf_file", "trained_agent")


def plan_run(settings: Sequence[Setting]) -> ResolvedRun:
    """Resolve the settings of one run, and check everything that can be checked without making an env."""
    requested = MergedSettings(settings).values
    settings = [setting for setting in settings if setting.path[0] not in _KEYS_OUTSIDE_THE_SPEC]
    if requested.get("resume") and requested.get("like"):
        raise InputError("--like starts a new run, and --resume continues an old one; give one or the other")
    if requested.get("resume"):
        resolved = _plan_resume(settings, requested)
    elif requested.get("like"):
        resolved = _plan_like(settings, requested)
    elif requested.get("trained_agent"):
        resolved = _plan_warm_start(settings, requested)
    else:
        resolved = resolve(settings, InstalledCatalog)

    # Settled here and recorded, so that a run keeps its core even if a later release would choose another.
    if resolved.spec.core == "auto":
        resolved = resolved.with_settled_option("core", choose_core(resolved.spec).core)
    if resolved.spec.n_eval_envs is None:
        n_eval_envs = default_env_count(resolved.spec.evaluation_env, resolved.spec.eval_episodes)
        resolved = resolved.with_settled_option("n_eval_envs", n_eval_envs)
    check_core_options(resolved.spec)
    check_device_name(resolved.spec.device)
    _check_can_upload(resolved.spec)
    return replace(_with_annotations(resolved, requested), source_in_process=source_in_process(resolved.spec))


def check_devices(spec: RunSpec) -> None:
    """Refuse devices that this machine lacks. `plan_run` cannot, since a cluster's login node plans for other nodes."""
    check_device(spec.device)
    if spec.learner_device:
        check_device(spec.learner_device, "--learner-device")


def _check_can_upload(spec: RunSpec) -> None:
    """A missing token should show now, not after hours of training."""
    if not spec.upload_to:
        return
    from rl_zoo.saving.hub import client

    with blame("--upload-to"):
        client.repo_id(spec.upload_to, client.model_name(spec.algo, spec.env))
        client.check_token()


def _with_annotations(resolved: ResolvedRun, requested: Mapping[str, Any]) -> ResolvedRun:
    with blame("--tags"):
        tags = check_tags(coerce(requested.get("tags", ()), list[str]))
    with blame("--note"):
        note = coerce(requested.get("note"), str | None)
    return replace(resolved, tags=tuple(tags), note=note)


def _plan_like(settings: Sequence[Setting], requested: Mapping[str, Any]) -> ResolvedRun:
    """With `--like`, an earlier run's settings take the place of our table and of the defaults."""
    with blame("--like"):
        original = Original.open(str(requested["like"]))
        inherited = original.settings(settings)
    saved = original.record.settings
    if requested.get("trained_agent"):
        resolved = _plan_warm_start([*inherited, *settings], requested)
    else:
        resolved = resolve(settings, InstalledCatalog, inherited)
        resolved = replace(resolved, spec=replace(resolved.spec, trained_agent=original.first_weights()))
    spec = replace(resolved.spec, conf_file=resolved.spec.conf_file or saved["conf_file"])
    return replace(resolved, spec=spec, like=original.folder.path)


def _plan_warm_start(settings: Sequence[Setting], requested: Mapping[str, Any]) -> ResolvedRun:
    """With `-i`, the saved agent's settings take the place of our table, if it has any."""
    with blame("-i"):
        packages = coerce(requested.get("gym_packages", ()), list[str])
        env_id, packages = with_file_as_package(str(requested.get("env", RunSpec.env)), packages)
        for package in packages:
            import_package(package)
        path = find_model(PlaySpec(path=str(requested["trained_agent"])))
        hints = UserHints(requested.get("algo"), env_id if "env" in requested else None, packages)
        saved = SavedAgent.read(path, coerce(requested.get("trust_code", False), bool), hints)
        saved_algo = saved.settings["algo"]
        if requested.get("algo", saved_algo) != saved_algo:
            raise InputError(f"{saved.path} was trained with {saved_algo}, not {requested['algo']}")
    inherited = vetted_settings(saved, saved.settings["hp"], settings)
    if requested.get("env") == saved.trained_as.env_id:  # A retired id means its successor here too.
        settings = _without(settings, "env")
    model_file = Setting(("trained_agent",), saved.path.absolute(), Origin(Source.FLAG, "-i"))
    if saved.saved_by == "sb3":
        return _resolve_with_table(inherited, [*settings, model_file])
    return resolve([*settings, model_file], InstalledCatalog, inherited)


def _resolve_with_table(inherited: Sequence[Setting], settings: Sequence[Setting]) -> ResolvedRun:
    """Resolve a run that starts from a plain zip of SB3, as RL Zoo does.

    The table replaces the file's hyperparameters, except those that the weights depend on. The user's replace both.
    """
    above_table = []
    below_table = []
    for setting in inherited:
        if setting.path[0] != "hp" or setting.path[1] in KEYS_OF_THE_WEIGHTS:
            above_table.append(setting)
        elif setting.path[1] != "n_timesteps":  # How long the agent has trained is no budget.
            below_table.append(setting)

    from_table = resolve([*above_table, *settings], InstalledCatalog)
    table_keys = {setting.path[1] for setting in from_table.entry.settings} if from_table.entry else set()
    left_open = [setting for setting in below_table if setting.path[1] not in table_keys]
    return resolve([*left_open, *above_table, *settings], InstalledCatalog)


def _plan_resume(settings: Sequence[Setting], requested: Mapping[str, Any]) -> ResolvedRun:
    """The run's own settings may be given again, so that the command which started it also resumes it."""
    with blame("--resume"):
        folder = _find_folder_to_resume(requested)
        record = RunRecord.read(folder.record)
        saved = record.settings
        for name in ("algo", "env"):
            if id_without_file(str(requested.get(name, saved[name]))) != saved[name]:
                raise InputError(f"{folder.path} has {name} {saved[name]}, not {requested[name]}")
        if requested.get("trained_agent") and not saved["trained_agent"]:
            raise InputError("-i starts a new run; give one or the other")

    settings = [setting for setting in _without(settings, "trained_agent") if not _is_left_to_us(setting)]
    options = saved.keys() - {"hp", "live", *_FILE_OPTIONS}
    inherited = saved_settings(saved, Origin(Source.SAVED, str(folder.path)), saved["hp"], settings, options)
    resolved = resolve(settings, InstalledCatalog, inherited)
    conf_file = resolved.spec.conf_file or saved["conf_file"]
    spec = replace(resolved.spec, conf_file=conf_file, trained_agent=saved["trained_agent"])

    difference = first_difference(saved, export_spec(spec))
    if difference:
        raise InputError(f"--resume: {folder.path} has {difference}; -i starts a new run from its model")
    if spec.hp.n_timesteps < record.total_timesteps and record.status != "finished":
        raise InputError(f"--resume: -n can only extend the budget, which is {record.total_timesteps:,} steps")
    return replace(resolved, spec=with_policy(spec, saved["hp"]["policy"]), resume=folder.path)


def _find_folder_to_resume(requested: Mapping[str, Any]) -> RunFolder:
    """`--resume RUN` names it. A bare `--resume` means the latest run of the algorithm and env."""
    path = None if requested["resume"] is True else str(requested["resume"])
    log_folder = str(requested.get("log_folder", RunSpec.log_folder))
    algo = str(requested.get("algo", RunSpec.algo))
    env = str(requested.get("env", RunSpec.env))
    return find_run_to_resume(path, log_folder, algo, env)


def _without(settings: Sequence[Setting], option: str) -> list[Setting]:
    return [setting for setting in settings if setting.path != (option,)]


def _is_left_to_us(setting: Setting) -> bool:
    return _LEFT_TO_US.get(setting.path) == str(setting.value)
