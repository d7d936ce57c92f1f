"""The table of runs, and the page of one run."""

from collections.abc import Sequence
from pathlib import Path

from rl_zoo.config.export import flattened, without_unset
from rl_zoo.errors import describe
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.listing import Summary, summarise
from rl_zoo.runs.message_log import last_lines
from rl_zoo.runs.reading import read_run
from rl_zoo.runs.run_data import RunData
from rl_zoo.runs.scores import Scores, format_metric
from rl_zoo.workflows.dashboard.site import Site
from rl_zoo.workflows.managing import details
from rl_zoo.workflows.managing.columns import COLUMNS, sorted_by
from rl_zoo.workflows.reporting.charts import X_LABELS, Chart, Line, styles_for, training_label
from rl_zoo.workflows.reporting.curves import logged_scalars, training_curve
from rl_zoo.workflows.reporting.page import Cell, Link, Listing, Page, Section, Table

_COLUMNS = ("run", "status", "steps", "done", "speed", "reward", "score", "best", "seed", "started", "left", "size")
_COLUMNS_IF_ANY = ("name", "tags", "note")
_KNOWN_STATES = ("running", "finished", "interrupted", "failed", "died", "complete", "pruned", "fail")
_LOG_LINES = 500
_EVALUATIONS_SHOWN = 200


def runs_page(site: Site) -> Page:
    runs = site.runs()
    if runs:
        section = Section("", tables=[runs_table(site, runs, can_select=True)])
    else:
        section = Section("", "There are no runs yet. One will appear here as soon as it starts.")
    return Page("Runs", [section], subtitle=str(site.root.resolve()), selection_url="compare")


def runs_table(site: Site, runs: Sequence[RunFolder], can_select: bool = False) -> Table:
    """The newest run comes first."""
    summaries = sorted_by([summarise(run) for run in runs], "started")
    extra_keys = [key for key in _COLUMNS_IF_ANY if any(map(COLUMNS[key].value_of, summaries))]
    keys = [*_COLUMNS, *extra_keys]
    return Table(
        header=[COLUMNS[key].title for key in keys],
        rows=[[_cell(site, key, summary) for key in keys] for summary in summaries],
        number_columns={index for index, key in enumerate(keys) if COLUMNS[key].is_number},
        is_sortable=True,
        row_values=[site.key_of(Path(summary["path"])) for summary in summaries] if can_select else None,
    )


def status_cell(status: str) -> Cell:
    return Cell(status, style=f"status {status}" if status in _KNOWN_STATES else "status")


def _cell(site: Site, key: str, summary: Summary) -> Cell:
    column = COLUMNS[key]
    if key == "run":
        path = Path(summary["path"])
        return Cell(site.name_of(path), site.url("run", run=path))
    if key == "status":
        return status_cell(column.text_of(summary))
    if column.is_number:
        return Cell(column.text_of(summary), sort_value=column.value_of(summary))
    return Cell(column.text_of(summary), style="clipped")


def run_page(site: Site, folder: RunFolder) -> Page:
    """A damaged file costs the page only the section that is made from it."""
    title = site.name_of(folder.path)
    try:
        run = read_run(folder)
    except Exception as error:
        return Page(title, [Section("This run cannot be read", describe(error)), _log(site, folder)])

    makers = {
        "Overview": _overview,
        "Curves": _curves,
        "Evaluations": _evaluations,
        "Videos": _videos,
        "Commands": _commands,
        "Settings": _settings,
    }
    sections = []
    for heading, make_section in makers.items():
        try:
            sections.append(make_section(heading, site, run))
        except Exception as error:
            sections.append(Section(heading, f"This cannot be read: {describe(error)}"))
    return Page(title, [*sections, _log(site, folder)], subtitle=f"{run.algo} on {run.env}")


