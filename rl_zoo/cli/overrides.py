"""Turns Hydra's overrides, sweeps and experiment files into settings.

Hydra parses the overrides and resolves interpolations such as `${oc.env:HOME}`. Its composed config is then taken
apart into settings again, so that each value keeps its origin and is checked like any other.

The config is put together twice: the experiment alone, and the experiment with the overrides. The flags have to apply
between the two, so the experiment's own values are needed apart. Yet an override such as `hp.batch_size=${hp.n_steps}`
may refer to one of those values, so the overrides cannot be resolved alone.
"""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ElementType, Override, Transformer, ValueType
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from rl_zoo.cli.parsing import is_override
from rl_zoo.config.data import data_folder
from rl_zoo.config.settings import REMOVE, KeyPath, Origin, Setting, Source
from rl_zoo.config.values import MAX_DEPTH
from rl_zoo.config.yaml_files import read_yaml
from rl_zoo.errors import InputError, blame, hint

MAX_JOBS = 10_000
_TOO_MANY_JOBS = f"a sweep may have up to {MAX_JOBS:,} jobs"

# Hydra's config group for experiment files, and the name in that group under which a user's own file is stored.
_EXPERIMENT_GROUP = "experiment"
_USERS_EXPERIMENT = "your_own"
_EXPERIMENT_OVERRIDE = re.compile(rf"\+{{0,2}}{_EXPERIMENT_GROUP}=")

_PARSER = OverridesParser.create()


@dataclass(frozen=True)
class ComposedJob:
    """The settings that come from one combination of overrides, and from the experiment file that it names."""

    experiment_name: str | None
    experiment: list[Setting]
    sweep_axes: list[list[Setting]]
    """For each key under the experiment's `sweep`, one setting for each of its values."""
    overrides: list[Setting]


@dataclass(frozen=True)
class _Experiment:
    """An experiment file as Hydra has composed it. The default stands for a command line that names none."""

    name: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    """The file's content, with its interpolations still unresolved."""
    settings: list[Setting] = field(default_factory=list)
    sweep_axes: list[list[Setting]] = field(default_factory=list)


def compose_jobs(words: Sequence[str], multirun: bool) -> list[ComposedJob]:
    """Compose a job for each combination of the overrides' values. Only with `multirun` may one list several."""
    with initialize_config_dir(str(data_folder("configs")), version_base="1.3"):
        # Hydra is slow, so each file is composed once and each value is parsed once, however many jobs share them.
        axes: list[Sequence[_Experiment | Override]] = []
        for word in words:
            if _EXPERIMENT_OVERRIDE.match(word):
                axes.append([_compose_experiment(name) for name in _named_experiments(word, multirun)])
            else:
                axes.append(_expand_sweep(word, multirun))
        if math.prod(len(axis) for axis in axes) > MAX_JOBS:
            raise InputError(_TOO_MANY_JOBS)
        return [_compose_job(combination) for combination in product(*axes)]


def _expand_sweep(word: str, multirun: bool) -> list[Override]:
    """Return an override for each value that `word` lists, so that `seed=1,2` gives `seed=1` and `seed=2`."""
    override = _parse_override(word)
    if not override.is_sweep_override():
        return [override]
    if not multirun:
        raise InputError(f"{word}: expected one value; write a list in brackets, as in [64,64], or sweep with -m")
    if not override.is_discrete_sweep():
        raise InputError(f"{word}: a sweep lists its values; `tune` searches a range")
    # A `range(...)` may be huge, and one value over the limit is enough to have it refused.
    values = list(islice(override.sweep_iterator(), MAX_JOBS + 1))
    if len(values) > MAX_JOBS:
        raise InputError(_TOO_MANY_JOBS)
    if not values:
        raise InputError(f"{word}: the sweep has no values")
    return [_with_one_value(override, value) for value in values]


def _with_one_value(sweep: Override, value: ElementType) -> Override:
    """Pick `value` from `sweep`. Hydra would write it out and parse it again, which loses quotes that it needs."""
    text = f"{sweep.key_or_group}={Transformer.encode(value)}"
    return replace(sweep, value_type=ValueType.ELEMENT, _value=value, input_line=text)


def _parse_override(word: str) -> Override:
    if not is_override(word):
        raise InputError(f"unexpected argument {word}; an override is written key=value, and flags start with -")
    key, _, value = word.partition("=")
    # Hydra's parser recurses, so deep nesting would overflow the stack.
    n_brackets = word.count("[") + word.count("{")
    if n_brackets > MAX_DEPTH or key.count(".") > MAX_DEPTH:
        raise InputError(f"{word[:40]}...: more than {MAX_DEPTH} levels or brackets; put it in a file")
    try:
        return _PARSER.parse_overrides([word])[0]
    except HydraException:
        raise InputError(f"{word}: Hydra cannot parse this; quote the value for it: \"{key}='{value}'\"") from None


def _named_experiments(word: str, multirun: bool) -> list[str]:
    """Return the names or files after `experiment=`. A path such as `été[1].yml` is kept from Hydra's parser."""
    text = word.partition("=")[2]
    if _is_file(text):
        return [text]
    listed = text.split(",") if multirun else [text]
    is_quoted = text.startswith(("'", '"'))
    if not is_quoted and any(_is_users_file(name) for name in listed):
        return [name.strip() for name in listed]
    return [str(override.value()) for override in _expand_sweep(word, multirun)]


