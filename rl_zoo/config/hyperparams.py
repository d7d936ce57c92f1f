"""Checks the merged hyperparameters of a run against the algorithm, policy, env and wrappers that they configure."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rl_zoo.config.arguments import REQUIRED, Parameter, Signature
from rl_zoo.config.coerce import Annotation, coerce, inside
from rl_zoo.config.imports import ImportPath, is_import_path
from rl_zoo.config.settings import SettingError
from rl_zoo.config.spec import AUTO_POLICY, Hyperparams
from rl_zoo.config.values import EMPTY, Component, FrozenList, FrozenMap, Live, freeze
from rl_zoo.console import warn_once
from rl_zoo.errors import hint

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

COMPONENT_KEYS = ("env_wrapper", "vec_env_wrapper", "callback")
"""The keys of an entry that list wrappers or callbacks."""

# These arguments of an algorithm's constructor belong to the run, and are not hyperparameters.
_SET_BY_FLAG = {
    "seed": "--seed",
    "device": "--device",
    "verbose": "--verbose",
    "tensorboard_log": "-tb",
    "env": "--env",
}
# The algorithm itself passes these to its policy, feature extractor or replay buffer.
_SET_BY_ALGORITHM = (
    "observation_space",
    "action_space",
    "lr_schedule",
    "use_sde",
    "buffer_size",
    "device",
    "n_envs",
    "env",
)
# These keys may be written in more forms than their fields of `Hyperparams` hold. Each gets a check of its own.
_WRITTEN_FORMS: dict[str, Annotation] = {
    "policy": Any,
    "normalize": bool | dict | None,
    "env_kwargs": dict | None,
    "monitor_kwargs": dict | None,
    "env_wrapper": Any,
    "vec_env_wrapper": Any,
    "callback": Any,
}
# SAC and its variants take text as well as a number for these keys, but only text of this form.
_AUTO_PATTERNS = {
    "ent_coef": r"auto(_\d*\.?\d+(e-?\d+)?)?",  # "auto", or with an initial value as in "auto_0.1"
    "target_entropy": "auto",
}

# SB3 is named and not imported, since importing this module must not import torch.
_VEC_NORMALIZE = ImportPath("stable_baselines3.common.vec_env.VecNormalize")
_MONITOR = ImportPath("stable_baselines3.common.monitor.Monitor")
_BASE_POLICY = ImportPath("stable_baselines3.common.policies.BasePolicy")


def check_hyperparams(
    entry: Mapping[Any, object], algorithm: "type[BaseAlgorithm]", env_signature: Signature
) -> Hyperparams:
    """Check and convert the merged `hp` settings, or raise a `SettingError` with the path of the bad key.

    A key that is a field of `Hyperparams`, such as `n_envs`, is ours. Any other, such as `learning_rate`, has to be a
    parameter of the constructor of `algorithm`. It is converted to the type that is annotated there, and goes into
    `Hyperparams.arguments`, together with the constructor's defaults for the parameters that were not set.
    """
    for key, flag in _SET_BY_FLAG.items():
        if key in entry:
            raise SettingError(f"is not a hyperparameter; set it with {flag}", (key,))

    our_parameters = _our_parameters()
    constructor = Signature.of(algorithm, without=[*_SET_BY_FLAG, *our_parameters])
    entry_signature = Signature({**constructor.parameters, **our_parameters}, constructor.takes_any_name)
    checked = entry_signature.check_complete(_without_zero_frame_stack(entry))

    our_values = {key: checked[key] for key in our_parameters if key in checked}
    with inside("policy"):
        our_values["policy"], policy_class = _check_policy(checked.get("policy", AUTO_POLICY), algorithm)
    for key in COMPONENT_KEYS:
        with inside(key):
            our_values[key] = _check_components(checked.get(key), is_wrapper=key != "callback")
    with inside("env_kwargs"):
        our_values["env_kwargs"] = env_signature.check(checked.get("env_kwargs") or EMPTY)
    with inside("monitor_kwargs"):
        monitor_signature = Signature.of(_MONITOR.load(), without=["env", "filename"])
        our_values["monitor_kwargs"] = monitor_signature.check(checked.get("monitor_kwargs") or EMPTY)
    with inside("normalize"):
        our_values["normalize"] = _check_normalize(checked.get("normalize"))

    arguments = _defaults(constructor) | checked.without(*our_parameters)
    if arguments.get("policy_kwargs"):
        with inside("policy_kwargs"):
            arguments |= {"policy_kwargs": _check_policy_kwargs(arguments["policy_kwargs"], policy_class)}
    arguments = _check_kwargs_for_class(arguments, "replay_buffer_class", "replay_buffer_kwargs")

    hp = Hyperparams(**our_values, arguments=arguments)
    _check_action_noise(hp)
    _check_auto_values(hp)
    _check_train_freq(hp)
    _check_batch_size(hp)
    return hp


def _our_parameters() -> dict[str, Parameter]:
    """Return the keys of an entry that are ours, each with the annotation of the forms in which it may be written."""
    parameters = dict(Signature.of(Hyperparams, without=["arguments"]).parameters)
    for key, annotation in _WRITTEN_FORMS.items():
        parameters[key] = replace(parameters[key], annotation=annotation)
    return parameters


def _defaults(signature: Signature) -> FrozenMap:
    parameters = signature.parameters.items()
    return freeze({name: parameter.default for name, parameter in parameters if parameter.default is not REQUIRED})


def _without_zero_frame_stack(entry: Mapping[Any, object]) -> Mapping[Any, object]:
    """Drop `frame_stack: 0`, which RL Zoo reads as no stacking."""
    if entry.get("frame_stack") == 0:
        return FrozenMap(entry).without("frame_stack")
    return entry


def _check_policy(value: object, algorithm: "type[BaseAlgorithm]") -> tuple[str | ImportPath | Live, type]:
    """Return the policy as the spec holds it, which is an alias or a reference, and the class that it stands for."""
    aliases = algorithm.policy_aliases
    if value == AUTO_POLICY:
        if not aliases:
            raise SettingError(f"{algorithm.__name__} has no policies to choose from; name a class")
        return AUTO_POLICY, next(iter(aliases.values()))  # An algorithm's policies take the same arguments.
    if isinstance(value, str) and not is_import_path(value):
        if value not in aliases:
            raise SettingError(f"{algorithm.__name__} has no policy {value}{hint(value, aliases)}")
        return value, aliases[value]
    reference = coerce(value, type[_BASE_POLICY.load()])
    return reference, reference.load()


def _check_normalize(value: object) -> FrozenMap | None:
    """Return the arguments of `VecNormalize`, or None for no normalisation."""
    if isinstance(value, Mapping):
        return Signature.of(_VEC_NORMALIZE.load(), without=["venv"]).check(value)
    return EMPTY if value else None


def _check_components(value: object, is_wrapper: bool) -> tuple[Component, ...]:
    """Check the wrappers or callbacks under one key, which may hold nothing, a single one, or a list."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = coerce(value, list | dict)
    if value in (None, "None"):
        return ()
    items = value if isinstance(value, tuple) else (value,)
    return tuple(_check_component(item, is_wrapper) for item in items)


