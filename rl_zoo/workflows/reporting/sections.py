"""Lays out the results of a report as sections of text, tables and plots."""

import re
from collections.abc import Sequence
from statistics import median

from rl_zoo.config.export import flattened
from rl_zoo.workflows.reporting.aggregating import Aggregate
from rl_zoo.workflows.reporting.charts import CurveCharts, Styles, aggregate_charts, styles_for
from rl_zoo.workflows.reporting.final_scores import BUILT_IN_KEYS
from rl_zoo.workflows.reporting.grouping import Group, Note, differing_keys
from rl_zoo.workflows.reporting.page import Section, Table
from rl_zoo.workflows.reporting.results import GroupResult, Results

_MAX_ENV_NAME_LENGTH = 80  # In the name of a picture's file.


def build_sections(results: Results, shows_unfinished: bool = False) -> list[Section]:
    """The final scores, what was left out, the comparison across envs, and then a section for each env."""
    comparison = results.comparison
    styles = styles_for(group.label for group in comparison.groups)
    curve_charts = CurveCharts(comparison, styles, shows_unfinished)
    env_sections = [
        Section(
            title=env,
            charts=curve_charts.learning_curves(groups, results.key, results.max_timesteps),
            picture_name=_curves_file_name(number, env),
            tables=_settings_tables(groups),
        )
        for number, (env, groups) in enumerate(comparison.by_env().items(), start=1)
    ]
    sections = [_final_scores_section(results)]
    if comparison.notes:  # Drawing may have added some.
        sections.append(_notes_section(comparison.notes))
    if results.across_envs:
        sections.append(_across_envs_section(results.across_envs, styles))
    return sections + env_sections


def _final_scores_section(results: Results) -> Section:
    definition = BUILT_IN_KEYS.get(results.key, f"the mean {results.key} of its last evaluation")
    if results.max_timesteps:
        definition += f", up to step {results.max_timesteps:,}"
    text = (
        f"A run's score is {definition}. Intervals are Student's t, of the mean across seeds."
        " The curves' bands are the same, cut to the range of the runs."
    )
    return Section("Final scores", text, tables=[_final_scores_table(results.groups, results.shows_medians)])


def _final_scores_table(groups: Sequence[GroupResult], shows_medians: bool) -> Table:
    header = ["Env", "Method", "Runs", "Mean score", "95% interval"]
    if shows_medians:
        header.append("Median score")
    has_atari = any(group.human_normalised is not None for group in groups)
    if has_atari:
        header.append("Human-normalised")

    rows = []
    for group in groups:
        runs = str(group.runs)
        if group.left_out:
            runs += f" ({group.left_out} left out)"
        row = [group.env, group.label, runs, *_estimate_cells(group.mean, group.low, group.high)]
        if shows_medians:
            row.append(f"{median(group.scores):,.2f}" if group.scores else "no data")
        if group.human_normalised is not None:
            row.append(f"{group.human_normalised:.1%}")
        elif has_atari:
            row.append("")
        rows.append(row)
    return Table(header, rows, number_columns=range(2, len(header)))


def _notes_section(notes: Sequence[Note]) -> Section:
    return Section("Missing or left out", tables=[Table(["What", "Why"], notes)])


def _across_envs_section(aggregate: Aggregate, styles: Styles) -> Section:
    means = Table(
        header=["Method", "Interquartile mean", "95% interval"],
        rows=[[label, *_estimate_cells(*mean)] for label, mean in aggregate.interquartile_means.items()],
    )
    improvements = Table(
        header=["Method", "Against", "Probability of improvement", "95% interval"],
        rows=[[pair.method, pair.other_method, *_estimate_cells(*pair.probability)] for pair in aggregate.improvements],
    )
    scales = Table(
        header=["Env", "Score 0", "Score 1", "Normalised by"],
        rows=[
            [env, f"{scale.zero:,.2f}", f"{scale.one:,.2f}", scale.source] for env, scale in aggregate.scales.items()
        ],
    )
    return Section(
        title="Across envs",
        text=(
            "Each env weighs the same."
            " Intervals come from a stratified bootstrap, and are too narrow for under five runs."
        ),
        charts=aggregate_charts(aggregate, styles),
        picture_name="across_envs.png",
        tables=[table for table in (means, improvements, scales) if table.rows],
    )


def _estimate_cells(value: float | None, low: float | None, high: float | None) -> tuple[str, str]:
    """A table's cell for the value, and one for its interval."""
    if value is None:
        return "no data", ""
    if low is None:
        return f"{value:,.2f}", "needs two runs"
    return f"{value:,.2f}", f"{low:,.2f} to {high:,.2f}"


def _curves_file_name(number: int, env: str) -> str:
    """A name that is safe on any file system. The number keeps apart envs whose ids come out the same."""
    safe_env = re.sub(r"[^A-Za-z0-9-]+", "-", env)[:_MAX_ENV_NAME_LENGTH]
    return f"curves_{number}_{safe_env}.png"


def _settings_tables(groups: Sequence[Group]) -> list[Table]:
    """For each algorithm with several groups on one env, a table of the settings in which they differ."""
    tables = []
    for algo in dict.fromkeys(group.algo for group in groups):
        variants = [group for group in groups if group.algo == algo]
        settings = [flattened(group.settings) for group in variants]
        rows = [[key, *(_setting_cell(each.get(key)) for each in settings)] for key in differing_keys(settings)]
        if rows:
            labels = [group.label for group in variants]
            tables.append(Table(["Setting", *labels], rows))
    return tables


def _setting_cell(value: object) -> str:
    return "" if value is None else str(value)
