"""A table to be shown, in HTML, Markdown or plain text. Whatever its cells hold stays text."""

from __future__ import annotations

import copy
import html
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from perfkit.units import MISSING

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_OWN_COMMAND = re.compile(r"\\?`(perfkit [a-z]+(?: --[a-z]+)?)\\?`")  # the only markup in perfkit's sentences
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def to_html(text: str) -> str:
    return _OWN_COMMAND.sub(r"<code>\1</code>", html.escape(printable(text)))


def unlinked(text: str) -> str:
    """HTML that GitHub will not turn into a mention or a link to an issue: a word joiner follows `@` and `#`."""
    return re.sub(r"(@|(?<!&)#)(?=\w)", r"\1&#8288;", html.escape(one_line(text), quote=False))


def to_markdown(text: str) -> str:
    return _OWN_COMMAND.sub(r"`\1`", _SPECIAL.sub(r"\\\g<0>", unlinked(text)))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


class Cell(NamedTuple):
    text: str
    detail: str = ""  # a second, quieter line
    tone: str = ""  # bad, good or unsure; the text says the same in words or signs
    link: str = ""  # in HTML only


class Table:
    """Columns whose cells are all empty are left out. A heading that starts with `>` is aligned to the right."""

    def __init__(self, headings: Sequence[str], rows: Iterable[Sequence[str | Cell]]) -> None:
        cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        kept = [at for at in range(len(headings)) if any(row[at].text not in ("", MISSING) for row in cells)]
        self.numeric = [headings[at].startswith(">") for at in kept]
        self.headings = [headings[at].removeprefix(">") for at in kept]
        self.rows = [[row[at] for at in kept] for row in cells]

    def __bool__(self) -> bool:
        return bool(self.rows and self.headings)

    def first(self, size: int) -> Table:
        """A copy with only the first rows, and all the columns."""
        short = copy.copy(self)
        short.rows = self.rows[:size]
        return short

    def html(self) -> str:
        """End tags that HTML lets go are left out: a table can have tens of thousands of rows."""
        written: dict[tuple[Cell, bool], str] = {}  # most cells of a long table repeat

        def line(cells: Iterable[Cell]) -> str:
            keys = zip(cells, self.numeric, strict=True)
            return "<tr>" + "".join([written.get(key) or written.setdefault(key, _cell(*key)) for key in keys])

        body = "\n".join(map(line, self.rows))
        head = line(map(Cell, self.headings)).replace("<td", "<th")
        return f'<div class="scroll"><table><thead>{head}</thead><tbody>\n{body}\n</tbody></table></div>'

    def _flat(self) -> list[list[str]]:
        return [
            [one_line(f"{cell.text} ({cell.detail})" if cell.detail else cell.text) for cell in row]
            for row in self.rows
        ]

    def markdown_lines(self) -> list[str]:
        """Two lines of heading, then one for each row."""
        lines = [list(map(to_markdown, row)) for row in [self.headings, *self._flat()]]
        lines.insert(1, ["--:" if numeric else "---" for numeric in self.numeric])
        return [f"| {' | '.join(cells)} |" for cells in lines]

    def text(self) -> str:
        lines = [list(map(one_line, self.headings)), *self._flat()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * min(width, 60) for width in widths])
        layout = list(zip(widths, self.numeric, strict=True))
        pad = [
            [c.rjust(w) if right else c.ljust(w) for c, (w, right) in zip(line, layout, strict=True)] for line in lines
        ]
        return "\n".join("  ".join(cells).rstrip() for cells in pad)


def _cell(cell: Cell, numeric: bool) -> str:
    classes = " ".join(filter(None, ["n" if numeric else "", cell.tone]))
    text = to_html(cell.text)
    if len(cell.text) > 24 and not numeric:
        text = text.replace("_", "_<wbr>")
    if cell.link:
        text = f'<a href="{html.escape(cell.link)}">{text}</a>'
    detail = f"<small>{to_html(cell.detail)}</small>" if cell.detail else ""
    attribute = f" class={classes!r}" if " " in classes else f" class={classes}" if classes else ""
    return f"<td{attribute}>{text}{detail}"
