"""Hydra's overrides, sweeps and experiments, as settings."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf

from rl_zoo.cli.flags import is_override
from rl_zoo.config.data import data_folder
from rl_zoo.config.settings import REMOVE, KeyPath, Origin, Setting, Source
from rl_zoo.config.values import MAX_DEPTH
from rl_zoo.config.yaml_files import read_yaml
from rl_zoo.errors import InputError, blame, hint

MAX_JOBS = 10_000

_GROUP, _OWN = "experiment", "your_own"


@dataclass(frozen=True)
class Composed:
    """`sweep` is the experiment's: for each key, the settings to choose from."""

    name: str | None
    experiment: list[Setting]
    sweep: list[list[Setting]]
    overrides: list[Setting]


def compose_jobs(words: Sequence[str], multirun: bool) -> list[Composed]:
    """One for each combination of the overrides that list several values."""
    choices = [_choices(word, multirun) for word in words]
    if math.prod(map(len, choices)) > MAX_JOBS:
        raise InputError(f"a sweep may have up to {MAX_JOBS:,} jobs")
    with initialize_config_dir(str(data_folder("configs")), version_base="1.3"):
        return [_compose([_parse(word) for word in combination]) for combination in product(*choices)]


def _choices(word: str, multirun: bool) -> list[str]:
    override = _parse(word)
    if not override.is_sweep_override():
        return [word]
    if not multirun:
        raise InputError(f"{word}: expected one value; write a list in brackets, as in [64,64], or sweep with -m")
    if not override.is_discrete_sweep():
        raise InputError(f"{word}: a sweep lists its values; `tune` searches a range")
    values = [f"{override.key_or_group}={value}" for value in islice(override.sweep_string_iterator(), MAX_JOBS + 1)]
    if not values:
        raise InputError(f"{word}: the sweep has no values")
    return values


def _compose(parsed: Sequence[Override]) -> Composed:
    names = [str(item.value()) for item in parsed if item.key_or_group == _GROUP and not item.is_delete()][-1:]
    values = [item for item in parsed if item.key_or_group != _GROUP]
    choice, origin = (
        [f"{_GROUP}={_register(name)}" for name in names],
        Origin(Source.EXPERIMENT, f"{_GROUP}={''.join(names)}"),
    )
    # The tables are not part of Hydra's config, so no key exists beforehand and none needs a `+`.
    assignments = [f"++{item.key_or_group}={item.get_value_string()}" for item in values if not item.is_delete()]
    with blame(" ".join(str(item.input_line) for item in parsed)[:200]):
        composed: Any = OmegaConf.to_container(compose("train", choice + assignments), resolve=True)
        experiment: Any = OmegaConf.to_container(compose("train", choice), resolve=True) if choice else {}

    overrides: list[Setting] = []
    for item in values:
        path, line = tuple(item.key_or_group.split(".")), Origin(Source.OVERRIDE, str(item.input_line))
        overrides += [Setting(path, REMOVE, line)] if item.is_delete() else _leaves(_at(composed, path), path, line)
    sweep = [_options(swept) for swept in _leaves(experiment.pop("sweep", {}), (), origin)]
    return Composed(Path(names[0]).stem if names else None, list(_leaves(experiment, (), origin)), sweep, overrides)


def _options(swept: Setting) -> list[Setting]:
    if not (swept.path and isinstance(swept.value, list) and swept.value):
        raise InputError(f"{swept.origin}: sweep: expected a list of values for each key, as in `algo: [ppo, a2c]`")
    return [Setting(tuple(".".join(swept.path).split(".")), option, swept.origin) for option in swept.value]


def _register(name: str) -> str:
    """The experiment's name for Hydra. A user's file is read as strictly as a table, and then handed over."""
    known = sorted(path.stem for path in (data_folder("configs") / _GROUP).glob("*.yaml"))
    if name in known:
        return name
    if not name.endswith((".yaml", ".yml")):
        raise InputError(f"{_GROUP}={name}: unknown experiment{hint(name, known)}")
    if not isinstance(written := read_yaml(Path(name).expanduser()), Mapping):
        raise InputError(f"{name}:1: expected settings, such as `env: CartPole-v1`")
    with blame(name):
        ConfigStore.instance().store(_OWN, json.loads(json.dumps(written)), _GROUP, package="_global_")
    return _OWN


def _parse(word: str) -> Override:
    if not is_override(word):
        raise InputError(f"unexpected argument {word}; an override is written key=value, and flags start with -")
    if max(word.count("[") + word.count("{"), word.partition("=")[0].count(".")) > MAX_DEPTH:
        raise InputError(f"{word[:40]}...: more than {MAX_DEPTH} levels or brackets; put it in a file")
    try:
        return OverridesParser.create().parse_overrides([word])[0]
    except HydraException:
        key, _, value = word.partition("=")
        raise InputError(f"{word}: Hydra cannot parse this; quote the value for it: \"{key}='{value}'\"") from None


def _at(tree: Any, path: KeyPath) -> Any:
    for key in path:
        tree = tree.get(key) if isinstance(tree, Mapping) else None
    return tree


def _leaves(value: Any, path: KeyPath, origin: Origin) -> Iterator[Setting]:
    """Hydra merges mappings key by key."""
    if isinstance(value, Mapping) and (value or not path):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key), origin)
    else:
        yield Setting(path, value, origin)
