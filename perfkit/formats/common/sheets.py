"""A sheet is one table of a file: a DataFrame of its cells, the lines above it, and the lines that were left out."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from perfkit.formats.common.cells import Columns, mapped
from perfkit.formats.common.quantities import BLANKS, is_figure, readings, split_quantity
from perfkit.formats.common.text import Refused
from perfkit.records import Notice
from perfkit.units import count

SPREADSHEET_ERROR = re.compile(r"#(DIV/0|VALUE|REF|NUM|NULL|NAME)[!?]|Err:\d{3}")
_NUMBER_LIKE = re.compile(r"\W{0,3}\d|\w+ \d+[.,]\d+$")  # 2O.5, about 2.5
_PLAIN = r"[+-]?[0-9]{1,30}(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,2})?"
# A number that can only have the point for its decimal mark.
_WITH_POINT = r"[+-]?(\d+\.(\d\d?|\d{4,})|(0|\d{4,}|\d+(,\d{3})+)\.\d+|\d+(,\d{3})(,\d{3})+)([^\d.,].*)?"
_WITH_COMMA = r"[+-]?(\d+,(\d\d?|\d{4,})|(0|\d{4,}|\d+(\.\d{3})+),\d+|\d+(\.\d{3})(\.\d{3})+)([^\d.,].*)?"
_NO_NUMBERS = re.compile(
    r".*(version|torch|python|cuda|date|name|model|commit|run|tag|variant|notes?|shape|dims|sizes)"
)


class SheetLine(NamedTuple):
    number: int  # 0 or less in a page, whose lines have lost their numbering
    cells: list[str]

    def quote(self) -> str:
        text = " | ".join(self.cells)
        if len(text) > 90:
            text = text[:90] + "…"
        return f"line {self.number} “{text}”" if self.number > 0 else f"“{text}”"

    def figures(self) -> int:
        return sum(map(is_figure, self.cells))


def lines_of(cells: pd.DataFrame, widths: pd.Series) -> list[SheetLine]:
    rows = zip(cells.index, cells.to_numpy(object).tolist(), widths.loc[cells.index], strict=True)
    return [SheetLine(number, list(map(str, row[:width]))) for number, row, width in rows]


def heading_of(title: str) -> str:
    return "_".join(normalize("NFKC", title).strip("#* ").lower().split())


@dataclass(eq=False)
class Sheet:
    titles: list[str]  # the headings as they were written
    cells: pd.DataFrame  # by line number; text, but for the numbers of a source that has types
    widths: pd.Series  # how many cells each line had
    before: list[SheetLine] = field(default_factory=list)
    caption: str = ""
    in_page: bool = False
    delimiter: str = ""
    unread: list[SheetLine] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rename()

    def rename(self, headings: list[str] | None = None) -> None:
        """By default, the headings are made from the titles."""
        self.headings = headings or [heading_of(title) or f"unnamed:_{n}" for n, title in enumerate(self.titles)]
        self.cells = self.cells.set_axis(self.headings, axis="columns")

    def prose(self) -> list[str]:
        return [" ".join(filter(None, line.cells))[:2000] for line in self.before]

    def set_aside(self, is_unread: pd.Series) -> None:
        if is_unread.any():
            self.unread += lines_of(self.cells[is_unread], self.widths)
            self.cells, self.widths = self.cells[~is_unread], self.widths[~is_unread]

    def line_with(self, heading: str, cell: str) -> SheetLine:
        return lines_of(self.cells[self.text(heading) == cell][:1], self.widths)[0]

    def refusal(self, heading: str, cell: str, cause: str) -> Refused:
        return Refused(f"in {self.line_with(heading, cell).quote()}, {cause}")

    def text(self, heading: str, where: pd.Series | None = None) -> pd.Series:
        """A column as text, or the part of it `where` says. One that the sheet lacks is empty."""
        cells = self.cells[heading] if heading in self.headings else pd.Series("", self.cells.index, str)
        cells = cells if where is None else cells[where]
        return cells.astype(str).where(cells.notna(), "") if cells.dtype.kind in "iuf" else cells

    def quantities(self, heading: str) -> tuple[pd.Series, pd.Series]:
        """A column's numbers, with NaN for a blank or a word; and the units of those cells that have one."""
        cells = self.cells[heading] if heading in self.headings else self.text(heading)
        if cells.dtype.kind in "iuf":
            return cells.astype(float).replace([np.inf, -np.inf], np.nan), pd.Series([], dtype=str)
        is_plain = cells.str.fullmatch(_PLAIN if self.decimal_mark == "." else "[0-9]{1,30}")
        if is_plain.all():
            return cells.astype(float), cells[:0]
        others = mapped(lambda cell: self._quantity(heading, cell), cells[~is_plain])
        return cells.where(is_plain).astype(float).fillna(others["value"]), others["unit"][others["unit"] != ""]

    def numbers(self, heading: str) -> pd.Series:
        """For a column whose unit its format fixes."""
        values, units = self.quantities(heading)
        for cell in self.text(heading).loc[units.index[~units.isin(["x", "×"])][:1]] if len(units) else ():
            raise self.refusal(heading, cell, f"{cell!r} is not a number. Write it plainly, as in 12.5.")
        return values

    def batch_sizes(self, heading: str) -> pd.Series:
        """`32`, `32.0` and `32,0` are one size; 0 is none. A list stays as it is."""

        def size(cell: str) -> str:
            if not readings(cell):
                return "" if cell.lower() in (*BLANKS, "nan") else cell
            number = self._quantity(heading, cell)["value"]
            return f"{number:.15g}" if number else ""

        cells = self.text(heading)
        return cells.map({cell: size(cell) for cell in cells.unique()}).astype(str)

    @cached_property
    def decimal_mark(self) -> str:
        """Empty if the cells do not settle it."""
        columns = [cells for name, cells in self.cells.items() if cells.dtype.kind == "O"]
        columns = [cells for cells in columns if not _NO_NUMBERS.fullmatch(cells.name)]
        if self.delimiter != ";" and not any(cells.str.contains(r"\d,\d").any() for cells in columns):
            return "."
        forms = {".": _WITH_POINT, ",": _WITH_COMMA}
        marks = [mark for mark, form in forms.items() if any(cells.str.fullmatch(form).any() for cells in columns)]
        return marks[0] if len(marks) == 1 else ""

    def _quantity(self, heading: str, cell: str) -> Columns:
        """What lies between a number and a word is refused, not guessed."""
        number, unit = split_quantity(cell)
        by_mark = readings(number)
        if SPREADSHEET_ERROR.fullmatch(cell):
            self.unread += lines_of(self.cells[self.text(heading) == cell], self.widths)
        elif not by_mark and _NUMBER_LIKE.match(cell):
            raise self.refusal(heading, cell, f"{cell!r} is not a number. Write it plainly, as in 12.5.")
        if len(set(by_mark.values())) < 2:
            return {"value": next(filter(np.isfinite, by_mark.values()), np.nan), "unit": unit}
        if not self.decimal_mark and ("," in number or self.delimiter == ";"):
            cause = f"{number} could be {by_mark['.']:g} or {by_mark[',']:g}."
            raise self.refusal(heading, cell, f"{cause} Save the file with decimal points and no thousands separators.")
        return {"value": by_mark[self.decimal_mark or "."], "unit": unit}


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
