"""The report for some runs, live ones included, with a choice of any logged scalar and the runs' differences."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

from rl_zoo.config.spec import ReportSpec
from rl_zoo.errors import describe
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.reading import read_run
from rl_zoo.runs.run_data import RunData
from rl_zoo.workflows.dashboard.site import Site
from rl_zoo.workflows.managing import details
from rl_zoo.workflows.reporting.charts import CurveCharts, styles_for
from rl_zoo.workflows.reporting.curves import NO_CURVE, Curve, logged_scalars
from rl_zoo.workflows.reporting.grouping import Comparison, FoundRun, Note, differing_keys
from rl_zoo.workflows.reporting.labels import compare
from rl_zoo.workflows.reporting.page import Link, Listing, Page, Section, Table
from rl_zoo.workflows.reporting.results import score_comparison
from rl_zoo.workflows.reporting.sections import build_sections

_MAX_RUNS_SIDE_BY_SIDE = 12
_MAX_CODE_DIFFS = 10


def compare_page(site: Site, selected: Sequence[RunFolder], scalars: Sequence[str]) -> Page:
    """Without a selection, all runs are compared."""
    title = "Comparison" if selected else "Report"
    runs = []
    notes = []
    for folder in selected or site.runs():
        try:
            runs.append(read_run(folder))
        except Exception as error:
            notes.append(Note(str(folder.path), f"cannot be read: {describe(error)}"))
    if not runs:
        return Page(title, [Section("", notes[0].why if notes else "There are no runs yet.")])

    comparison = compare(map(FoundRun, runs), notes)
    sections = build_sections(score_comparison(comparison, ReportSpec()), shows_unfinished=True)
    n_envs = len(comparison.by_env())
    # The curves matter most here, so what is left out of the final scores moves below them.
    sections = [sections[0], *sections[-n_envs:], _scalars(site, comparison, selected, scalars), *sections[1:-n_envs]]
    if 1 < len(selected) <= _MAX_RUNS_SIDE_BY_SIDE and len(runs) > 1:
        sections.insert(n_envs + 2, _differences(site, runs))
    subtitle = (
        f"{len(runs):,} {'run' if len(runs) == 1 else 'runs'}. "
        "A curve is the mean of the seeds that have come that far. Drag to zoom, and double-click to go back."
    )
    return Page(title, sections, subtitle)


def _scalars(site: Site, comparison: Comparison, selected: Sequence[RunFolder], chosen: Sequence[str]) -> Section:
    """A chart for each of the `chosen` scalars in each env, below a link for each that adds or removes it."""
    names: set[str] = set()
    for group in comparison.groups:
        with suppress(Exception):  # A run that cannot be read gets its note when it is drawn.
            names.update(logged_scalars(group.runs[-1]), logged_scalars(group.runs[0]))
    chosen = [name for name in chosen if name]
    runs = [("run", site.key_of(run.path)) for run in selected]

    def link_to_toggle(name: str) -> Link:
        others = [other for other in chosen if other != name] if name in chosen else [*chosen, name]
        query = urlencode([*runs, *(("y", other) for other in others)], safe="/")
        return Link(name, f"compare?{query}#Scalars", is_current=name in chosen)

    curve_charts = CurveCharts(comparison, styles_for(group.label for group in comparison.groups), True)
    charts = [
        curve_charts.chart(f"{name}, {env}", "steps", groups, partial(_curve_of_scalar, name))
        for name in chosen
        for env, groups in comparison.by_env().items()
    ]
    text = "Choose any that the runs have logged." if names else "These runs have logged none."
    choices = [link_to_toggle(name) for name in sorted(names | set(chosen))]
    return Section("Scalars", text, choices, [chart for chart in charts if chart.lines])


def _curve_of_scalar(name: str, run: RunData) -> Curve:
    return logged_scalars(run).get(name, NO_CURVE)


def _differences(site: Site, runs: Sequence[RunData]) -> Section:
    facts = [details.all_settings(run) | details.versions_of(run) | dict(run.code or {}) for run in runs]
    header = ["Setting", *(site.name_of(run.path) for run in runs)]
    rows = [
        [key, *("" if each.get(key) is None else str(each[key]) for each in facts)] for key in differing_keys(facts)
    ]
    first, *others = runs
    versions = {str(run.code): run for run in reversed(others)}.values()  # The first run with each version of the code.
    diffs = [
        Listing(name, details.code_diff(first, other, name))
        for other in versions
        for name in details.differences(first, other)["source"]
    ]
    text = "" if rows else "These runs have the same settings, versions and code."
    return Section("Differences", text, tables=[Table(header, rows)] if rows else [], listings=diffs[:_MAX_CODE_DIFFS])
