"""A report as Markdown, as HTML or as text copied from a browser, reduced to the same lines of cells."""

from __future__ import annotations

import html
import re
from collections.abc import Mapping

from perfkit.formats.common.sheets import SheetLine, is_number
from perfkit.formats.common.text import Refused

MAX_HTML_DEPTH = 200
_IS_HTML = re.compile(r"<(?:table|html|li|p|br|div|ul|pre)[\s>/]", re.IGNORECASE)
_BLOCKS = {"p", "div", "br", "li", "ul", "ol", "table", "tr", "pre", "title", "summary", "h1", "h2", "h3", "h4"}
_LINK = re.compile(r"\[([^\[\]]{0,200})\]\((?:https?|file):[^()\s]{0,500}\)")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_RULE = re.compile(r":?-+:?")
_BORDER = re.compile(r"[+|][-=+|]{4,}|[\u2500-\u257f]{4,}")
_TITLE_WORD = re.compile(
    r"(perf|regress|fail|drop|slow|result|benchmark|thread|shape|model|release|nightl|compil|quantiz)\w*|(py)?torch\S*|"
    r"in|on|of|the|with|and|for|is|has|vs|since|amp\w*|[bf][fp]\d\d|b?float\d\d|static|dynamic|default|cpp\w*|wrapper|"
    r"(single|multi)\S*|inductor|aot\w*|cpu|cuda|xpu|inference|training|accuracy|latency|before|after",
    re.IGNORECASE,
)
_RATIO = re.compile(r"Ratio +Speedup|(?:Eager|Inductor) +Ratio", re.IGNORECASE)


class _Flattener:
    """Takes lxml's parser events. A table row becomes one line, with tabs between its cells."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.open: list[str] = []
        self.too_deep = False
        self.column = 0
        self.cell: tuple[int, ...] = (
            0,
            1,
            1,
        )  # where in `parts` the open one starts, and the columns and rows it spans
        self.spanning: dict[int, list[str]] = {}  # a column -> its text in the rows to come

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.open.append(tag)
        self.too_deep |= len(self.open) > MAX_HTML_DEPTH
        self._boundary(tag)
        if tag == "table":
            self.spanning.clear()
        elif tag == "tr":
            self.column = 0
        elif tag in ("td", "th"):
            while self.spanning.get(self.column):
                self.parts.append(self.spanning[self.column].pop() + "\t")
                self.column += 1
            spans = (attributes.get(name, "") for name in ("colspan", "rowspan"))
            self.cell = len(self.parts), *(int(span) if re.fullmatch(r"[1-9]\d?", span) else 1 for span in spans)

    def end(self, tag: str) -> None:
        """A cell that spans several rows is repeated in each, and one that spans columns is followed by empty ones."""
        del self.open[-1:]
        if tag in ("td", "th"):
            start, columns, rows = self.cell
            self.spanning[self.column] = ["".join(self.parts[start : start + 50])[:500]] * (rows - 1)
            self.parts.append("\t" * columns)
            self.column += columns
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


def lines(text: str) -> list[SheetLine]:
    """Prose is a line of one cell; a row of a pipe, tab or space table has several."""
    spaced = 0  # the width of a table whose tabs were turned into spaces
    found: list[SheetLine] = []
    for raw in re.sub("[│┃]", "|", plain(text)).split("\n"):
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
        is_rule = len(cells) > 1 and any(cells) and all(_RULE.fullmatch(cell) for cell in cells if cell)
        if is_rule and found and all(len(cell) > 1 for cell in cells):
            found[-1] = found[-1]._replace(is_heading=len(found[-1].cells) > 1 and not _continues(found))
        elif any(cells) and not is_rule and not _BORDER.fullmatch(raw):
            found.append(SheetLine(0, cells))
    return found


def _continues(lines: list[SheetLine]) -> bool:
    """Whether the last line is a row of the table above it, as before a rule that closes the table."""
    return len(lines) > 1 and len(lines[-2].cells) > 1 and any(map(is_number, lines[-1].cells))


def model_in_title(title: str) -> str:
    """The word after `model`, or else the only word that can be a model's name. Empty if there is none."""
    named = re.search(r"\bmodel:?\s+([\w./+-]+)", title, re.IGNORECASE)
    if named and not _TITLE_WORD.fullmatch(named[1]):
        return named[1]
    words = re.findall(r"[A-Za-z][\w./+-]*\w", re.sub(r"\[.*?\]|\S*20\d\d[-_]\d\d\S*", " ", title))
    words = [word for word in words if not _TITLE_WORD.fullmatch(word)]
    if len(words) > 1:
        words = [word for word in words if re.search(r"[_\d]|[a-z][A-Z]", word)]
    return words[0] if len(words) == 1 else ""