def _is_file(text: str) -> bool:
    return os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113  `Path` raises on text that is no path.


def _is_users_file(experiment: str) -> bool:
    """Tell whether `experiment` is meant as a path. As with `-conf`, a file that exists may have any name."""
    return experiment.lower().endswith((".yaml", ".yml")) or _is_file(experiment)


def _compose_experiment(name_or_file: str) -> _Experiment:
    origin = Origin(Source.EXPERIMENT, f"{_EXPERIMENT_GROUP}={name_or_file}")
    group_choice = f"{_EXPERIMENT_GROUP}={_name_in_hydra(name_or_file)}"
    with blame(origin.label):
        config = compose("train", [group_choice])
        values = _plain(config, resolve=True)
    sweep = values.pop("sweep", {})
    return _Experiment(
        name=Path(name_or_file).stem,
        config=_plain(config, resolve=False),
        settings=list(_leaf_settings(values, (), origin)),
        sweep_axes=[_sweep_axis(swept) for swept in _leaf_settings(sweep, (), origin)],
    )


def _name_in_hydra(experiment: str) -> str:
    """Return the name by which Hydra knows `experiment`. A user's file is read as strictly as a table, and stored."""
    our_experiments = sorted(path.stem for path in (data_folder("configs") / _EXPERIMENT_GROUP).glob("*.yaml"))
    if experiment in our_experiments:
        return experiment
    if not _is_users_file(experiment):
        raise InputError(f"{_EXPERIMENT_GROUP}={experiment}: unknown experiment{hint(experiment, our_experiments)}")

    content = read_yaml(Path(experiment).expanduser())
    if not isinstance(content, Mapping):
        raise InputError(f"{experiment}:1: expected settings, such as `env: CartPole-v1`")
    with blame(experiment):
        plain_content = json.loads(json.dumps(content))  # OmegaConf takes no subclass of dict.
        ConfigStore.instance().store(_USERS_EXPERIMENT, plain_content, _EXPERIMENT_GROUP, package="_global_")
    return _USERS_EXPERIMENT


def _compose_job(combination: Sequence[_Experiment | Override]) -> ComposedJob:
    experiment = _Experiment()
    overrides = []
    for item in combination:
        if isinstance(item, _Experiment):
            experiment = item  # Of several, the last one holds.
        elif item.key_or_group != _EXPERIMENT_GROUP:  # `~experiment` has nothing to drop.
            overrides.append(item)

    values = _resolve_overrides(overrides, experiment)
    settings: list[Setting] = []
    for override in overrides:
        settings += _override_settings(override, values)
    return ComposedJob(experiment.name, experiment.settings, experiment.sweep_axes, settings)


def _resolve_overrides(overrides: Sequence[Override], experiment: _Experiment) -> dict[str, Any]:
    """Return the experiment's config with `overrides` applied to it, and with its interpolations resolved."""
    as_typed = " ".join(str(override.input_line) for override in overrides)
    with blame(as_typed[:200]):
        config = OmegaConf.create(experiment.config)
        for override in overrides:
            if not override.is_delete():
                # This is Hydra's `++key=value`. The tables are not part of its config, so no key exists beforehand.
                OmegaConf.update(config, override.key_or_group, override.value(), merge=True, force_add=True)
        return _plain(config, resolve=True)


def _plain(config: DictConfig, resolve: bool) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=resolve))


def _override_settings(override: Override, config: Mapping[str, object]) -> list[Setting]:
    """Return the settings for one override, with the value that it has in the composed `config`."""
    path = tuple(override.key_or_group.split("."))
    origin = Origin(Source.OVERRIDE, str(override.input_line))
    if override.is_delete():
        return [Setting(path, REMOVE, origin)]
    return list(_leaf_settings(_value_at(config, path), path, origin))


def _value_at(tree: object, path: KeyPath) -> object:
    for key in path:
        if not isinstance(tree, Mapping):
            return None
        tree = tree.get(key)
    return tree


def _leaf_settings(value: object, path: KeyPath, origin: Origin) -> Iterator[Setting]:
    """Yield a setting for each leaf of `value`, so that a mapping is merged key by key, as Hydra does it.

    An empty mapping counts as a leaf and so clears its key, unless it is the whole config.
    """
    is_whole_config = not path
    if isinstance(value, Mapping) and (value or is_whole_config):
        for key, inner in value.items():
            yield from _leaf_settings(inner, (*path, key), origin)
    else:
        yield Setting(path, value, origin)


def _sweep_axis(swept: Setting) -> list[Setting]:
    """Return a setting for each value that a key under the experiment's `sweep` lists."""
    if not (swept.path and isinstance(swept.value, list) and swept.value):
        raise InputError(f"{swept.origin}: sweep: expected a list of values for each key, as in `algo: [ppo, a2c]`")
    # The key may be nested, or be written with dots as in `hp.gamma`.
    dotted_key = ".".join(swept.path)
    path = tuple(dotted_key.split("."))
    return [Setting(path, value, swept.origin) for value in swept.value]
