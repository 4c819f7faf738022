"""The body of a GitHub issue, on which a stranger can act. It always fits."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from perfkit.case import Namer
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.reporting import pieces
from perfkit.reporting.rendering import macros, render
from perfkit.reporting.tables import MOST_ROWS, Table, first_rows, tables_of
from perfkit.reporting.text_tables import markdown_text

LIMIT = 65_536  # characters; counted here in UTF-8 bytes, which is never fewer
CODE_LINES_A_ROW = 8  # a block of code is cut this much later than a table
_BLOCK = re.compile(
    r"(?P<code>^(?P<fence>`{3,}).*\n(?:.*\n)*?(?P=fence)\n)|(?P<table>(?:^\|.*\n)+)|(?:^(?:> )?- .*\n)+", re.MULTILINE
)


class Section(NamedTuple):
    title: str  # Markdown, as is the text. Neighbours with one title share their heading.
    text: str
    folded: bool = False


def issue_text(result: Comparison | SideBySide) -> str:
    """For `--format markdown`. A report's issue.md comes from its notebook's cells instead."""
    sections = [Section("", pieces.verdict(result).markdown), Section("Builds", pieces.builds(result).markdown)]
    if isinstance(result, Comparison):
        sections.insert(1, Section("To reproduce", pieces.reproducers(result).markdown))
    sections += table_sections(tables_of(result), Namer(result.frame))
    sections.append(Section("How to reproduce", pieces.commands(result, most=1).markdown))
    software = result.software()
    if isinstance(result, Comparison):
        diffs = filter(None, (supplement.code_diff() for supplement in result.supplements))
        sections.append(Section("Generated code", pieces.diffs(diffs).markdown, folded=True))
    else:
        software = software.reset_index()
    sections += table_sections(first_rows("SW info", software, folded=True))
    return issue_of(sections)


def table_sections(tables: Iterable[Table], name: Namer | None = None) -> list[Section]:
    write = macros("pieces.md.j2").table
    return [
        Section(table.title, write(markdown_text(table.frame, name), table.frame, table.more), table.folded)
        for table in tables
    ]


def issue_of(sections: Iterable[Section], limit: int = LIMIT, level: int = 3) -> str:
    """The sections that have a text, the folded ones last. Tables, lists and code are cut until it all fits."""
    filled = [section for section in sections if section.text.strip()]
    whole = render("issue.md.j2", sections=sorted(filled, key=lambda section: section.folded), level=level).lstrip()
    for most_rows in (MOST_ROWS, 20, 10, 5, 2, 1, 0):
        text = _BLOCK.sub(lambda block, most_rows=most_rows: _shortened(block, most_rows), whole)  # type: ignore[misc]
        if len(text.encode()) <= limit:
            return text
    return text.encode()[: limit - 4].decode(errors="ignore") + "…\n"


def _shortened(block: re.Match[str], most_rows: int) -> str:
    lines = block[0].splitlines(keepends=True)
    end = [lines.pop()] if block["code"] else []
    kept = most_rows
    if block["table"]:
        kept += 2  # its heading
    if block["code"]:
        kept = 1 + CODE_LINES_A_ROW * most_rows
    if len(lines) <= kept:
        return block[0]
    return "".join([*lines[:kept], *end, "\n", macros("pieces.md.j2").left_out(len(lines) - kept)])
