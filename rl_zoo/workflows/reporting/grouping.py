"""Finds the chosen runs, and groups those that differ only in their seed."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.config.spec import ReportSpec
from rl_zoo.errors import InputError, describe
from rl_zoo.runs.finding import find_runs
from rl_zoo.runs.folder import folder_name
from rl_zoo.workflows.reporting.reading import RunData

_LAST_SHARE = 0.1
_MAX_LABEL = 90


@dataclass
class Group:
    """Groups of several envs that have one `label` count as one method. `scores` has one item for each of `runs`."""

    algo: str
    env: str
    source: str
    settings: Mapping[str, Any]
    members: list[RunData]
    label: str = ""
    runs: list[RunData] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)


@dataclass
class Comparison:
    """`notes` name what is missing or left out, and why."""

    groups: list[Group]
    notes: list[tuple[str, str]]

    def by_env(self) -> dict[str, list[Group]]:
        envs = dict.fromkeys(group.env for group in self.groups)
        return {env: [group for group in self.groups if group.env == env] for env in envs}


def collect(choice: ReportSpec) -> Comparison:
    if choice.labels and len(choice.labels) != len(choice.folders):
        raise InputError(f"--labels: expected one for each folder, so {len(choice.folders)}, got {len(choice.labels)}")
    found: dict[Path, tuple[RunData, str]] = {}
    notes = []
    for folder, source in zip(choice.folders, choice.labels or [""] * len(choice.folders), strict=True):
        if not (root := Path(folder).expanduser()).is_dir():
            raise InputError(f"--exp-folders: there is no folder {root}")
        for run in find_runs(root):
            try:
                found.setdefault(run.path.resolve(), (RunData.read(run), source))
            except Exception as error:
                notes.append((str(run.path), f"cannot be read: {describe(error)}"))
    runs = [(run, source) for run, source in found.values() if choice.name in (None, run.name)]
    for wanted, attribute in ((choice.algos, "algo"), (choice.envs, "env")):
        present = {getattr(run, attribute) for run, _ in runs}
        matches = {word: _matching(word, present) for word in wanted}
        notes += [(word, "no data") for word in wanted if not matches[word]]
        runs = [pair for pair in runs if not wanted or getattr(pair[0], attribute) in set().union(*matches.values())]
    if not runs:
        chosen = " ".join([*choice.algos, *choice.envs, choice.name or ""]).strip()
        which = f"runs of {chosen}" if chosen else "runs"
        reasons = "".join(f"; {path} {why}" for path, why in notes[:1] if why != "no data")
        raise InputError(f"no data: no {which} under {', '.join(choice.folders)}{reasons}")
    return Comparison(group_runs(runs), notes)


def _matching(word: str, names: set[str]) -> set[str]:
    """The exact name; else those that differ only in version; else, as in RL Zoo, those that contain it."""
    word, spelt = folder_name(word).lower(), {name: folder_name(name).lower() for name in names}
    patterns = [re.escape(word), rf"{re.escape(word)}-v\d+"]
    if "-v" not in word:
        patterns.append(rf".*{re.escape(word)}.*-v\d+")
    for pattern in patterns:
        if matches := {name for name in names if re.fullmatch(pattern, spelt[name])}:
            return matches
    return set()


def group_runs(runs: Iterable[tuple[RunData, str]]) -> list[Group]:
    alike: dict[tuple[str, ...], Group] = {}
    for run, source in runs:
        key = run.env, run.algo, source, json.dumps(run.settings, sort_keys=True)
        alike.setdefault(key, Group(run.algo, run.env, source, run.settings, [])).members.append(run)
    groups = sorted(alike.values(), key=lambda group: (group.env, group.algo, group.source))
    _label(groups)
    return groups


def differing_keys(groups: Sequence[Group]) -> list[str]:
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    return [key for key in keys if any(group.settings.get(key) != groups[0].settings.get(key) for group in groups)]


def _label(groups: Sequence[Group]) -> None:
    """By what was set on purpose, since the entries of two envs differ anyway. If that is not enough, by more."""
    rivals = defaultdict(list)
    for group in groups:
        rivals[group.algo, group.source, group.env].append(group)
    varied = defaultdict[str, set[str]](set)
    for (algo, *_), own in rivals.items():
        varied[algo] |= set(differing_keys(own))
    for (algo, source, _), own in rivals.items():
        stem, names = f"{source} {algo}".strip(), [{run.name for run in group.members} for group in own]
        options = [
            [_words(group, varied[algo] & set().union(*(run.chosen for run in group.members))) for group in own],
            [_words(group, differing_keys(own)) for group in own],
            [f"variant {number}" for number in range(1, len(own) + 1)],
        ]
        if len(own) > 1 and all(len(name) == 1 and None not in name for name in names):
            options.insert(0, [str(*name) for name in names])
        labels = next(words for words in options if len(set(words)) == len(own) and max(map(len, words)) < _MAX_LABEL)
        for group, words in zip(own, labels, strict=True):
            group.label = f"{stem} ({words})" if words else stem


def _words(group: Group, keys: Iterable[str]) -> str:
    return ", ".join(f"{key}={group.settings.get(key)}" for key in sorted(keys))


def score(comparison: Comparison, key: str, max_timesteps: int | None) -> None:
    """Give each group its final scores. A run that has none is named in the notes, and never counts as 0."""
    for group in comparison.groups:
        by_seed: dict[Any, tuple[RunData, float]] = {}
        for run in group.members:
            try:
                final, seed = _final_score(run, key, max_timesteps), run.path if run.seed is None else run.seed
            except Exception as error:
                comparison.notes.append((str(run.path), describe(error)))
                continue
            if seed in by_seed:
                comparison.notes.append(
                    (str(by_seed[seed][0].path), f"has the seed of {run.path}, which counts instead")
                )
            by_seed[seed] = run, final
        group.runs, group.scores = [run for run, _ in by_seed.values()], [final for _, final in by_seed.values()]
    for env, groups in comparison.by_env().items():
        counts = Counter(seed for group in groups for seed in {run.seed for run in group.members})
        shared = {seed for seed, count in counts.items() if count > 1 or len(groups) == 2} - {None}
        for group in groups:
            seeds = {run.seed for run in group.members}
            if seeds < shared:
                missing = ", ".join(map(str, sorted(shared - seeds, key=str)))
                comparison.notes.append((f"{group.label} on {env}", f"has no run with seed {missing}"))


def _final_score(run: RunData, key: str, max_timesteps: int | None) -> float:
    end = min(filter(None, [run.budget, max_timesteps]), default=run.timesteps)
    is_cut = max_timesteps is not None and max_timesteps <= run.timesteps
    if not is_cut and (run.status != "finished" or run.timesteps < end):
        status = "short" if run.status == "finished" else run.status
        reason = f": {run.error}" if status == "failed" else ""
        raise InputError(f"{status}, at {run.timesteps:,} of {end:,} steps{reason}")
    if key == "training":
        end = end if is_cut else run.timesteps
        steps, rewards = run.episodes.steps, run.episodes.reward
        if not len(late := rewards[(steps > (1 - _LAST_SHARE) * end) & (steps <= end)]):
            raise InputError("no training episode ended in its last tenth")
        return float(late.mean())
    evaluations = evaluation_curve(run, key, max_timesteps if is_cut and max_timesteps != run.budget else None)
    if not evaluations:
        raise InputError(
            "its env reports no success" if key == "successes" and run.evaluations else "no evaluation; try -k training"
        )
    if not np.isfinite(final := evaluations[max(evaluations)]):
        raise InputError("its score is not a number")
    return final


def evaluation_curve(run: RunData, key: str, max_timesteps: int | None) -> dict[int, float]:
    values = {step: own.successes if key == "successes" else own.returns for step, own in run.evaluations.items()}
    return {step: float(np.mean(own)) for step, own in values.items() if own and step <= (max_timesteps or step)}
