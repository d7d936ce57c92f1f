"""`train --trial-id`, which trains with the settings of a trial from one of our studies or one of RL Zoo's."""

from collections.abc import Sequence

import optuna
from optuna.trial import FrozenTrial

from rl_zoo.config.env_ids import id_without_file
from rl_zoo.config.roles import Role
from rl_zoo.config.settings import MergedSettings, Origin, Setting, Source, split_at_trial
from rl_zoo.config.spec import RunSpec, TuneSpec, options_with_role
from rl_zoo.errors import InputError
from rl_zoo.runs.study_folder import StudyFolder
from rl_zoo.saving.importers.zoo3_trials import convert_trial_parameters
from rl_zoo.saving.saved_settings import saved_settings
from rl_zoo.workflows.tuning.header import StudyHeader
from rl_zoo.workflows.tuning.migration import upgrade_trial_settings
from rl_zoo.workflows.tuning.ranking import winner
from rl_zoo.workflows.tuning.storage import load_study, open_storage
from rl_zoo.workflows.tuning.trial_attributes import attributes_of

# Besides its hyperparameters and its seed, a trial's score depends on these.
_REUSED_OPTIONS = [
    name for name in options_with_role(Role.TASK, Role.LEARNING, Role.SCORING, Role.ROUNDING) if name != "seed"
]


def with_trial(settings: Sequence[Setting], options: TuneSpec) -> list[Setting]:
    """Add the settings of the trial `options.trial_id`. They win over an experiment's, but not the command line's."""
    requested = MergedSettings(settings).values
    algo = str(requested.get("algo", RunSpec.algo))
    study_name = options.study_name or id_without_file(str(requested.get("env", RunSpec.env)))
    folder = StudyFolder.of(str(requested.get("log_folder", RunSpec.log_folder)), algo, study_name)
    storage = open_storage(options.storage, folder, create=False)
    study = load_study(storage, study_name, is_named=bool(options.study_name))

    header = StudyHeader.read(study)
    trial = _choose_trial(study, str(options.trial_id), is_ours=header is not None)
    if header is None:
        from_trial = _settings_of_zoo3_trial(trial, algo)
    elif "algo" in requested and algo != header.identity["algo"]:
        raise InputError(f"study {study.study_name} has algo {header.identity['algo']}, not {algo}")
    else:
        from_trial = _settings_of_our_trial(trial, settings)

    from_experiment, from_command = split_at_trial(settings)
    if any(setting.path == ("core",) for setting in from_trial):
        # `--core auto` leaves the choice to us, and the trial has made it.
        from_command = [setting for setting in from_command if (setting.path, setting.value) != (("core",), "auto")]
    return [*from_experiment, *from_trial, *from_command]


def _choose_trial(study: optuna.Study, trial_id: str, is_ours: bool) -> FrozenTrial:
    """Return the trial that `trial_id`, which is `best` or a number, names."""
    if trial_id == "best":
        best = winner(study)
        if best is None:
            raise InputError(f"--trial-id best: study {study.study_name} has no complete trial")
        return best

    trials = study.get_trials(deepcopy=False)
    if not trial_id.isdecimal() or int(trial_id) >= len(trials):
        raise InputError(f"--trial-id: expected best, or a number from 0 to {len(trials) - 1}")
    trial = trials[int(trial_id)]
    has_started = "settings" in attributes_of(trial) if is_ours else bool(trial.params)
    if not has_started:
        raise InputError(f"--trial-id: trial {trial_id} never started")
    return trial


def _origin(trial: FrozenTrial) -> Origin:
    return Origin(Source.TRIAL, f"trial {trial.number}")


def _settings_of_zoo3_trial(trial: FrozenTrial, algo: str) -> list[Setting]:
    hyperparams = convert_trial_parameters(trial.params, algo)
    return [Setting(("hp", *path), value, _origin(trial)) for path, value in hyperparams.items()]


def _settings_of_our_trial(trial: FrozenTrial, overrides: Sequence[Setting]) -> list[Setting]:
    """Return all that the trial ran with, or for an env that the study did not have, only the searched values."""
    requested = MergedSettings(overrides).values
    attributes = attributes_of(trial)
    origin = _origin(trial)
    first_env = next(iter(attributes["settings"]))
    env = id_without_file(str(requested.get("env", first_env)))
    if env not in attributes["settings"]:
        values = {key: value for key, value in attributes["values"].items() if value is not None}
        return [Setting(("hp", *key.split(".")), value, origin) for key, value in values.items()]

    exported = upgrade_trial_settings(attributes["settings"][env])
    settings = saved_settings(exported, origin, exported["hp"], overrides, _REUSED_OPTIONS)
    # To give one of the trial's scores again, a run needs its thread count too, since that changes rounding.
    for run in attributes.get("runs", ()):
        if str(run["seed"]) == str(requested.get("seed")):
            return [*settings, Setting(("num_threads",), run["num_threads"], origin)]
    return settings
