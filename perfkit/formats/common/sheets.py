"""Tables as people save them: find the delimiter, the header and the way that numbers are written."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple
from unicodedata import normalize

from perfkit.formats.common.quantities import split_quantity
from perfkit.formats.common.text import Refused
from perfkit.records import Notice
from perfkit.units import count

DELIMITERS = ",;\t|"
HEADER_WITHIN = 200  # lines
MAX_COLUMNS = 2000
BLANKS = ("", "n/a", "na", "#n/a", "none", "null", "-", "–", "—")

_GROUPING = re.compile(r"(?<=\d)[ '\u2019\u202f\u2009](?=\d{3}\b)")
_POINT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_COMMA = re.compile(r"[+-]?(\d+,?\d*|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_PLAIN = re.compile(r"\d{1,30}(?:\.(?:\d\d?|\d{4,30}))?", re.ASCII)  # the same under either decimal mark
_NUMBER_LIKE = re.compile(r"\W{0,3}\d|#[A-Z/0]+[!?]|\w+ \d+[.,]\d+$")  # 2O.5, #DIV/0!, about 2.5
_SUMS = ("total", "sum", "average", "mean", "geomean")
_SUMMARY = re.compile(
    r"\W*((grand|sub) ?)?(totals?|sum|average|avg|(geo\w*[ -]?)?mean|median|overall)(?![\w-])", re.IGNORECASE
)
_RUN_TOGETHER = re.compile(r"\S+ +\d+\.\d[\d. ]*$|.*\S[,;\t|][+-]?\d")  # a row that lacks the table's delimiter
_TEXT_COLUMN = re.compile(r".*(version|torch|python|cuda|date|name|model|commit|run|tag|variant|notes?)")
_LONGEST_NUMBER = 64


class SheetLine(NamedTuple):
    number: int  # 0 where the text was converted and has lost its numbering
    cells: list[str]
    is_heading: bool = False  # Markdown marks it as one

    @property
    def header(self) -> list[str]:
        return [column_name(cell) for cell in self.cells]

    @property
    def has_repeats(self) -> bool:
        return len(set(filter(None, self.cells))) < len(list(filter(None, self.cells)))

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""

    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not any(map(is_number, self.cells[1:]))

    def quote(self) -> str:
        text = " | ".join(self.cells)
        if len(text) > 90:
            text = text[:90] + "…"
        return f"line {self.number} “{text}”" if self.number else f"“{text}”"

    def count_numbers(self) -> int:
        return sum(is_number(split_quantity(cell)[0]) for cell in self.cells)

    def looks_like_data(self) -> bool:
        return len(re.findall(r"(?<![\w.])\d+[.,]\d+(?![\w.])", " ".join(self.cells)[:4000])) >= 2


@dataclass
class Sheet:
    """A header, the lines under it, and the text that led up to it."""

    heading: SheetLine
    lines: list[SheetLine] = field(default_factory=list)
    before: list[SheetLine] = field(default_factory=list)
    delimiter: str = ","
    in_prose: bool = False  # it stands in a page of text
    unread: list[SheetLine] = field(default_factory=list)  # its reader adds the lines that it does not understand

    @cached_property
    def header(self) -> list[str]:
        return self.heading.header

    def join_upper_heading(self) -> None:
        """Headings that repeat may stand under a row of groups, such as `before` and `after`."""
        upper = self.before[-1] if self.before else SheetLine(0, [])
        if self.heading.has_repeats and len(upper.cells) > 1:
            groups = filled([upper.cell(place) for place in range(len(self.header))])
            pairs = zip(groups, self.header, strict=True)
            self.header = [column_name(f"{up} {name}") if self.header.count(name) > 1 else name for up, name in pairs]

    def records(self) -> Iterator[tuple[SheetLine, dict[str, str]]]:
        """Each whole line by column name."""
        return ((line, dict(zip(self.header, line.cells, strict=False))) for line in self.whole_lines())

    def whole_lines(self) -> Iterator[SheetLine]:
        """One that is wider than the header has slipped; it and a total are set aside."""
        named = [name for name in self.header if name]
        if twice := next((name for name in named if named.count(name) > 1), None):
            raise Refused(f"its header has the column {twice!r} twice. Delete or rename one.")
        for line in self.lines:
            if any(line.cells[len(self.header) :]) or self._is_total(line):
                self.unread.append(line)
            else:
                yield line

    def _is_total(self, line: SheetLine) -> bool:
        """`sum` and `mean` are operators too. As a total, it leaves empty a cell that the first line fills."""
        word = next(filter(None, line.cells)).lower()
        cells = zip_longest(self.lines[0].cells, line.cells) if word in _SUMS else ()
        return word == "total" or any(first and not own for first, own in cells)

    def may_be_result(self, line: SheetLine) -> bool:
        """Whether an unread line of the table could be a result, as against a title, a remark or a total."""
        texts = list(filter(None, line.cells))
        if line.is_comment() or any(map(_SUMMARY.match, texts[:2])):
            return False
        if line.count_numbers() or (len(texts) == 1 and _RUN_TOGETHER.match(texts[0])):
            return True
        starts_with_name = bool(re.fullmatch(r"\S*[^\s:]", line.cells[0]))
        return starts_with_name and (len(texts) > 1 or line is self.lines[-1])

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that some cell can only be using as its decimal mark."""
        numeric = [not _TEXT_COLUMN.fullmatch(name) for name in self.header]
        cells = (cell for line in self.lines for cell, counts in zip(line.cells, numeric, strict=False) if counts)
        readings = (_readings(cell) for cell in {split_quantity(one)[0] for one in cells if "," in one or "." in one})
        return {next(iter(found)) for found in readings if len(found) == 1}

    def number(self, line: SheetLine, cell: str) -> float | None:
        """The cell's number; None for a blank or a word. Something in between is refused, not guessed."""
        if _PLAIN.fullmatch(cell):
            return float(cell)
        readings = _readings(cell)
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if not readings:
            if _NUMBER_LIKE.match(cell):
                raise Refused(f"in {line.quote()}, {cell!r} is not a number. Write it plainly, as in 12.5.")
            return None
        marks = self.decimal_marks or ({"."} if "." in cell and self.delimiter != ";" else set())
        if len(marks) != 1:
            raise Refused(
                f"in {line.quote()}, {cell} could be {readings['.']:g} or {readings[',']:g}. "
                "Save the file with decimal points and no thousands separators."
            )
        return readings[next(iter(marks))]

    def batch_size(self, line: SheetLine, cell: str) -> str:
        """`32`, `32.0` and `32,0` are one size; 0 is none. A list stays as it is."""
        if cell.isascii() and cell.isdecimal() and len(cell) < 10:
            return str(int(cell) or "")
        size = self.number(line, cell) if _readings(cell) else None
        if size is None:
            return "" if cell.lower() in (*BLANKS, "nan") else cell
        return f"{size:.15g}" if size else ""


