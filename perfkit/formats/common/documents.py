"""A report as Markdown, as HTML or as text copied from a browser, reduced to the same lines of cells."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from perfkit.formats.common.sheets import SheetLine
from perfkit.formats.common.text import Refused

MAX_HTML_DEPTH = 200
_IS_HTML = re.compile(r"<(?:table|html|li|p|br|div|ul|pre)[\s>/]", re.IGNORECASE)
_BLOCKS = {"p", "div", "br", "li", "ul", "ol", "table", "tr", "pre", "title", "summary", "h1", "h2", "h3", "h4"}
_LINK = re.compile(r"\[([^\[\]]{0,200})\]\((?:https?|file):[^()\s]{0,500}\)")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_RULE = re.compile(r":?-+:?")
_RATIO = re.compile(r"Ratio +Speedup|(?:Eager|Inductor) +Ratio", re.IGNORECASE)


class _Flattener:
    """Takes lxml's parser events. A table row becomes one line, with tabs between its cells."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.open: list[str] = []
        self.too_deep = False

    def start(self, tag: str, attributes: object) -> None:
        self.open.append(tag)
        self.too_deep |= len(self.open) > MAX_HTML_DEPTH
        self._boundary(tag)

    def end(self, tag: str) -> None:
        del self.open[-1:]
        if tag in ("td", "th"):
            self.parts.append("\t")
        self._boundary(tag)

    def _boundary(self, tag: str) -> None:
        if tag in _BLOCKS:
            self.parts.append(" " if self._within("td", "th") else "\n")

    def _within(self, *tags: str) -> bool:
        """Inside one of `tags`, and not in a table within it: whole pages are laid out in table cells."""
        return (
            next((tag for tag in reversed(self.open[-MAX_HTML_DEPTH:]) if tag in (*tags, "table")), "table") != "table"
        )

    def data(self, text: str) -> None:
        if not self._within("script", "style"):
            self.parts.append(re.sub(r"\s+", " ", text) if self._within("tr") else text)

    def close(self) -> str:
        return "".join(self.parts)


def plain(text: str) -> str:
    """`text` without HTML tags and entities."""
    if not _IS_HTML.search(text):
        return html.unescape(text) if re.search(r"&(?:[lg]t|amp|#\d+);", text) else text
    from lxml import etree

    flattener = _Flattener()
    flat = etree.fromstring(text.encode(), etree.HTMLParser(target=flattener, encoding="utf-8", huge_tree=True))
    if flattener.too_deep:
        raise Refused(f"its HTML nests deeper than the limit of {MAX_HTML_DEPTH} levels. Save the report's part alone.")
    return str(flat)


def unmark(text: str) -> str:
    """One line or cell without Markdown's links, code marks, bold and escapes."""
    text = _LINK.sub(r"\1", text).strip()
    text = re.sub(r"(?<!\\)`|(?<![\\*])\*\*(?!\*)", "", text)
    return " ".join(_ESCAPE.sub(r"\1", text).split())


def lines(text: str) -> Iterator[SheetLine]:
    """Prose is a line of one cell; a row of a pipe, tab or space table has several."""
    spaced = 0  # the width of a table whose tabs were turned into spaces
    for raw in plain(text).split("\n"):
        raw = raw.strip("> ")
        if re.search(r"(?<!\\)\|", raw) and (raw.count("\t") < 2 or raw.count("|") >= raw.count("\t") / 2):
            cells = re.split(r"(?<!\\)\|", raw.strip().removeprefix("|"))
        elif "\t" in raw.strip():
            cells = raw.split("\t")
        elif "speed_up_new" in raw and len(cells := _RATIO.sub(lambda m: "_".join(m[0].split()), raw).split()) > 4:
            spaced = len(cells)
        else:
            cells = raw.split() if spaced and len(raw.split()) == spaced and raw[-1:] in "*-0123456789" else [raw]
        cells = [unmark(cell) for cell in cells]
        while len(cells) > 2 and not cells[-1] or len(cells) == 2 and not cells[-1] and "\t" not in raw:
            cells.pop()
        if any(cells) and not (len(cells) > 1 and all(_RULE.fullmatch(cell) for cell in cells if cell)):
            yield SheetLine(0, cells)
