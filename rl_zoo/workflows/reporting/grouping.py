"""Groups the runs that differ only in their seed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple

from rl_zoo.runs.run_data import RunData
from rl_zoo.runs.source import Hashes, changed_files


class FoundRun(NamedTuple):
    """A run, and what `--labels` calls the folder under which it was found."""

    data: RunData
    folder_label: str = ""


class Note(NamedTuple):
    """Something that is missing from a comparison or was left out of it, and the reason."""

    what: str
    why: str


@dataclass
class Group:
    """The runs of one algorithm on one env with equal settings and code.

    Groups on different envs that share a `label` count as one method.
    """

    algo: str
    env: str
    folder_label: str
    settings: Mapping[str, object]
    runs: list[RunData] = field(default_factory=list)
    code: Hashes | None = None  # A short hash of each of the user's own files, if the runs recorded them.
    changed_code: Hashes = field(default_factory=dict)  # Those of them that another group has in another version.
    label: str = ""
    # `final_scores.score_groups` fills these two: the runs that count, and the score of each.
    scored_runs: list[RunData] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)


@dataclass
class Comparison:
    """The groups that are compared. Each stage of a report adds notes on what it had to leave out."""

    groups: list[Group]
    notes: list[Note] = field(default_factory=list)

    def by_env(self) -> dict[str, list[Group]]:
        groups_by_env: dict[str, list[Group]] = {}
        for group in self.groups:
            groups_by_env.setdefault(group.env, []).append(group)
        return groups_by_env

    def add_note(self, what: object, why: str) -> None:
        note = Note(str(what), why)
        if note not in self.notes:
            self.notes.append(note)


def group_runs(runs: Iterable[FoundRun], notes: Sequence[Note] = ()) -> Comparison:
    """Pool the runs that differ only in their seed. The groups are sorted by env and algorithm, and have no labels."""
    groups_by_key: dict[tuple[str, ...], Group] = {}
    for run, folder_label in runs:
        key = (run.env, run.algo, folder_label, json.dumps(run.settings, sort_keys=True))
        if key not in groups_by_key:
            groups_by_key[key] = Group(run.algo, run.env, folder_label, run.settings)
        groups_by_key[key].runs.append(run)
    groups = [variant for group in groups_by_key.values() for variant in _split_by_compared_options(group)]
    groups = [variant for group in groups for variant in _split_by_code(group)]
    groups.sort(key=lambda group: (group.env, group.algo, group.folder_label))

    comparison = Comparison(groups, list(notes))
    for groups_of_env in comparison.by_env().values():
        _name_changed_files(groups_of_env, comparison)
    return comparison


def _split_by_compared_options(group: Group) -> list[Group]:
    """Part the runs by the free options that they were made to compare, as with `-m kernels=true,false`."""
    names = {name for run in group.runs for name in run.swept}
    # Each seed may start from a model of its own, and that is one method. One seed from two models is two.
    starts = {(run.seed, run.free_options.get("trained_agent")) for run in group.runs}
    if len(starts) > len({run.seed for run in group.runs}):
        names.add("trained_agent")

    variants: dict[str, Group] = {}
    for run in group.runs:
        options = {name: run.free_options.get(name) for name in sorted(names)}
        key = json.dumps(options)
        if key not in variants:
            variants[key] = replace(group, settings={**group.settings, **options}, runs=[], scored_runs=[], scores=[])
        variants[key].runs.append(run)
    return list(variants.values()) if len(variants) > 1 else [group]


def _split_by_code(group: Group) -> list[Group]:
    """Part the runs whose own code differs. Those whose code is unknown stay with the rest, if the rest are alike."""
    variants: dict[tuple[str, ...] | None, Group] = {}
    for run in group.runs:
        key = None if run.code is None else tuple(sorted(run.code.values()))
        if key not in variants:
            variants[key] = replace(group, code=run.code, runs=[], scored_runs=[], scores=[])
        variants[key].runs.append(run)
    known = [variant for variant in variants.values() if variant.code is not None]
    if len(known) > 1:
        return list(variants.values())
    return [replace(group, code=known[0].code if known else None)]


def _name_changed_files(groups: Sequence[Group], comparison: Comparison) -> None:
    """Make each file whose code differs among the groups of one env a setting of theirs, and note it."""
    names: set[str] = set()
    for group, other in combinations(groups, 2):
        changed = set(changed_files(group.code, other.code))
        if changed and (group.algo, group.settings) != (other.algo, other.settings):
            # Other settings may bring other files, such as that of a wrapper. That is no change to any code.
            changed &= (group.code or {}).keys() & (other.code or {}).keys()
        names |= changed
    for name in sorted(names):
        comparison.add_note(name, f"differs among the runs on {groups[0].env}, so those are not pooled")
    for group in groups:
        code = dict.fromkeys(names, "unknown") if group.code is None else group.code
        group.changed_code = {name: code[name] for name in sorted(names) if name in code}
        group.settings = {**group.settings, **group.changed_code}


def differing_keys(settings: Sequence[Mapping[str, object]]) -> list[str]:
    """The keys on which several mappings of settings do not all agree."""
    all_keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in all_keys if any(each.get(key) != settings[0].get(key) for each in settings)]
