"""The table of studies, and the page of one. They read `trials.csv`, which a study has whatever its storage."""

import csv
import io
import math
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from rl_zoo.config.export import short_value
from rl_zoo.runs.study_folder import StudyFolder
from rl_zoo.workflows.dashboard.run_pages import runs_table, status_cell
from rl_zoo.workflows.dashboard.site import Site
from rl_zoo.workflows.reporting.charts import Chart, Line, styles_for
from rl_zoo.workflows.reporting.page import Cell, Listing, Page, Section, Table

_Trial: TypeAlias = dict[str, str]
"""A row of `trials.csv`."""

_TITLES = {"number": "Trial", "state": "State", "score": "Score", "confirmed_score": "On fresh seeds", "error": "Error"}
_HIDDEN_COLUMNS = ("is_entry", "seeds", "num_threads")
_COUNTED_STATES = ("running", "complete", "pruned", "fail")


def studies_page(site: Site) -> Page:
    rows = []
    for study in site.studies():
        trials = _read_trials(site, study)
        states = Counter(trial["state"] for trial in trials)
        winner = _winner(site, study, trials)
        rows.append(
            [
                Cell(site.name_of(study.path), site.url("study", study=study.path)),
                *(_number_cell(str(count)) for count in (len(trials), *(states[state] for state in _COUNTED_STATES))),
                *(_number_cell(winner.get(key, "")) for key in ("number", "score", "confirmed_score")),
            ]
        )
    if not rows:
        return Page("Studies", [Section("", "There are no studies yet. The command tune starts one.")])
    header = ["Study", "Trials", "Running", "Complete", "Pruned", "Failed", "Best trial", "Its score", "On fresh seeds"]
    return Page("Studies", [Section("", tables=[Table(header, rows, range(1, len(header)), is_sortable=True)])])


def study_page(site: Site, study: StudyFolder) -> Page:
    trials = _read_trials(site, study)
    sections = [Section("Trials", "No trial has ended yet.")]
    if trials:
        sections = [
            Section("History", charts=[_history(trials)]),
            Section("Trials", tables=[_table(site, study, trials)]),
        ]
    winner = _winner(site, study, trials)
    if winner:
        best = Listing("", study.best_hyperparams.read_text(encoding="utf-8", errors="replace"))
        commands = [
            Listing("Train it", shlex.join(["python", "-m", "rl_zoo.train", "--like", str(run.path)]), "command")
            for run in study.runs_of_trial(int(winner["number"]))[:1]
        ]
        sections.append(Section("Best trial", listings=[*commands, best]))
    running = {trial["number"] for trial in trials if trial["state"] == "running"}
    runs = [run for number in running if number.isdecimal() for run in study.runs_of_trial(int(number))]
    if runs:
        sections.insert(0, Section("Running", tables=[runs_table(site, list(filter(site.may_read, runs)))]))
    return Page(site.name_of(study.path), sections)


def _read_trials(site: Site, study: StudyFolder) -> list[_Trial]:
    if not study.trials_table.is_file() or not site.holds(study.trials_table):
        return []
    text = study.trials_table.read_text(encoding="utf-8-sig", errors="replace")
    return [row for row in csv.DictReader(io.StringIO(text), restval="") if row.keys() >= _TITLES.keys()]


def _winner(site: Site, study: StudyFolder, trials: Sequence[_Trial]) -> _Trial:
    """The row of the trial in `best.yml`, or an empty one."""
    number = study.best_trial() if site.holds(study.best_hyperparams) else None
    return next((trial for trial in trials if trial["number"] == str(number)), {})


def _history(trials: Sequence[_Trial]) -> Chart:
    complete = [trial for trial in trials if trial["state"] == "complete"]
    kinds = {
        "Complete": ([trial for trial in complete if trial.get("is_entry") != "True"], "score"),
        "The present entry": ([trial for trial in complete if trial.get("is_entry") == "True"], "score"),
        "On fresh seeds": ([trial for trial in trials if trial["confirmed_score"]], "confirmed_score"),
        "Pruned, at its last score": ([trial for trial in trials if trial["state"] == "pruned"], "score"),
    }
    styles = styles_for(kinds)
    lines = [
        Line(label, styles[label], [_number(row["number"]) for row in rows], [_number(row[key]) for row in rows])
        for label, (rows, key) in kinds.items()
        if any(row[key] for row in rows)
    ]
    return Chart("Score", "Trial", lines, kind="points")


def _table(site: Site, study: StudyFolder, trials: Sequence[_Trial]) -> Table:
    keys = [key for key in trials[0] if key and key not in _HIDDEN_COLUMNS and any(trial[key] for trial in trials)]
    number_keys = [key for key in keys if all(math.isfinite(_number(trial[key])) for trial in trials if trial[key])]

    def cell(trial: _Trial, key: str) -> Cell:
        if key == "state":
            return status_cell(trial[key])
        if key not in number_keys:
            return Cell(trial[key] if key == "error" else short_value(trial[key]), style="clipped")
        runs = study.runs_of_trial(int(_number(trial[key]))) if key == "number" and trial[key] else []
        return _number_cell(trial[key])._replace(url=site.url("run", run=runs[0].path) if runs else None)

    header = [_TITLES.get(key, key.removeprefix("policy_kwargs.")) for key in keys]
    rows = [[cell(trial, key) for key in keys] for trial in trials]
    return Table(header, rows, {keys.index(key) for key in number_keys}, is_sortable=True)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _number_cell(text: str) -> Cell:
    number = _number(text)
    if not math.isfinite(number):
        return Cell("-")
    return Cell(f"{number:,.0f}" if number.is_integer() else f"{number:,.5g}", sort_value=number)