def _overview(heading: str, site: Site, run: RunData) -> Section:
    facts = details.overview(run)
    facts.pop("Versions", None)  # They are with the settings.
    rows = [[title, status_cell(text) if title == "Status" else text] for title, text in facts.items()]
    return Section(heading, tables=[Table([], rows)])


def _curves(heading: str, site: Site, run: RunData) -> Section:
    curves = {training_label("reward"): training_curve(run, "steps", "reward")}
    # Scores come first, then losses, and speed last.
    order = {"eval": 0, "rollout": 1, "time": 3}
    scalars = logged_scalars(run)
    for name in sorted(scalars, key=lambda name: (order.get(name.partition("/")[0], 2), "reward" not in name, name)):
        curves[name] = scalars[name]
    style = styles_for([""])[""]
    charts = [
        Chart(name, X_LABELS["steps"], [Line("", style, curve.x, curve.y)])
        for name, curve in curves.items()
        if not curve.is_empty and name not in ("time/iterations", "time/time_elapsed")
    ]
    return Section(heading, charts=charts) if charts else Section(heading, "Nothing has been logged yet.")


def _evaluations(heading: str, site: Site, run: RunData) -> Section:
    latest = list(run.evaluations.items())[::-1][:_EVALUATIONS_SHOWN]
    if not latest:
        return Section(heading, "The run has not been evaluated.")
    rows = [{"Step": f"{step:,}"} | _figures_of(scores) for step, scores in latest]
    header = list({title: None for row in rows for title in row})
    cells = [[row.get(title, "-") for title in header] for row in rows]
    text = f"The latest {len(latest)} of {len(run.evaluations):,}." if len(latest) < len(run.evaluations) else ""
    return Section(heading, text, tables=[Table(header, cells, number_columns=range(len(header)))])


def _figures_of(scores: Scores) -> dict[str, str]:
    means = scores.as_logged()
    figures = {
        "Mean reward": f"{scores.mean_reward:,.2f}",
        "Std": f"{scores.std_reward:,.2f}",
        "Episodes": f"{scores.episodes:,}",
        "Mean length": f"{means['eval/mean_ep_length']:,.0f}",
    }
    if scores.successes:
        figures["Success rate"] = f"{means['eval/success_rate']:.0%}"
    return figures | {f"Mean {key}": format_metric(scores.mean_metric(key)) for key in scores.metrics}


def _videos(heading: str, site: Site, run: RunData) -> Section:
    videos = [_file_link(site, run.folder, path) for path in site.files_of(run.folder) if path.suffix == ".mp4"]
    return Section(heading, "" if videos else "There are none yet. The command to film it is below.", videos=videos)


def _commands(heading: str, site: Site, run: RunData) -> Section:
    commands = details.commands_for(run)
    if run.folder.command.is_file():
        commands["Original"] = run.folder.command.read_text(encoding="utf-8", errors="replace").strip()
    listings = [Listing(purpose, command, "command") for purpose, command in commands.items()]
    return Section(heading, "For the folder in which the dashboard was started.", listings=listings)


def _settings(heading: str, site: Site, run: RunData) -> Section:
    hyperparams = flattened(without_unset(run.hyperparams))
    options = {key: value for key, value in details.all_settings(run).items() if key not in hyperparams}
    parts = (hyperparams, options, without_unset(details.versions_of(run)))
    tables = [Table([], [[key, str(value)] for key, value in part.items()]) for part in parts if part]
    return Section(heading, "The hyperparameters, the options, and the versions.", tables=tables)


def _log(site: Site, folder: RunFolder) -> Section:
    lines = last_lines(folder.log, _LOG_LINES)
    files = [_file_link(site, folder, path) for path in site.files_of(folder) if path.suffix != ".mp4"]
    if not lines:
        return Section("Log", "This run has no log.txt.", links=files)
    return Section("Log", listings=[Listing("", "\n".join(lines), "log")], links=files)


def _file_link(site: Site, folder: RunFolder, path: Path) -> Link:
    return Link(path.name, site.url("file", run=folder.path, name=path))
