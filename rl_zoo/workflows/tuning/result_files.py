"""Writes what a study has found: `trials.csv`, with a row for each trial, and `best.yml`, for `train -conf`."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from rl_zoo.config.export import table_text
from rl_zoo.repeating import repeating
from rl_zoo.runs.files import write_text
from rl_zoo.text_tables import csv_text
from rl_zoo.workflows.tuning.lowered_counts import LoweredCount, lowered_counts
from rl_zoo.workflows.tuning.outcome import Study
from rl_zoo.workflows.tuning.ranking import confirmed_scores, entry_trial, winner
from rl_zoo.workflows.tuning.task import Task
from rl_zoo.workflows.tuning.trial_attributes import attributes_of, is_baseline

# The searched keys go between these, and after them the other counts that some trial has lowered.
_FIRST_COLUMNS = ("number", "state", "score", "confirmed_score", "is_entry")
_LAST_COLUMNS = ("seeds", "num_threads", "seconds", "error")
_SECONDS_BETWEEN_TABLES = 15


def write_results(study: optuna.Study, task: Task) -> Study | None:
    """Write both files and return what they say. If no trial is complete, write only the table and return None."""
    confirmed = confirmed_scores(study)
    folder = task.folder
    write_text(folder.trials_table, _trials_table(study.get_trials(deepcopy=False), confirmed, task))

    best = winner(study)
    if best is None:
        return None
    write_text(folder.best_hyperparams, _hyperparams_file(best, task))
    entry = entry_trial(study)
    return Study(
        path=folder.path,
        best_trial=best.number,
        best_values=attributes_of(best)["values"],
        confirmed=confirmed,
        entry_trial=None if entry is None else entry.number,
    )


def keeping_table_current(study: optuna.Study, task: Task) -> AbstractContextManager[None]:
    """Rewrite `trials.csv` now and then while the block lasts. The dashboard follows a study by it."""

    def write_table() -> None:
        with suppress(Exception):  # The search itself reports a storage or a disk that has failed.
            table = _trials_table(study.get_trials(deepcopy=False), confirmed_scores(study), task)
            write_text(task.folder.trials_table, table)

    return repeating(write_table, _SECONDS_BETWEEN_TABLES, "trials table")


def _trials_table(trials: Sequence[FrozenTrial], confirmed: Mapping[int, Sequence[float]], task: Task) -> str:
    searched_keys: list[str] = []
    for trial in trials:
        searched_keys += [key for key in attributes_of(trial).get("values", {}) if key not in searched_keys]
    counts = list(dict.fromkeys(count for trial in trials for count in lowered_counts(trial, task)))
    header = [*_FIRST_COLUMNS, *searched_keys, *(count.label for count in counts), *_LAST_COLUMNS]
    rows = [_row(trial, searched_keys, counts, confirmed.get(trial.number)) for trial in trials]
    return csv_text([header, *rows])


def _row(
    trial: FrozenTrial,
    searched_keys: Sequence[str],
    counts: Sequence[LoweredCount],
    fresh_scores: Sequence[float] | None,
) -> list[object]:
    attributes = attributes_of(trial)
    values = attributes.get("values", {})
    runs = attributes.get("runs")
    return [
        trial.number,
        trial.state.name.lower(),
        trial.value,
        fmean(fresh_scores) if fresh_scores else None,
        is_baseline(trial),
        *(values.get(key) for key in searched_keys),
        *(count.value_in(trial) for count in counts),
        " ".join(map(str, attributes.get("seeds", ()))),
        runs[0]["num_threads"] if runs else None,
        round(trial.duration.total_seconds(), 1) if trial.duration else None,
        attributes.get("error"),
    ]


def _hyperparams_file(trial: FrozenTrial, task: Task) -> str:
    """Return a hyperparameter file with the whole entry that `trial` ran, for each of the study's envs."""
    settings_by_env = attributes_of(trial)["settings"]
    comments = f"# Trial {trial.number}. Train it with -conf.\n"
    for count in lowered_counts(trial, task):
        comments += f"# {count.describe(trial)}.\n"
    live_keys = {key for settings in settings_by_env.values() for key in settings["live"]}
    if live_keys:
        comments += f"# Left out, as live objects: {', '.join(sorted(live_keys))}\n"
    return comments + table_text({env: _entry(settings) for env, settings in settings_by_env.items()})


def _entry(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the hyperparameters of an exported spec, without live objects and empty collections."""
    return {
        key: value for key, value in settings["hp"].items() if key not in settings["live"] and value not in ([], {})
    }
