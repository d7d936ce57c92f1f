"""Carries out `report`: it writes one HTML page, and the same results as PNG, CSV, Markdown and JSON."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from rl_zoo.config.spec import ReportSpec
from rl_zoo.errors import blame
from rl_zoo.runs.files import atomic_write
from rl_zoo.text_tables import csv_text
from rl_zoo.workflows.reporting import figures
from rl_zoo.workflows.reporting.aggregating import Aggregate
from rl_zoo.workflows.reporting.grouping import Comparison, Group
from rl_zoo.workflows.reporting.page import Link, Page, Section, render_file, render_markdown
from rl_zoo.workflows.reporting.results import GroupResult, Results, compute_results
from rl_zoo.workflows.reporting.sections import build_sections

FORMAT = 1  # Of `report.json`.

_SCORES_COLUMNS = ("env", "algo", "label", "runs", "left_out", "mean", "low", "high", "human_normalised")
_RUNS_COLUMNS = ("env", "algo", "label", "seed", "status", "score", "path", "left_out_because")


def write_report(spec: ReportSpec) -> Path:
    """Compare the runs that `spec` asks for, save the report's files, print its first tables, and return the page."""
    results = compute_results(spec)
    folder = Path(spec.output or Path(spec.folders[0], "report")).expanduser()
    sections = build_sections(results)
    groups_by_env = results.comparison.by_env()
    for section in sections[-len(groups_by_env) :]:
        section.links = _video_links(groups_by_env[section.title], folder)

    texts = {
        "scores.csv": _scores_csv(results.groups),
        "runs.csv": _runs_csv(results.comparison),
        "report.json": _report_json(results),
        "report.md": render_markdown(sections),
        "index.html": render_file(Page("Report", sections)),
    }
    contents = {name: text.encode("utf-8", errors="backslashreplace") for name, text in texts.items()}
    with figures.plain_style():
        for section in sections:
            if section.picture_name:
                contents[section.picture_name] = figures.to_png(figures.figure_of(section.title, section.charts))

    with blame("--output"):
        _write_together(folder, contents)
    print(_first_tables(sections))
    print(f"Saved {folder / 'index.html'}")
    return folder / "index.html"


def _video_links(groups: Sequence[Group], output_folder: Path) -> list[Link]:
    links = []
    for group in groups:
        for run in group.runs:
            for video in sorted(run.folder.videos.glob("*.mp4")):
                url = quote(os.path.relpath(video, output_folder))
                links.append(Link(f"{run.path.name}: {video.name}", url))
    return links


def _write_together(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Put the files in place only once all are written, so that a full disk leaves an earlier report whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for name, content in contents.items():
            file = stack.enter_context(atomic_write(folder / name))
            file.write(content)
            file.flush()


def _first_tables(sections: Sequence[Section]) -> str:
    """The table of final scores, and the first table of the next section, which is what was left out if anything."""
    tables = [section.tables[0] for section in sections[:2] if section.tables]
    return "\n".join(table.as_markdown() for table in tables)


def _scores_csv(groups: Sequence[GroupResult]) -> str:
    """A row for each group."""
    rows = [[getattr(group, column) for column in _SCORES_COLUMNS] for group in groups]
    return csv_text([_SCORES_COLUMNS, *rows])


def _runs_csv(comparison: Comparison) -> str:
    """A row for each run, with its score or the reason why it has none."""
    reasons = {note.what: note.why for note in comparison.notes}
    rows = []
    for group in comparison.groups:
        scores = {run.path: score for run, score in zip(group.scored_runs, group.scores, strict=True)}
        for run in group.runs:
            score = scores.get(run.path)
            reason = reasons.get(str(run.path))
            rows.append([run.env, run.algo, group.label, run.seed, run.status, score, str(run.path), reason])
    return csv_text([_RUNS_COLUMNS, *rows])


def _report_json(results: Results) -> str:
    data = {
        "format": FORMAT,
        "key": results.key,
        "groups": [asdict(group) for group in results.groups],
        "across_envs": _aggregate_data(results.across_envs) if results.across_envs else None,
        "notes": [{"what": note.what, "why": note.why} for note in results.comparison.notes],
    }
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"


def _aggregate_data(aggregate: Aggregate) -> dict[str, object]:
    """The comparison across envs as JSON data, in which an estimate is the list [value, low, high]."""
    scales = {
        env: {"zero": scale.zero, "one": scale.one, "from": scale.source} for env, scale in aggregate.scales.items()
    }
    return {
        "scales": scales,
        "interquartile_means": aggregate.interquartile_means,
        "thresholds": aggregate.thresholds,
        "profiles": aggregate.profiles,
        "improvements": [[pair.method, pair.other_method, *pair.probability] for pair in aggregate.improvements],
    }
