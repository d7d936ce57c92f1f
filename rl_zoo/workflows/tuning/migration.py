"""Brings the studies of release 0.1 up to date as they are read. What is stored stays as it is.

That release saved `--core auto` as it was given, and left the core, the env backend, `env_groups` and `bfloat16` out of
a study's header. What `auto` stands for changes whenever an algorithm gets a core of ours, so its old meaning is fixed
here.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna

from rl_zoo.config.spec import VecBackend
from rl_zoo.workflows.tuning.trial_attributes import attributes_of

_OPTIONS_ADDED_TO_IDENTITY = ("env_groups", "bfloat16")
_OBJECTIVE_OF_OLD_STUDIES = {"objective": "reward", "direction": "max"}
_SB3_ROLLOUT_BUFFERS = ("RolloutBuffer", "DictRolloutBuffer")


def upgrade_header(header: Mapping[str, Any], study: optuna.Study) -> Mapping[str, Any]:
    """Complete a stored header with the settings of the study's first trial."""
    header = {**header, "identity": _OBJECTIVE_OF_OLD_STUDIES | header["identity"]}
    if "cores" in header:
        return header
    started = _started_trials(study)
    if not started:
        # No trial ever started, so there is no score that later ones have to be comparable with.
        return {**header, "cores": {}}

    settings_by_env = attributes_of(started[0])["settings"]
    cores = {env: upgrade_trial_settings(settings)["core"] for env, settings in settings_by_env.items()}
    first_env = header["identity"]["env"][0]
    options = {name: settings_by_env[first_env][name] for name in _OPTIONS_ADDED_TO_IDENTITY}
    return {**header, "cores": cores, "identity": header["identity"] | options}


def first_trials_backends(study: optuna.Study, envs: Sequence[str]) -> dict[str, VecBackend]:
    """Return the `--vec-env` for each env of a study whose header has none. Its default was `dummy` then."""
    started = _started_trials(study)
    if not started:
        return dict.fromkeys(envs, "dummy")
    return {env: settings["vec_env"] for env, settings in attributes_of(started[0])["settings"].items()}


def upgrade_trial_settings(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Replace `core: auto` in a trial's exported spec by the core that the trial ran on."""
    if settings["core"] != "auto":
        return settings
    if settings["algo"] == "ppo" and not _is_custom_buffer(settings["hp"].get("rollout_buffer_class")):
        return {**settings, "core": "fast"}
    return {**settings, "core": "sb3"}


def _started_trials(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    return [trial for trial in study.get_trials(deepcopy=False) if "settings" in attributes_of(trial)]


def _is_custom_buffer(import_path: str | None) -> bool:
    if import_path is None:
        return False
    module, _, class_name = import_path.rpartition(".")
    return not (module.startswith("stable_baselines3.") and class_name in _SB3_ROLLOUT_BUFFERS)
