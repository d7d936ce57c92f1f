"""What a study has found, and the files that say so."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from rl_zoo.config.export import table_text
from rl_zoo.runs.files import write_text
from rl_zoo.runs.folder import StudyFolder
from rl_zoo.text_tables import csv_text
from rl_zoo.workflows.tuning.outcome import Study

CONFIRMATION = "confirmation"

_FINALISTS = 3


def finalists(study: optuna.Study) -> list[FrozenTrial]:
    """The entry comes first, so that it wins a tie."""
    complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    entry = [trial for trial in complete if trial.user_attrs.get("is_entry")][:1]
    return entry + sorted((trial for trial in complete if trial not in entry), key=_worse)[:_FINALISTS]


def confirmed_scores(study: optuna.Study) -> dict[int, tuple[float, ...]]:
    """On the seeds that all finalists have run. One that failed on any of them is out."""
    attributes, numbers, results = study.user_attrs, [trial.number for trial in finalists(study)], list[Any]()
    while numbers and all(row := [attributes.get(f"{CONFIRMATION} {number} {len(results)}") for number in numbers]):
        results.append(row)
    columns = zip(numbers, zip(*results, strict=True), strict=False)
    return {
        number: tuple(own["score"] for own in column)
        for number, column in columns
        if all("score" in own for own in column)
    }


def winner(study: optuna.Study) -> FrozenTrial | None:
    if confirmed := confirmed_scores(study):
        return study.get_trials(deepcopy=False)[max(confirmed, key=lambda number: fmean(confirmed[number]))]
    return min(finalists(study), key=_worse, default=None)


def write_results(study: optuna.Study, folder: StudyFolder) -> Study | None:
    """None if no trial is complete."""
    trials, confirmed = study.get_trials(deepcopy=False), confirmed_scores(study)
    keys = list(dict.fromkeys(key for trial in trials for key in trial.user_attrs.get("values", ())))
    header = ["number", "state", "score", "confirmed_score", "is_entry"]
    header += [*keys, "seeds", "num_threads", "seconds", "error"]
    write_text(folder.trials_table, csv_text([header, *(_row(trial, keys, confirmed) for trial in trials)]))
    if (best := winner(study)) is None:
        return None
    entries = {env: _entry(settings) for env, settings in best.user_attrs["settings"].items()}
    live = sorted({key for settings in best.user_attrs["settings"].values() for key in settings["live"]})
    note = f"# Left out, as live objects: {', '.join(live)}\n" if live else ""
    write_text(folder.best, f"# Trial {best.number}. Train it with -conf.\n{note}{table_text(entries)}")
    entry = next((trial.number for trial in finalists(study) if trial.user_attrs.get("is_entry")), None)
    return Study(folder.path, best.number, best.user_attrs["values"], confirmed, entry)


def _entry(settings: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in settings["hp"].items() if key not in settings["live"]}
    return {key: value for key, value in kept.items() if value not in ([], {})}


def _row(trial: FrozenTrial, keys: list[str], confirmed: Mapping[int, tuple[float, ...]]) -> list[Any]:
    attributes = trial.user_attrs
    return [
        trial.number,
        trial.state.name.lower(),
        trial.value,
        fmean(confirmed[trial.number]) if trial.number in confirmed else None,
        attributes.get("is_entry", False),
        *map(attributes.get("values", {}).get, keys),
        " ".join(map(str, attributes.get("seeds", ()))),
        attributes.get("runs", [{}])[0].get("num_threads"),
        round(trial.duration.total_seconds(), 1) if trial.duration else None,
        attributes.get("error"),
    ]


def _worse(trial: FrozenTrial) -> float:
    return -(trial.value or 0.0)
