"""Groups the runs that differ only in their seed, and gives each group a label that tells it from the others."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rl_zoo.workflows.reporting.run_data import RunData

_MAX_LABEL_LENGTH = 90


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
    """The runs of one algorithm on one env with equal settings.

    Groups on different envs that share a `label` count as one method.
    """

    algo: str
    env: str
    folder_label: str
    settings: Mapping[str, object]
    runs: list[RunData] = field(default_factory=list)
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
        self.notes.append(Note(str(what), why))


def group_runs(runs: Iterable[FoundRun]) -> list[Group]:
    """Pool the runs that differ only in their seed. The groups come labelled, and sorted by env and algorithm."""
    groups_by_key: dict[tuple[str, ...], Group] = {}
    for run, folder_label in runs:
        key = (run.env, run.algo, folder_label, json.dumps(run.settings, sort_keys=True))
        if key not in groups_by_key:
            groups_by_key[key] = Group(run.algo, run.env, folder_label, run.settings)
        groups_by_key[key].runs.append(run)
    groups = [variant for group in groups_by_key.values() for variant in _split_by_compared_options(group)]
    groups.sort(key=lambda group: (group.env, group.algo, group.folder_label))

    for algo in {group.algo for group in groups}:
        _label_groups([group for group in groups if group.algo == algo])
    return groups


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


def differing_keys(groups: Sequence[Group]) -> list[str]:
    """The keys of the settings on which `groups` do not all agree."""
    all_keys = dict.fromkeys(key for group in groups for key in group.settings)
    first = groups[0].settings
    return [key for key in all_keys if any(group.settings.get(key) != first.get(key) for group in groups)]


def _label_groups(groups: Sequence[Group]) -> None:
    """Label the groups of one algorithm, for instance as `ppo` and `ppo (gamma=0.9)`.

    Variants are the groups that share an env and a folder label, so that only their settings tell them apart.
    """
    variants_by_place = defaultdict(list)
    for group in groups:
        variants_by_place[group.folder_label, group.env].append(group)

    # What is varied on one env is named on all, so that a method has the same label on each.
    varied_keys: set[str] = set()
    compares_cores = False
    for variants in variants_by_place.values():
        varied_keys.update(differing_keys(variants))
        cores = {group.settings["core"] for group in variants if "core" in group.settings}
        if len(cores) > 1:
            compares_cores = True

    for variants in variants_by_place.values():
        for descriptions in _candidate_descriptions(variants, varied_keys, compares_cores):
            are_distinct = len(set(descriptions)) == len(variants)
            if are_distinct and max(map(len, descriptions)) < _MAX_LABEL_LENGTH:
                break
        for group, description in zip(variants, descriptions, strict=True):
            group.label = f"{group.folder_label} {group.algo}".strip()
            if description:
                group.label += f" ({description})"


def _candidate_descriptions(
    variants: Sequence[Group], varied_keys: set[str], compares_cores: bool
) -> Iterator[list[str]]:
    """Ways to describe each of `variants`, from the most telling to a last resort that always tells them apart."""
    names = [_experiment_name(group) for group in variants]
    if len(variants) > 1 and None not in names:
        yield [str(name) for name in names]

    # What the user set comes before all that differs, since the tables' entries for two envs differ anyway.
    descriptions = []
    for group in variants:
        keys = {key for run in group.runs for key in run.overridden if key in varied_keys}
        if compares_cores and "core" in group.settings:
            keys.add("core")
        descriptions.append(_describe_settings(group, keys))
    yield descriptions

    yield [_describe_settings(group, differing_keys(variants)) for group in variants]
    yield [f"variant {number}" for number in range(1, len(variants) + 1)]


def _experiment_name(group: Group) -> str | None:
    """The `--name` of the group's runs, if they all have the same."""
    names = {run.name for run in group.runs}
    return names.pop() if len(names) == 1 else None


def _describe_settings(group: Group, keys: Iterable[str]) -> str:
    return ", ".join(f"{key}={group.settings.get(key)}" for key in sorted(keys))
