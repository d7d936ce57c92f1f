"""Hydra's overrides and experiments, as settings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf

from rl_zoo.cli.flags import is_override
from rl_zoo.config.data import data_folder
from rl_zoo.config.settings import REMOVE, KeyPath, Setting
from rl_zoo.config.values import MAX_DEPTH
from rl_zoo.errors import InputError, blame, hint

_GROUP = "experiment"


def compose_overrides(words: Sequence[str]) -> tuple[list[Setting], list[Setting]]:
    """The settings of the chosen experiment, and those of the other overrides."""
    parsed = [_parse(word) for word in words]
    experiments = [str(item.value()) for item in parsed if item.key_or_group == _GROUP and not item.is_delete()][-1:]
    values = [item for item in parsed if item.key_or_group != _GROUP]
    known = sorted(path.stem for path in (data_folder("configs") / _GROUP).glob("*.yaml"))
    for name in set(experiments) - set(known):
        raise InputError(f"{_GROUP}={name}: unknown experiment{hint(name, known)}")

    choice = [f"{_GROUP}={name}" for name in experiments]
    # The tables are not part of Hydra's config, so no key exists beforehand and none needs a `+`.
    assignments = [f"++{item.key_or_group}={item.get_value_string()}" for item in values if not item.is_delete()]
    with blame(" ".join(words)[:200]), initialize_config_dir(str(data_folder("configs")), version_base="1.3"):
        experiment, composed = (
            OmegaConf.to_container(compose("train", overrides), resolve=True)
            for overrides in (choice, choice + assignments)
        )

    overrides: list[Setting] = []
    for item in values:
        path, origin = tuple(item.key_or_group.split(".")), str(item.input_line)
        overrides += [Setting(path, REMOVE, origin)] if item.is_delete() else _leaves(_at(composed, path), path, origin)
    return list(_leaves(experiment, (), " ".join(choice))), overrides


def _parse(word: str) -> Override:
    if not is_override(word):
        raise InputError(f"unexpected argument {word}; an override is written key=value, and flags start with -")
    if max(word.count("[") + word.count("{"), word.partition("=")[0].count(".")) > MAX_DEPTH:
        raise InputError(f"{word[:40]}...: more than {MAX_DEPTH} levels or brackets; put it in a file")
    try:
        override = OverridesParser.create().parse_overrides([word])[0]
    except HydraException:
        key, _, value = word.partition("=")
        raise InputError(f"{word}: Hydra cannot parse this; quote the value for it: \"{key}='{value}'\"") from None
    if override.is_sweep_override():
        raise InputError(f"{word}: expected one value; write a list in brackets, as in [64,64]")
    return override


def _at(tree: Any, path: KeyPath) -> Any:
    for key in path:
        tree = tree.get(key) if isinstance(tree, Mapping) else None
    return tree


def _leaves(value: Any, path: KeyPath, origin: str) -> Iterator[Setting]:
    """Hydra merges mappings key by key."""
    if isinstance(value, Mapping) and (value or not path):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key), origin)
    else:
        yield Setting(path, value, origin)
