"""`train --trial-id`: the settings of a trial, ours or RL Zoo's."""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from rl_zoo.config.roles import Role
from rl_zoo.config.settings import MergedSettings, Origin, Setting, Source, split_at_trial
from rl_zoo.config.spec import RunSpec, TuneSpec, options_with_role
from rl_zoo.errors import InputError
from rl_zoo.runs.folder import StudyFolder
from rl_zoo.saving.importers.zoo3_settings import HER_KEYS
from rl_zoo.saving.saved_settings import saved_settings
from rl_zoo.workflows.tuning import storage
from rl_zoo.workflows.tuning.header import StudyHeader
from rl_zoo.workflows.tuning.migration import upgrade_trial_settings
from rl_zoo.workflows.tuning.results import winner

# All else that its score depends on.
_OPTIONS = [name for name in options_with_role(Role.TASK, Role.LEARNING, Role.SCORING, Role.ROUNDING) if name != "seed"]

# What the names in RL Zoo's studies stand for.
_ON_POLICY = ("a2c", "ppo", "ppo_lstm", "trpo")
_LAYERS = {"tiny": [64], "small": [64, 64], "medium": [256, 256], "big": [400, 300]}
_LAYERS |= {"large": [256] * 3, "verybig": [512] * 3}
_ACTIVATIONS = {"tanh": "Tanh", "relu": "ReLU", "elu": "ELU", "leaky_relu": "LeakyReLU"}
_OF_POLICY = ("net_arch", "activation_fn", "n_quantiles", "lstm_hidden_size", "enable_critic_lstm", "ortho_init")


def with_trial(settings: Sequence[Setting], options: TuneSpec) -> list[Setting]:
    """The trial's settings go under those of the command line."""
    given = MergedSettings(settings).values
    algo, env, log_folder = (str(given.get(name, getattr(RunSpec, name))) for name in ("algo", "env", "log_folder"))
    name = options.study_name or env
    where = storage.open_storage(options.storage, StudyFolder.of(log_folder, algo, name), create=False)
    study = storage.load_study(where, name, is_named=bool(options.study_name))
    header = StudyHeader.read(study)
    trial = _choose(study, str(options.trial_id), is_ours=header is not None)
    origin = Origin(Source.TRIAL, f"trial {trial.number}")
    if header is None:
        own = [Setting(("hp", *path), value, origin) for path, value in convert(trial.params, algo).items()]
    elif given.get("algo", header.identity["algo"]) != header.identity["algo"]:
        raise InputError(f"study {study.study_name} has algo {header.identity['algo']}, not {algo}")
    else:
        own = _ours(trial, given, origin, settings)
    before, after = split_at_trial(settings)
    # `--core auto` leaves the choice to us, and the trial has made it.
    after = [setting for setting in after if (setting.path, setting.value) != (("core",), "auto")]
    return [*before, *own, *after]


def _choose(study: optuna.Study, trial_id: str, is_ours: bool) -> FrozenTrial:
    trials = study.get_trials(deepcopy=False)
    if trial_id == "best":
        if (best := winner(study)) is None:
            raise InputError(f"--trial-id best: study {study.study_name} has no complete trial")
        return best
    if not (trial_id.isdecimal() and int(trial_id) < len(trials)):
        raise InputError(f"--trial-id: expected best, or a number from 0 to {len(trials) - 1}")
    trial = trials[int(trial_id)]
    if not (trial.user_attrs.get("settings") if is_ours else trial.params):
        raise InputError(f"--trial-id: trial {trial_id} never started")
    return trial


def _ours(trial: FrozenTrial, given: Mapping[str, Any], origin: Origin, settings: Sequence[Setting]) -> list[Setting]:
    attributes = trial.user_attrs
    env = given.get("env", next(iter(attributes["settings"])))
    if env not in attributes["settings"]:  # The searched values, on top of that env's own entry.
        values = attributes["values"].items()
        return [Setting(("hp", *key.split(".")), value, origin) for key, value in values if value is not None]
    exported = upgrade_trial_settings(attributes["settings"][env])
    own = saved_settings(exported, origin, exported["hp"], settings, _OPTIONS)
    runs = [run for run in attributes.get("runs", ()) if str(run["seed"]) == str(given.get("seed"))]
    return [*own, *(Setting(("num_threads",), run["num_threads"], origin) for run in runs[:1])]


def convert(parameters: Mapping[str, Any], algo: str) -> dict[tuple[str, ...], Any]:
    """RL Zoo's encoded parameters as hyperparameters, by their paths."""
    values = {}
    for name, value in parameters.items():
        if name.startswith("one_minus_"):
            values[name.removeprefix("one_minus_")] = 1 - value
        else:
            values[name.removesuffix("_pow")] = 2**value if name.endswith("_pow") else value
    if (layers := _LAYERS.get(values.get("net_arch", ""))) is not None:
        values["net_arch"] = {"pi": layers, "vf": layers} if algo in _ON_POLICY else layers
    if activation := _ACTIVATIONS.get(values.get("activation_fn", "")):
        values["activation_fn"] = f"torch.nn.{activation}"
    if "train_freq" in values:
        values["gradient_steps"] = max(values["train_freq"] // values.pop("subsample_steps", 1), 1)
    if "top_frac_size" in values:
        values["n_top"] = max(int(values.pop("top_frac_size") * values["n_delta"]), 1)
    if values.pop("lr_schedule", None) == "linear":
        values["learning_rate"] = f"lin_{values['learning_rate']}"
    parents = dict.fromkeys(_OF_POLICY, ("policy_kwargs",)) | dict.fromkeys(HER_KEYS, ("replay_buffer_kwargs",))
    return {(*parents.get(name, ()), name): value for name, value in values.items()}