def _check_component(item: object, is_wrapper: bool) -> Component:
    """Check one wrapper or callback, which is written as `name` or as `{name: arguments}`."""
    kwargs = None
    if isinstance(item, Mapping):
        if len(item) != 1:
            names = ", ".join(str(name) for name in item)
            raise SettingError(f"expected one name, got {names}; indent its arguments further")
        [(name, kwargs)] = item.items()
        item = freeze(name)  # The keys of a mapping are not frozen, and a Python config may have a class there.

    # A Python config may give a callback that is already constructed.
    if not is_wrapper and isinstance(item, Live) and not callable(item.target):
        return Component(item)

    target = coerce(item, type)
    with inside(str(target)):
        # The first parameter of a wrapper is the env that it wraps.
        signature = Signature.of(target.load(), skip_first=1 if is_wrapper else 0)
        checked_kwargs = signature.check_complete(coerce(kwargs, dict | None) or EMPTY)
    return Component(target, checked_kwargs)


def _check_policy_kwargs(kwargs: FrozenMap, policy_class: type) -> FrozenMap:
    net_arch = kwargs.get("net_arch")
    # SB3 before 1.8 wanted `[dict(pi=..., vf=...)]`, and now wants the dict alone.
    if isinstance(net_arch, FrozenList) and len(net_arch) == 1 and isinstance(net_arch[0], Mapping):
        kwargs |= {"net_arch": net_arch[0]}

    kwargs = Signature.of(policy_class, without=_SET_BY_ALGORITHM).check(kwargs)
    # A user's own policy may give `net_arch` another meaning.
    if policy_class.__module__.startswith(("stable_baselines3", "sb3_contrib")):
        with inside("net_arch"):
            _check_net_arch(kwargs.get("net_arch") or (), policy_class)
    kwargs = _check_kwargs_for_class(kwargs, "optimizer_class", "optimizer_kwargs")
    return _check_kwargs_for_class(kwargs, "features_extractor_class", "features_extractor_kwargs")


