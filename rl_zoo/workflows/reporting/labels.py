"""Gives each group a label that says what sets it apart, such as `ppo (gamma=0.9)`.

*Variants* are the groups that share an algorithm, an env and a folder label, so that only a description can tell them
apart. It is their `--name`, or else the settings that differ, or else the name of their file of hyperparameters.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import TypeAlias

from rl_zoo.config.export import flattened
from rl_zoo.workflows.reporting.grouping import Comparison, FoundRun, Group, Note, differing_keys, group_runs

_MAX_LENGTH = 70
_TRAINER = "trained_with"  # Only RL Zoo's runs have this setting.
# These follow from other settings unless they are the only difference.
_SETTLED_BY_US = ("core", "env_groups")

_Describe: TypeAlias = Callable[[Sequence[Group]], list[str]]


def compare(runs: Iterable[FoundRun], notes: Sequence[Note] = ()) -> Comparison:
    """Group `runs`, and label the groups."""
    comparison = group_runs(runs, notes)
    for algo in {group.algo for group in comparison.groups}:
        _label_groups([group for group in comparison.groups if group.algo == algo])
    return comparison


def _label_groups(groups: Sequence[Group]) -> None:
    """Label the groups of one algorithm in one way on all envs, so that a method has the same label on each."""
    by_place = defaultdict(list)
    for group in groups:
        by_place[group.folder_label, group.env].append(group)
    places = list(by_place.values())

    shows_names = any(len({_name_of(group) for group in variants}) > 1 for variants in places)
    # What is varied on one env is named on all where the user has set it.
    varied = {key for variants in places for key in differing_keys([group.settings for group in variants])}
    if not any(len({group.settings.get("core") for group in variants} - {None}) > 1 for variants in places):
        varied.discard("core")

    def described_by(describe: _Describe) -> list[list[str]]:
        return [_with_names(variants, describe) if shows_names else describe(variants) for variants in places]

    candidates = [described_by(partial(describe, varied=varied)) for describe in (_by_settings, _by_file)]
    # Two files may each have other values for each env. Then only their names make them two methods, and not four.
    chosen = min(filter(_will_do, candidates), key=_count_methods, default=None)
    if chosen is None:
        chosen = next(filter(_will_do, [described_by(_by_fewest_settings)]), None) or described_by(_by_number)
    for variants, descriptions in zip(places, chosen, strict=True):
        for group, description in zip(variants, descriptions, strict=True):
            group.label = f"{group.folder_label} {group.algo}".strip() + (f" ({description})" if description else "")


def _will_do(descriptions_by_place: Sequence[Sequence[str]]) -> bool:
    return all(len(set(each)) == len(each) and max(map(len, each)) <= _MAX_LENGTH for each in descriptions_by_place)


def _count_methods(descriptions_by_place: Sequence[Sequence[str]]) -> int:
    return len({description for descriptions in descriptions_by_place for description in descriptions})


def _with_names(variants: Sequence[Group], describe: _Describe) -> list[str]:
    """A name that only one variant has says it all. Those that share one, or have none, are described as well."""
    descriptions = {}
    for name in dict.fromkeys(map(_name_of, variants)):
        namesakes = [group for group in variants if _name_of(group) == name]
        if name is None:
            texts = [text for group, text in zip(variants, describe(variants), strict=True) if _name_of(group) is None]
        else:
            texts = describe(namesakes) if len(namesakes) > 1 else [""]
        for group, text in zip(namesakes, texts, strict=True):
            descriptions[id(group)] = _joined([(name or "")[: _MAX_LENGTH // 2 if text else _MAX_LENGTH], text])
    return [descriptions[id(group)] for group in variants]


def _by_settings(variants: Sequence[Group], varied: set[str]) -> list[str]:
    """The variant that is just the table's entry goes by the bare algorithm, and the others by how they differ from it.

    If there is none, each has all the settings in which any differ.
    """
    descriptions = []
    for group in variants:
        # Our runs and RL Zoo's do not record the same keys.
        peers = [other for other in variants if other.settings.get(_TRAINER) == group.settings.get(_TRAINER)]
        entries = [other for other in peers if _is_table_entry(other, varied)]
        has_one_entry = len({str(_own_settings(entry)) for entry in entries}) == 1
        compared = [group, entries[0]] if has_one_entry else peers
        keys = set(differing_keys([_own_settings(other) for other in compared])) - set(_SETTLED_BY_US)
        descriptions.append(_describe(group, keys, varied))
    return descriptions


def _by_file(variants: Sequence[Group], varied: set[str]) -> list[str]:
    files = [{run.conf_file for run in group.runs} for group in variants]
    paths = [PurePath(file.pop() or "") if len(file) == 1 else PurePath() for file in files]
    # Two files of one name are told apart by their folders, as the `best.yml` of two studies are.
    n_parts = 1 if len({path.name for path in paths}) == len(set(paths)) else 2
    names = ["/".join(path.parts[-n_parts:]) for path in paths]
    return [_joined([name, _describe(group, (), varied)]) for name, group in zip(names, variants, strict=True)]


def _by_fewest_settings(variants: Sequence[Group]) -> list[str]:
    """Just enough settings to tell the variants apart, the shortest first, and a count of the rest."""
    settings = [flattened(group.settings) for group in variants]
    all_keys = differing_keys(settings)
    keys: list[str] = []

    def count_kinds(keys: Sequence[str]) -> int:
        return len({str([each.get(key) for key in keys]) for each in settings})

    for key in sorted(all_keys, key=lambda key: max(len(_pair(key, each.get(key))) for each in settings)):
        if count_kinds([*keys, key]) > count_kinds(keys):
            keys.append(key)
    rest = f"and {len(all_keys) - len(keys)} more" if len(all_keys) > len(keys) else ""
    return [_joined([*(_pair(key, each.get(key)) for key in sorted(keys)), rest]) for each in settings]


def _by_number(variants: Sequence[Group]) -> list[str]:
    """The last resort. It names the group's first run, so that no variants on two envs pass for one method."""
    return [f"as {group.runs[0].path.name}, variant {number}" for number, group in enumerate(variants, start=1)]


def _is_table_entry(group: Group, varied: set[str]) -> bool:
    return any(not run.conf_file and not (run.overridden - {_TRAINER}) & varied for run in group.runs)


def _own_settings(group: Group) -> Mapping[str, object]:
    return flattened({key: value for key, value in group.settings.items() if key not in group.changed_code})


def _describe(group: Group, keys: Iterable[str], varied: set[str]) -> str:
    """Give the values of `keys`, of what the user has set among the `varied` settings, and of any code that differs."""
    settings = flattened(group.settings)
    keys = set(keys) | group.changed_code.keys()
    set_by_user = set.intersection(*(run.overridden for run in group.runs))
    for name in (set_by_user | ({"core"} & settings.keys())) & varied:
        if not any(key.startswith(f"{name}.") for key in keys):
            keys |= {key for key in settings if key.partition(".")[0] == name}
    return _joined(_pair(key, settings.get(key)) for key in sorted(keys))


def _pair(key: str, value: object) -> str:
    name = key.removeprefix("policy_kwargs.").removeprefix("env_kwargs.")
    return f"{name}={'default' if value is None else value}"


def _name_of(group: Group) -> str | None:
    """The `--name` of the group's runs. Runs that differ only in their seed are pooled whatever their names."""
    return "/".join(sorted({run.name for run in group.runs if run.name})) or None


def _joined(texts: Iterable[str]) -> str:
    return ", ".join(filter(None, texts))
