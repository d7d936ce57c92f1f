"""`report`: one HTML page, and the same as PNG, CSV, Markdown and JSON."""

import base64
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from importlib import resources
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

import jinja2

from rl_zoo.config.spec import ReportSpec
from rl_zoo.errors import blame
from rl_zoo.runs.files import atomic_write, write_text
from rl_zoo.text_tables import csv_text, markdown_table, markdown_text
from rl_zoo.workflows.reporting import grouping, plotting
from rl_zoo.workflows.reporting.aggregating import Aggregate, aggregate, human_scale
from rl_zoo.workflows.reporting.grouping import Comparison, Group
from rl_zoo.workflows.reporting.statistics import mean_and_margin

FORMAT = 1

_SCORES = {
    "results": "the mean reward of its last evaluation",
    "successes": "the success rate of its last evaluation",
    "training": "the mean reward of the training episodes in its last tenth",
}


@dataclass
class Section:
    title: str
    text: str = ""
    tables: list[list[Sequence[str]]] = field(default_factory=list)
    picture: tuple[str, bytes] | None = None
    links: list[tuple[str, str]] = field(default_factory=list)


def write_report(choice: ReportSpec) -> None:
    comparison = grouping.collect(choice)
    has_evaluations = any(run.folder.evaluations.exists() for group in comparison.groups for run in group.members)
    key = choice.key or ("results" if has_evaluations else "training")
    grouping.score(comparison, key, choice.max_timesteps)
    across, rows = aggregate(comparison, key), [_row(group, key) for group in comparison.groups]
    output = Path(choice.output or Path(choice.folders[0], "report")).expanduser()
    with plotting.plain_style():
        sections = list(_sections(comparison, across, rows, key, choice, output))

    with blame("--output"):
        output.mkdir(parents=True, exist_ok=True)
        for name, content in filter(None, (section.picture for section in sections)):
            with atomic_write(output / name) as file:
                file.write(content)
        columns = [name for name in rows[0] if name not in ("settings", "seeds", "scores", "paths")]
        write_text(output / "scores.csv", csv_text([columns, *([row[name] for name in columns] for row in rows)]))
        write_text(output / "runs.csv", csv_text(_runs_table(comparison)))
        notes = [{"what": what, "why": why} for what, why in comparison.notes]
        data = {"format": FORMAT, "key": key, "groups": rows, "across_envs": across and asdict(across), "notes": notes}
        write_text(output / "report.json", json.dumps(data, indent=1, ensure_ascii=False) + "\n")
        write_text(output / "report.md", "# Report\n\n" + "\n".join(map(_markdown, sections)))
        write_text(output / "index.html", _html(sections))
    print(*(markdown_table(header, body) for section in sections[:2] for header, *body in section.tables[:1]), sep="\n")
    print(f"Saved {output / 'index.html'}")


def _row(group: Group, key: str) -> dict[str, Any]:
    mean, margin = mean_and_margin(group.scores) if group.scores else (None, None)
    human = human_scale(group.env) if group.scores and key != "successes" else None
    return {
        "env": group.env,
        "algo": group.algo,
        "label": group.label,
        "runs": len(group.runs),
        "left_out": len(group.members) - len(group.runs),
        "mean": mean and float(mean),
        "low": None if margin is None else float(mean - margin),
        "high": None if margin is None else float(mean + margin),
        "human_normalised": human and float((fmean(group.scores) - human[0]) / (human[1] - human[0])),
        "seeds": [run.seed for run in group.runs],
        "scores": group.scores,
        "paths": [str(run.path) for run in group.runs],
        "settings": group.settings,
    }


def _runs_table(comparison: Comparison) -> Iterator[list[Any]]:
    yield ["env", "algo", "label", "seed", "status", "score", "path", "left_out_because"]
    reasons = dict(comparison.notes)
    for group in comparison.groups:
        scores = {run.path: score for run, score in zip(group.runs, group.scores, strict=True)}
        for run in group.members:
            path = str(run.path)
            yield [run.env, run.algo, group.label, run.seed, run.status, scores.get(run.path), path, reasons.get(path)]


