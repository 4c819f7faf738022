"""A page, as Markdown, as HTML or as text copied from a browser or a terminal, reduced to one grid of cells.

Bars are split here and not by a Markdown parser, which drops a row's extra cells, pads one that was cut short, and
sees no table where a copy has lost the rule under the header.
"""

from __future__ import annotations

import html
import io
import itertools
import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from perfkit.formats.common import grids
from perfkit.formats.common.quantities import is_figure
from perfkit.formats.common.sheets import lines_of
from perfkit.formats.common.text import Refused, require_fit

MAX_HTML_DEPTH = 200
MAX_ALIGNED = 1_000_000  # characters of a table whose columns are lined up with spaces
Rows = list[list[str]]

_IS_HTML = re.compile(r"<(?:table|html|li|p|br|div|ul|pre)[\s>/]", re.IGNORECASE)
_BLOCKS = ("p", "div", "br", "li", "ul", "ol", "table", "tr", "pre", "title", "summary", "h1", "h2", "h3", "h4")
_TABLE_MARK = "\ue000"  # stands in a page's text for an HTML table
_LINK = re.compile(r"\[([^\[\]]{0,200})\]\((?:https?|file):[^()\s]{0,500}\)")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_BAR = re.compile(r"(?<!\\)[|│┃]")
_RULE = re.compile(r"(?=.*[-=\u2500-\u257f])[-=+|:\s\u2500-\u257f]{3,}")


def plain(text: str, tables: list[Rows] | None = None) -> str:
    """`text` without HTML tags and entities. If `tables` is given, the page's are moved into it."""
    if not _IS_HTML.search(text):
        return html.unescape(text) if re.search(r"&(?:[lg]t|amp|#\d+);", text) else text
    from lxml import etree

    text = re.sub(r"</(body|html)>", "", text, flags=re.IGNORECASE)  # a pasted table brings its own, and more follows
    root = etree.fromstring(f"<p></p>{text}".encode(), etree.HTMLParser(encoding="utf-8", huge_tree=True))
    if root.xpath("/*" * MAX_HTML_DEPTH):
        raise Refused(f"its HTML nests deeper than the limit of {MAX_HTML_DEPTH} levels. Save the report's part alone.")
    etree.strip_elements(root, "script", "style", with_tail=False)
    for element in root.iter(*_BLOCKS):
        element.text, element.tail = f"\n{element.text or ''}", f"\n{element.tail or ''}"
    for table in root.xpath("//table[not(.//table)][.//tr[count(td|th) > 1]][normalize-space()]"):
        rows = _html_rows(table)
        table.clear(keep_tail=True)
        if tables is None:
            table.text = "\n" + "\n".join(map("\t".join, rows))
        else:
            table.text = f"\n{_TABLE_MARK}"
            tables.append(rows)
    return str(root.xpath("string()"))


def _html_rows(table: Any) -> Rows:
    from lxml import etree

    etree.strip_tags(table, "thead", "tbody", "tfoot")
    for cell in table.iter("th", "td"):
        spans = {name: cell.get(name) for name in ("colspan", "rowspan") if re.fullmatch(r"\d\d?", cell.get(name, ""))}
        cell.tag = "td"  # so that pandas takes no row for a header
        cell.attrib.clear()
        cell.attrib.update(spans)
    width = int(max(row.xpath("count(td[not(@colspan)]) + sum(td/@colspan)") for row in table.iter("tr")))
    require_fit(width * len(table))
    source = io.StringIO(etree.tostring(table, encoding=str, method="html", with_tail=False))
    as_text = dict.fromkeys(range(width), str)
    frames = pd.read_html(source, flavor="lxml", converters=as_text, keep_default_na=False, thousands=None)
    return [[unmark(str(cell)) for cell in row] for row in frames[0].fillna("").to_numpy().tolist()]


def unmark(text: str) -> str:
    """One line or cell without Markdown's links, code marks, bold and escapes."""
    text = _LINK.sub(r"\1", text).strip()
    text = re.sub(r"(?<!\\)`|(?<![\\*])\*\*(?!\*)", "", text)
    return " ".join(_ESCAPE.sub(r"\1", text).split())


def grid(text: str, starts_table: Callable[[Rows], object]) -> grids.Grid:
    """Prose is a line of one cell. `starts_table` says whether two lines with commas or spaces start a table."""
    tables: list[Rows] = []
    lines = [re.sub(r"^(> ?)+|^\s*(```|~~~)\w*\s*$", "", line) for line in plain(text, tables).split("\n")]
    rows: Rows = []
    headers = []
    for kind, block in itertools.groupby(lines, _kind):
        if kind == "html" and tables:
            headers.append(len(rows))
            rows += tables.pop(0)
        elif kind == "rule" and rows and not (len(rows) > 1 and len(rows[-2]) > 1 and any(map(is_figure, rows[-1]))):
            headers.append(len(rows) - 1)  # or else the rule is one between rows
        elif kind == "cells":
            rows += map(_cells, block)
        elif kind == "text":
            rows += _paragraph([line for line in block if not _RULE.fullmatch(line)], starts_table)
    return grids.of_rows(rows or [[""]], headers)


def _kind(line: str) -> str:
    if line.strip() in ("", _TABLE_MARK):
        return "html" if line.strip() else "blank"
    if _RULE.fullmatch(line):
        return "rule" if re.search(r"[|+\u2501-\u257f]", line) else "text"
    return "cells" if _BAR.search(line) or "\t" in line.strip() else "text"


def _cells(line: str) -> list[str]:
    if line.count("\t") > max(1, 2 * len(_BAR.findall(line))) or not _BAR.search(line):
        return list(map(unmark, line.split("\t")))
    cells = _BAR.split(line.strip())
    return list(map(unmark, cells[not cells[0] : len(cells) - (not cells[-1])]))


def _paragraph(lines: list[str], starts_table: Callable[[Rows], object]) -> Rows:
    """Prose, up to where a table starts that has commas, semicolons or spaces between its cells."""
    prose = [[unmark(line)] for line in lines]
    for place in range(len(lines)):
        for gap in (";", ",", " {2,}", " +"):
            top = [re.split(gap, line.strip()) for line in lines[place : place + 2]]
            if len(top[0]) < 2 or (gap == " +" and len(top[-1]) != len(top[0])) or not starts_table(top):
                continue
            if gap in ";,":
                table = grids.delimited("\n".join(lines[place:]), gap)
                return prose[:place] + [line.cells for line in lines_of(table.cells, table.widths)]
            return prose[:place] + _aligned(lines[place:], gap)
    return prose


def _aligned(lines: list[str], gap: str) -> Rows:
    if sum(map(len, lines)) > MAX_ALIGNED:
        raise Refused(f"its table has over {MAX_ALIGNED:,} characters, the limit for one with spaces. Save it as CSV.")
    header, *rows = (re.split(gap, line.strip()) for line in lines)
    if all(len(row) == len(header) for row in rows):
        return [header, *rows]
    frame = pd.read_fwf(io.StringIO("\n".join(lines)), header=None, dtype=str, na_filter=False, infer_nrows=len(lines))
    return list(frame.fillna("").to_numpy().tolist())