def filled(cells: list[str]) -> list[str]:
    """With each empty cell given the text of the one before it."""
    found: list[str] = []
    for cell in cells:
        found.append(cell or "".join(found[-1:]))
    return found


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def _readings(cell: str) -> dict[str, float]:
    """Decimal mark -> the cell's value under it, for each mark that fits."""
    if len(cell) > _LONGEST_NUMBER:
        return {}
    text, found = _GROUPING.sub("", normalize("NFKC", cell)), {}
    if _POINT.fullmatch(text):
        found["."] = float(text.replace(",", ""))
    if _COMMA.fullmatch(text):
        found[","] = float(text.replace(".", "").replace(",", "."))
    return found


def column_name(cell: str) -> str:
    return "_".join(normalize("NFKC", cell).strip("#* ").lower().split())


def clean(cell: str) -> str:
    """A cell without its padding, or the guards that keep a spreadsheet from running it."""
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:] if cell.startswith("'") and re.match(r"'[-=+@\d']", cell) else cell


def delimited(text: str, delimiter: str) -> Iterator[SheetLine]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        start = 1
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise Refused(f"line {start} has over {MAX_COLUMNS} columns, which is the limit.")
            if any("\n" in cell and _swallowed(cell, delimiter) for cell in cells):
                raise Refused(f"a quotation mark in line {start} is never closed. Close or remove it.")
            if any(cleaned := [sys.intern(clean(cell)) for cell in cells]):
                yield SheetLine(start, cleaned)
            start = reader.line_num + 1
    except csv.Error as error:
        raise Refused(f"line {reader.line_num} is not valid CSV ({error}). Look for a stray quotation mark.") from None


def _swallowed(cell: str, delimiter: str) -> bool:
    """A cell that ran on over whole lines of the table, as it does after a quotation mark that is never closed."""
    return (
        cell.endswith("\n")
        and cell.count(delimiter) > 1
        or bool(re.search(rf"\n.*{re.escape(delimiter)}\d[\d.]*$", cell[-200:]))
    )


# Takes a line and the one after it, which is None inside a table.
HeaderTest = Callable[[SheetLine, SheetLine | None], object]


def split(
    lines: Iterable[SheetLine], is_header: HeaderTest, delimiter: str, prose: bool
) -> tuple[list[Sheet], list[SheetLine]]:
    """The sheets among `lines`, and the text after the last. In `prose`, a line of one cell ends a table."""
    sheets: list[Sheet] = []
    loose: list[SheetLine] = []
    inside = False
    for line, following in pairwise(chain(lines, [SheetLine(0, [""])])):
        above = sheets[-1].lines if inside else []
        is_repeat = inside and line.cells == sheets[-1].heading.cells
        if len(line.cells) > 1 and (is_repeat or is_header(line, None if inside else following)):
            if inside and not above and line.has_repeats:  # the row above was only its upper half
                upper = sheets.pop()
                loose = [*upper.before, upper.heading]
            while above and len(list(filter(None, above[-1].cells))) == 1 and above[-1].cells[0]:  # a caption
                loose.insert(0, SheetLine(0, above.pop().cells[:1]))
            sheets.append(Sheet(line, before=loose, delimiter=delimiter, in_prose=prose))
            loose, inside = [], True
        elif inside and not (prose and len(line.cells) == 1):
            above.append(line)
        else:
            loose.append(line)
            inside = False
            if not (prose or sheets) and len(loose) > HEADER_WITHIN:
                break
    return sheets, loose


def unread_notices(results: list[SheetLine], others: list[SheetLine], source: str) -> tuple[Notice, ...]:
    """For lines that were left out: those that may hold `results`, which block the answer, and the `others`."""
    notices = []
    if results:
        text = f"{source}: {count(len(results), 'line')} cut short or not understood, and left out: {_quoted(results)}."
        notices.append(Notice("unread_results", f"{text} Mend or delete each, or write the file again."))
    if others:
        text = f"{source}: {count(len(others), 'line')} left out, as no result: {_quoted(others)}"
        notices.append(Notice("unread_lines", text))
    return tuple(notices)


def _quoted(lines: list[SheetLine]) -> str:
    shown = "; ".join(line.quote() for line in lines[:5])
    return f"{shown}; …" if len(lines) > 5 else shown