def _sections(
    comparison: Comparison, across: Aggregate | None, rows: list[dict], key: str, choice: ReportSpec, output: Path
) -> Iterator[Section]:
    has_atari = any(row["human_normalised"] is not None for row in rows)
    table = [["Env", "Method", "Runs", "Mean score", "95% interval", "Human-normalised"]]
    for row in rows:
        runs = f"{row['runs']} ({row['left_out']} left out)" if row["left_out"] else str(row["runs"])
        mean, interval = _estimate(row["mean"], row["low"], row["high"])
        human = "" if row["human_normalised"] is None else f"{row['human_normalised']:.1%}"
        table.append([row["env"], row["label"], runs, mean, interval, human])
    until = f", up to step {choice.max_timesteps:,}" if choice.max_timesteps else ""
    text = f"A run's score is {_SCORES[key]}{until}. Intervals are Student's t, of the mean across seeds."
    text += " The curves' bands are the same, cut to the range of the runs."
    yield Section("Final scores", text, [[cells[: 6 if has_atari else 5] for cells in table]])
    if comparison.notes:
        yield Section("Missing or left out", tables=[[("What", "Why"), *comparison.notes]])
    styles = plotting.styles_for(comparison.groups)
    if across:
        yield _across_envs(across, styles)
    for number, (env, groups) in enumerate(comparison.by_env().items(), start=1):
        figure = plotting.env_figure(env, groups, styles, key, choice.max_timesteps)
        name = f"curves_{number}_{re.sub(r'[^A-Za-z0-9-]+', '-', env)[:80]}.png"
        videos = [path for group in groups for run in group.members for path in sorted(run.folder.videos.glob("*.mp4"))]
        links = [(f"{path.parents[1].name}: {path.name}", quote(os.path.relpath(path, output))) for path in videos]
        yield Section(env, "", list(_differences(groups)), (name, plotting.png(figure)), links)


def _across_envs(across: Aggregate, styles: plotting.Styles) -> Section:
    means = [[label, *_estimate(*result)] for label, result in across.interquartile_means.items()]
    better = [[one, other, *_estimate(*result)] for one, other, *result in across.improvements]
    scales = [[env, f"{own['zero']:,.2f}", f"{own['one']:,.2f}", own["from"]] for env, own in across.scales.items()]
    tables: list[list[Sequence[str]]] = [
        [["Method", "Interquartile mean", "95% interval"], *means],
        [["Method", "Against", "Probability of improvement", "95% interval"], *better],
        [["Env", "Score 0", "Score 1", "Normalised by"], *scales],
    ]
    text = (
        "Each env weighs the same. Intervals come from a stratified bootstrap, and are too narrow for under five runs."
    )
    picture = "across_envs.png", plotting.png(plotting.aggregate_figure(across, styles))
    return Section("Across envs", text, [table for table in tables if len(table) > 1], picture)


def _differences(groups: Sequence[Group]) -> Iterator[list[Sequence[str]]]:
    """Among the groups of one algorithm."""
    for algo in dict.fromkeys(group.algo for group in groups):
        own = [group for group in groups if group.algo == algo]
        if keys := grouping.differing_keys(own):
            body = ([key, *(str(group.settings.get(key, "")) for group in own)] for key in keys)
            yield [["Setting", *(group.label for group in own)], *body]


def _estimate(value: float | None, low: float | None, high: float | None) -> tuple[str, str]:
    if value is None:
        return "no data", ""
    return f"{value:,.2f}", "needs two runs" if low is None else f"{low:,.2f} to {high:,.2f}"


def _markdown(section: Section) -> str:
    parts = [f"## {markdown_text(section.title)}\n", section.text and f"{section.text}\n"]
    parts += [f"![]({section.picture[0]})\n"] if section.picture else []
    parts += [markdown_table(header, body) for header, *body in section.tables]
    parts.append("".join(f"- [{markdown_text(text)}]({target})\n" for text, target in section.links))
    return "\n".join(filter(None, parts))


def _html(sections: Sequence[Section]) -> str:
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.from_string(template).render(sections=sections)
