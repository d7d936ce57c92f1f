"""Writes tables as CSV, Markdown and plain text. A user's text is escaped, so that it is never taken for markup."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence

from rich.cells import cell_len

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")
_MARKDOWN_SYNTAX = re.compile(
    r"""
      [\\`*\[\]|~$]
    | (?<![^\W_]) _   # An underscore is markup only if it has no letter or digit before it,
    | _ (?![^\W_])    # or none after it. So `n_steps` needs no escape.
    """,
    re.VERBOSE,
)


def aligned_table(rows: Sequence[Sequence[str]], number_columns: Collection[int] = (), indent: int = 0) -> str:
    """Lay out `rows` in columns for a terminal, with text to the left and numbers to the right."""
    rows = [[printable(" ".join(cell.splitlines())) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]  # A Chinese character takes two.
    lines = []
    for row in rows:
        cells = []
        for index, cell in enumerate(row):
            padding = " " * (widths[index] - cell_len(cell))
            cells.append(padding + cell if index in number_columns else cell + padding)
        lines.append((" " * indent + "  ".join(cells)).rstrip())
    return "\n".join(lines)


def printable(text: str) -> str:
    """Write out the control characters of `text`, which a terminal would obey."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Write `rows` as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow([_escape_formula(cell) for cell in row])
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Write a Markdown table, with every cell formatted and escaped by `markdown_text`."""
    lines = [_markdown_row(header), _markdown_row(["---"] * len(header))]
    lines += [_markdown_row(row) for row in rows]
    return "".join(lines)


def _markdown_row(cells: Sequence[object]) -> str:
    return "| " + " | ".join(markdown_text(cell) for cell in cells) + " |\n"


def markdown_text(value: object) -> str:
    """Write `value` as one line of Markdown that shows as it is. A float gets two decimals, and None is empty."""
    if value is None:
        return ""
    text = f"{value:,.2f}" if isinstance(value, float) else str(value)
    one_line = " ".join(text.split())
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line)
    return escaped.replace("&", "&amp;").replace("<", "&lt;")


def code_block(text: str, language: str) -> str:
    """Put `text` in a fenced code block. The fence is longer than any run of backticks in the text."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
