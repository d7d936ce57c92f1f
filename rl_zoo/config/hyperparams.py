"""Checks one merged entry against the algorithm, policy, env and wrappers that it configures."""

import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from rl_zoo.config.arguments import REQUIRED, Parameter, Signature
from rl_zoo.config.coerce import coerce, inside
from rl_zoo.config.imports import ImportPath, is_import_path
from rl_zoo.config.settings import SettingError
from rl_zoo.config.spec import Hyperparams
from rl_zoo.config.values import EMPTY, Component, FrozenList, FrozenMap, Live, freeze
from rl_zoo.errors import hint

COMPONENT_KEYS = ("env_wrapper", "vec_env_wrapper", "callback")

_SET_BY_FLAG = {
    "seed": "--seed",
    "device": "--device",
    "verbose": "--verbose",
    "tensorboard_log": "-tb",
    "env": "--env",
}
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
_VEC_NORMALIZE = ImportPath("stable_baselines3.common.vec_env.VecNormalize")
_MONITOR = ImportPath("stable_baselines3.common.monitor.Monitor")
_BASE_POLICY = ImportPath("stable_baselines3.common.policies.BasePolicy")
# The forms in which these keys may be written; the fields of `Hyperparams` hold them once checked.
_WRITTEN_AS: dict[str, Any] = {
    "policy": Any,
    "normalize": bool | dict | None,
    "env_kwargs": dict | None,
    "monitor_kwargs": dict | None,
    **dict.fromkeys(COMPONENT_KEYS, Any),
}


def check_hyperparams(entry: Mapping[Any, Any], algorithm: Any, env: Signature) -> Hyperparams:
    if key := next((name for name in _SET_BY_FLAG if name in entry), None):
        raise SettingError(f"is not a hyperparameter; set it with {_SET_BY_FLAG[key]}", (key,))
    ours = {
        name: replace(parameter, annotation=_WRITTEN_AS.get(name, parameter.annotation))
        for name, parameter in Signature.of(Hyperparams, without=["arguments"]).parameters.items()
    }
    signature = Signature.of(algorithm, without=[*_SET_BY_FLAG, *ours])
    checked = replace(signature, parameters={**signature.parameters, **ours}).check_complete(_modernise(entry))

    given = {field.name: checked[field.name] for field in fields(Hyperparams) if field.name in checked}
    with inside("policy"):
        given["policy"], policy_class = _policy(given["policy"], algorithm)
    for key in COMPONENT_KEYS:
        with inside(key):
            given[key] = _components(given.get(key), wraps=key != "callback")
    with inside("env_kwargs"):
        given["env_kwargs"] = env.check(given.get("env_kwargs") or EMPTY)
    with inside("monitor_kwargs"):
        monitor = Signature.of(_MONITOR.load(), without=["env", "filename"])
        given["monitor_kwargs"] = monitor.check(given.get("monitor_kwargs") or EMPTY)
    with inside("normalize"):
        given["normalize"] = _normalize(given.get("normalize"))

    arguments = _check_nested(_defaults(signature.parameters) | checked.without(*ours), policy_class)
    hyperparams = Hyperparams(**given, arguments=arguments)
    _check_together(hyperparams)
    return hyperparams


def _defaults(parameters: Mapping[str, Parameter]) -> FrozenMap:
    return freeze({name: item.default for name, item in parameters.items() if item.default is not REQUIRED})


def _modernise(entry: Mapping[Any, Any]) -> FrozenMap:
    """RL Zoo reads a stack of 0 frames as no stacking."""
    return FrozenMap(entry).without("frame_stack") if entry.get("frame_stack") == 0 else FrozenMap(entry)


def _policy(value: Any, algorithm: Any) -> tuple[Any, Any]:
    aliases = algorithm.policy_aliases
    if isinstance(value, str) and not is_import_path(value):
        if value not in aliases:
            raise SettingError(f"{algorithm.__name__} has no policy {value}{hint(value, aliases)}")
        return value, aliases[value]
    reference = coerce(value, type[_BASE_POLICY.load()])
    return reference, reference.load()


def _normalize(value: Any) -> FrozenMap | None:
    if not isinstance(value, Mapping):
        return EMPTY if value else None
    return Signature.of(_VEC_NORMALIZE.load(), without=["venv"]).check(value)


