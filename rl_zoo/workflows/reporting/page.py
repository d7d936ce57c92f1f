"""Defines the sections of a report's page, and renders them as Markdown and as HTML."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import NamedTuple

import jinja2

from rl_zoo.text_tables import markdown_table, markdown_text


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def as_markdown(self) -> str:
        return markdown_table(self.header, self.rows)


class Picture(NamedTuple):
    """A plot, which the HTML page embeds and the Markdown page links to by `file_name`."""

    file_name: str
    png: bytes


class Link(NamedTuple):
    text: str
    url: str


@dataclass
class Section:
    """A heading and what follows it, in the order of the fields."""

    title: str
    text: str = ""
    picture: Picture | None = None
    tables: list[Table] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)


def render_markdown(sections: Sequence[Section]) -> str:
    blocks = ["# Report\n"]
    for section in sections:
        blocks.append(f"## {markdown_text(section.title)}\n")
        if section.text:
            blocks.append(f"{section.text}\n")
        if section.picture:
            blocks.append(f"![]({section.picture.file_name})\n")
        blocks += [table.as_markdown() for table in section.tables]
        if section.links:
            blocks.append("".join(f"- [{markdown_text(link.text)}]({link.url})\n" for link in section.links))
    return "\n".join(blocks)


def render_html(sections: Sequence[Section]) -> str:
    """Fill in `page.html`. The result needs no other file, except for the videos that it links to."""
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.from_string(template).render(sections=sections)