def _check_net_arch(net_arch: Mapping[str, tuple[int, ...]] | tuple[int, ...], policy_class: type) -> None:
    """Check a list of layer sizes, or a mapping with such a list for each network."""
    if not isinstance(net_arch, Mapping):
        _check_layer_sizes(net_arch)
        return
    is_on_policy = hasattr(policy_class, "evaluate_actions")  # MaskablePPO's policy shares no base class with PPO's.
    networks = ("pi", "vf") if is_on_policy else ("pi", "qf")
    lacks_a_network = any(network not in net_arch for network in networks)
    for key, layer_sizes in net_arch.items():
        if key in networks:
            _check_layer_sizes(layer_sizes)
        elif lacks_a_network and key not in ("shared", "vf", "qf"):
            # This is most likely the missing name, misspelt. SB3 would build that network with no layers.
            raise SettingError(f"unknown network {key}; choose from {', '.join(networks)}")
        else:
            warn_once(f"net_arch: {key} has no effect, since SB3 reads only {' and '.join(networks)} for this policy")


def _check_layer_sizes(layer_sizes: tuple[int, ...]) -> None:
    if any(size < 1 for size in layer_sizes):
        raise SettingError(f"layer sizes must be at least 1, got {layer_sizes}")


def _check_kwargs_for_class(arguments: FrozenMap, class_key: str, kwargs_key: str) -> FrozenMap:
    """Return `arguments` with the mapping at `kwargs_key` checked against the class at `class_key`, if both are set."""
    target = arguments.get(class_key)
    kwargs = arguments.get(kwargs_key)
    if not (isinstance(target, ImportPath | Live) and isinstance(kwargs, Mapping)):
        return arguments
    with inside(kwargs_key):
        checked_kwargs = Signature.of(target.load(), without=_SET_BY_ALGORITHM).check(kwargs)
    return arguments | {kwargs_key: checked_kwargs}


# The remaining checks are the rules that no annotation or range can state.


def _check_action_noise(hp: Hyperparams) -> None:
    if hp.noise_type is None:
        return
    if "action_noise" not in hp.arguments:
        raise SettingError("this algorithm takes no action noise", ("noise_type",))
    if hp.noise_std is None:
        raise SettingError("needs noise_std too", ("noise_type",))


def _check_auto_values(hp: Hyperparams) -> None:
    for key, pattern in _AUTO_PATTERNS.items():
        value = hp.arguments.get(key)
        if isinstance(value, str) and not re.fullmatch(pattern, value):
            raise SettingError(f"expected a number or auto, got {value!r}", (key,))


def _check_train_freq(hp: Hyperparams) -> None:
    train_freq = hp.arguments.get("train_freq")
    if not isinstance(train_freq, tuple):
        return
    count = train_freq[0]
    unit = train_freq[1]
    if count < 1 or unit not in ("step", "episode"):
        raise SettingError(f"expected a count, [N, step] or [N, episode], got {list(train_freq)}", ("train_freq",))
    if unit == "episode" and hp.n_envs > 1:
        raise SettingError(f"counting episodes needs n_envs: 1, not {hp.n_envs}", ("train_freq",))


def _check_batch_size(hp: Hyperparams) -> None:
    # A single advantage has no standard deviation to divide by.
    if hp.arguments.get("normalize_advantage") and hp.arguments.get("batch_size") == 1:
        raise SettingError("must be at least 2 while normalize_advantage is on", ("batch_size",))