def _components(value: Any, wraps: bool) -> tuple[Component, ...]:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = coerce(value, list | dict)
    items = value if isinstance(value, tuple) else () if value in (None, "None") else (value,)
    return tuple(_component(item, wraps) for item in items)


def _component(item: Any, wraps: bool) -> Component:
    kwargs = None
    if isinstance(item, Mapping):
        if len(item) != 1:
            raise SettingError(f"expected one name, got {', '.join(map(str, item))}; indent its arguments further")
        ((item, kwargs),) = item.items()
        item = freeze(item)
    if not wraps and isinstance(item, Live) and not callable(item.target):
        return Component(item)
    target = coerce(item, type)
    with inside(str(target)):
        signature = Signature.of(target.load(), skip_first=int(wraps))
        return Component(target, signature.check_complete(coerce(kwargs, dict | None) or EMPTY))


def _check_nested(arguments: FrozenMap, policy_class: Any) -> FrozenMap:
    if kwargs := arguments.get("policy_kwargs"):
        with inside("policy_kwargs"):
            arguments |= {"policy_kwargs": _policy_kwargs(kwargs, policy_class)}
    return _check_paired(arguments, "replay_buffer")


def _policy_kwargs(kwargs: FrozenMap, policy_class: Any) -> FrozenMap:
    layers = kwargs.get("net_arch")
    if isinstance(layers, FrozenList) and len(layers) == 1 and isinstance(layers[0], Mapping):
        kwargs |= {"net_arch": layers[0]}  # How SB3 before 1.8 wanted it.
    kwargs = Signature.of(policy_class, without=_SET_BY_ALGORITHM).check(kwargs)
    if policy_class.__module__.startswith(("stable_baselines3", "sb3_contrib")):
        with inside("net_arch"):
            _check_layers(kwargs.get("net_arch") or ())
    return _check_paired(_check_paired(kwargs, "optimizer"), "features_extractor")


def _check_layers(layers: Any) -> None:
    if isinstance(layers, Mapping):
        for name, sizes in layers.items():
            if name not in ("pi", "vf", "qf"):  # SB3 would silently build no layers.
                raise SettingError(f"unknown network {name}; choose from pi, vf, qf")
            _check_layers(sizes)
    elif any(size < 1 for size in layers):
        raise SettingError(f"layer sizes must be at least 1, got {layers}")


def _check_paired(arguments: FrozenMap, stem: str) -> FrozenMap:
    """Check `STEM_kwargs` against `STEM_class`, when both are given."""
    target, kwargs = arguments.get(f"{stem}_class"), arguments.get(f"{stem}_kwargs")
    if not (isinstance(target, ImportPath | Live) and isinstance(kwargs, Mapping)):
        return arguments
    with inside(f"{stem}_kwargs"):
        return arguments | {f"{stem}_kwargs": Signature.of(target.load(), without=_SET_BY_ALGORITHM).check(kwargs)}


def _check_together(hp: Hyperparams) -> None:
    """The rules that no annotation states."""
    arguments = hp.arguments
    if hp.noise_type and "action_noise" not in arguments:
        raise SettingError("this algorithm takes no action noise", ("noise_type",))
    if hp.noise_type and hp.noise_std is None:
        raise SettingError("needs noise_std too", ("noise_type",))
    for key, pattern in (("ent_coef", r"auto(_\d*\.?\d+(e-?\d+)?)?"), ("target_entropy", "auto")):
        if isinstance(value := arguments.get(key), str) and not re.fullmatch(pattern, value):
            raise SettingError(f"expected a number or auto, got {value!r}", (key,))
    frequency = arguments.get("train_freq")
    if isinstance(frequency, tuple) and (frequency[0] < 1 or frequency[1] not in ("step", "episode")):
        raise SettingError(f"expected a count, [N, step] or [N, episode], got {list(frequency)}", ("train_freq",))
    if isinstance(frequency, tuple) and frequency[1] == "episode" and hp.n_envs > 1:
        raise SettingError(f"counting episodes needs n_envs: 1, not {hp.n_envs}", ("train_freq",))
    if arguments.get("normalize_advantage") and arguments.get("batch_size") == 1:
        raise SettingError("must be at least 2 while normalize_advantage is on", ("batch_size",))
