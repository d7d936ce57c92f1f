"""Defines what a page can hold, and renders it: as Markdown, as an HTML file, or as a page of the dashboard."""

import base64
import hashlib
import json
import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib import resources
from typing import NamedTuple

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from rl_zoo.text_tables import markdown_table, markdown_text
from rl_zoo.workflows.reporting.charts import Chart

# Plotly sets styles inline, and makes the image for its download button from a blob.
_POLICY = "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data: blob:; base-uri 'none'"
SERVED_POLICY = (
    f"{_POLICY}; script-src 'self'; connect-src 'self'; media-src 'self'; form-action 'self'; frame-ancestors 'none'"
)


class Link(NamedTuple):
    text: str
    url: str
    is_current: bool = False


class Cell(NamedTuple):
    """A cell that is more than its text. `style` is a class in `page.css`."""

    text: str
    url: str | None = None
    sort_value: float | None = None
    style: str | None = None


class Table(NamedTuple):
    """Without a `header`, the first cell of each row is its heading. With `row_values`, rows can be selected."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    number_columns: Collection[int] = ()
    is_sortable: bool = False
    row_values: Sequence[str] | None = None

    def as_markdown(self) -> str:
        return markdown_table(self.header, [[_as_cell(cell).text for cell in row] for row in self.rows])


class Listing(NamedTuple):
    """Text to show as it is. A `command` gets a button that copies it, and a `log` is scrolled to its end."""

    caption: str
    text: str
    kind: str = "code"


@dataclass
class Section:
    """A heading and what follows it, in the order of the fields."""

    title: str
    text: str = ""
    choices: list[Link] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    picture_name: str | None = None  # The file that has the charts for Markdown.
    tables: list[Table] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)
    videos: list[Link] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)


@dataclass
class Page:
    title: str
    sections: Sequence[Section]
    subtitle: str = ""
    tabs: Sequence[Link] = ()  # The other pages of the dashboard.
    selection_url: str | None = None  # Where the selected rows of its table are sent, each as `run`.


def render_markdown(sections: Sequence[Section]) -> str:
    blocks = ["# Report\n"]
    for section in sections:
        blocks.append(f"## {markdown_text(section.title)}\n")
        if section.text:
            blocks.append(f"{section.text}\n")
        if section.picture_name:
            blocks.append(f"![]({section.picture_name})\n")
        blocks += [table.as_markdown() for table in section.tables]
        if section.links:
            blocks.append("".join(f"- [{markdown_text(link.text)}]({link.url})\n" for link in section.links))
    return "\n".join(blocks)


def render_file(page: Page) -> str:
    """The result needs no other file, except for the videos that it links to. No script can run in it but its own."""
    scripts = [asset("plotly.js"), asset("page.js")]
    digests = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    policy = f"{_POLICY}; script-src " + " ".join(f"'sha256-{digest}'" for digest in digests)
    inline = {"policy": policy, "style": Markup(asset("page.css")), "scripts": map(Markup, scripts)}
    return _template().render(page=page, inline=inline)


def render_served(page: Page, assets_url: str) -> str:
    """The page fetches each `asset` from under `assets_url`, and keeps itself current."""
    return _template().render(page=page, assets_url=assets_url)


@cache
def asset(name: str) -> str:
    """The text of `page.html`, `page.css`, `page.js`, or of `plotly.js`, which comes with Plotly's Python package."""
    if name == "plotly.js":
        return str(get_plotlyjs())
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"chart_json": _chart_json, "as_cell": _as_cell}
    return environment.from_string(asset("page.html"))


def _as_cell(cell: str | Cell) -> Cell:
    return cell if isinstance(cell, Cell) else Cell(cell)


def _chart_json(chart: Chart) -> str:
    data = asdict(chart)
    for line in data["lines"]:
        line["style"] = line["style"]._asdict()
        for key in ("x", "y", "low", "high", "counts"):
            if line[key] is not None:
                line[key] = [_rounded(number, digits=10 if key == "x" else 6) for number in line[key]]
    return json.dumps(data, separators=(",", ":"))


def _rounded(number: float, digits: int) -> float | None:
    return float(f"{number:.{digits}g}") if math.isfinite(number) else None
