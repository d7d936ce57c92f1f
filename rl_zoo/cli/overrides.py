"""Turns Hydra's overrides, sweeps and experiment files into settings.

Hydra parses the overrides and resolves interpolations such as `${oc.env:HOME}`. Its composed config is then taken
apart into settings again, so that each value keeps its origin and is checked like any other.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf

from rl_zoo.cli.parsing import is_override
from rl_zoo.config.data import data_folder
from rl_zoo.config.settings import REMOVE, KeyPath, Origin, Setting, Source
from rl_zoo.config.values import MAX_DEPTH
from rl_zoo.config.yaml_files import read_yaml
from rl_zoo.errors import InputError, blame, hint

MAX_JOBS = 10_000

# Hydra's config group for experiment files, and the name in that group under which a user's own file is stored.
_EXPERIMENT_GROUP = "experiment"
_USERS_EXPERIMENT = "your_own"


@dataclass(frozen=True)
class ComposedJob:
    """The settings that come from one combination of overrides, and from the experiment file that it names."""

    experiment_name: str | None
    experiment: list[Setting]
    sweep_axes: list[list[Setting]]
    """For each key under the experiment's `sweep`, one setting for each of its values."""
    overrides: list[Setting]


def compose_jobs(words: Sequence[str], multirun: bool) -> list[ComposedJob]:
    """Compose a job for each combination of the overrides' values. Only with `multirun` may one list several."""
    alternatives = [_expand_sweep(word, multirun) for word in words]
    n_jobs = math.prod(len(values) for values in alternatives)
    if n_jobs > MAX_JOBS:
        raise InputError(f"a sweep may have up to {MAX_JOBS:,} jobs")

    jobs = []
    with initialize_config_dir(str(data_folder("configs")), version_base="1.3"):
        for combination in product(*alternatives):
            overrides = [_parse_override(word) for word in combination]
            jobs.append(_compose_job(overrides))
    return jobs


def _expand_sweep(word: str, multirun: bool) -> list[str]:
    """Return an override for each value that `word` lists, so that `seed=1,2` gives `seed=1` and `seed=2`."""
    override = _parse_override(word)
    if not override.is_sweep_override():
        return [word]
    if not multirun:
        raise InputError(f"{word}: expected one value; write a list in brackets, as in [64,64], or sweep with -m")
    if not override.is_discrete_sweep():
        raise InputError(f"{word}: a sweep lists its values; `tune` searches a range")
    # A `range(...)` may be huge, and one value over the limit is enough to have it refused.
    values = list(islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    if not values:
        raise InputError(f"{word}: the sweep has no values")
    return [f"{override.key_or_group}={value}" for value in values]


def _parse_override(word: str) -> Override:
    if not is_override(word):
        raise InputError(f"unexpected argument {word}; an override is written key=value, and flags start with -")
    key, _, value = word.partition("=")
    # Hydra's parser recurses, so deep nesting would overflow the stack.
    n_brackets = word.count("[") + word.count("{")
    if n_brackets > MAX_DEPTH or key.count(".") > MAX_DEPTH:
        raise InputError(f"{word[:40]}...: more than {MAX_DEPTH} levels or brackets; put it in a file")
    try:
        return OverridesParser.create().parse_overrides([word])[0]
    except HydraException:
        raise InputError(f"{word}: Hydra cannot parse this; quote the value for it: \"{key}='{value}'\"") from None


def _compose_job(overrides: Sequence[Override]) -> ComposedJob:
    experiment = _chosen_experiment(overrides)
    value_overrides = [override for override in overrides if override.key_or_group != _EXPERIMENT_GROUP]

    group_choice = []
    if experiment is not None:
        group_choice.append(f"{_EXPERIMENT_GROUP}={_name_in_hydra(experiment)}")
    # The tables are not part of Hydra's config, so no key exists beforehand. `++` spares the user from writing `+`.
    assignments = [
        f"++{override.key_or_group}={override.get_value_string()}"
        for override in value_overrides
        if not override.is_delete()
    ]
    as_typed = " ".join(str(override.input_line) for override in overrides)
    with blame(as_typed[:200]):
        # An override may interpolate the experiment's values, so it is resolved together with them. The experiment
        # is also composed alone, since its settings apply before the flags, and the overrides apply after them.
        full_config = _compose_config(group_choice + assignments)
        experiment_config = _compose_config(group_choice) if group_choice else {}

    override_settings: list[Setting] = []
    for override in value_overrides:
        override_settings += _override_settings(override, full_config)
    if experiment is None:
        return ComposedJob(experiment_name=None, experiment=[], sweep_axes=[], overrides=override_settings)

    origin = Origin(Source.EXPERIMENT, f"{_EXPERIMENT_GROUP}={experiment}")
    sweep = experiment_config.pop("sweep", {})
    return ComposedJob(
        experiment_name=Path(experiment).stem,
        experiment=list(_leaf_settings(experiment_config, (), origin)),
        sweep_axes=[_sweep_axis(swept) for swept in _leaf_settings(sweep, (), origin)],
        overrides=override_settings,
    )


def _chosen_experiment(overrides: Sequence[Override]) -> str | None:
    """Return the name or the file in the last `experiment=` override, if there is one."""
    for override in reversed(overrides):
        if override.key_or_group == _EXPERIMENT_GROUP and not override.is_delete():
            return str(override.value())
    return None


def _name_in_hydra(experiment: str) -> str:
    """Return the name by which Hydra knows `experiment`. A user's file is read as strictly as a table, and stored."""
    our_experiments = sorted(path.stem for path in (data_folder("configs") / _EXPERIMENT_GROUP).glob("*.yaml"))
    if experiment in our_experiments:
        return experiment
    if not experiment.endswith((".yaml", ".yml")):
        raise InputError(f"{_EXPERIMENT_GROUP}={experiment}: unknown experiment{hint(experiment, our_experiments)}")

    content = read_yaml(Path(experiment).expanduser())
    if not isinstance(content, Mapping):
        raise InputError(f"{experiment}:1: expected settings, such as `env: CartPole-v1`")
    with blame(experiment):
        plain_content = json.loads(json.dumps(content))  # OmegaConf takes no subclass of dict.
        ConfigStore.instance().store(_USERS_EXPERIMENT, plain_content, _EXPERIMENT_GROUP, package="_global_")
    return _USERS_EXPERIMENT


def _compose_config(overrides: list[str]) -> dict[str, Any]:
    """Have Hydra compose its config, and return it as plain data with its interpolations resolved."""
    config = compose("train", overrides)
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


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
