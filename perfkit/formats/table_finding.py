"""Find the tables in a text or a grid: where each header is, what stands above it, and which lines belong to it."""

from __future__ import annotations

import itertools
import re
from typing import Any, NamedTuple

import pandas as pd

from perfkit.formats import bladedisc, console_output, dynamo_csv, intel_report, intel_versions, perfkit_csv
from perfkit.formats import table_words as words
from perfkit.formats.common import documents, grids
from perfkit.formats.common.grids import Grid
from perfkit.formats.common.quantities import BLANKS, is_figure, is_unit, split_unit
from perfkit.formats.common.sheets import Sheet, SheetLine, heading_of, lines_of
from perfkit.formats.common.text import Refused
from perfkit.formats.table_roles import is_plain_header
from perfkit.formats.table_sides import split_side

HEADER_WITHIN = 200  # lines
# Each has `recognises(headings)` and `read(sheets, path)`.
NAMED_FORMATS: tuple[Any, ...] = (intel_versions, intel_report, bladedisc, perfkit_csv, dynamo_csv)
_IS_PAGE = re.compile(r"<table[\s>]|^[> ]*([|│┃].*[|│┃]|:?-+:? *\| *:?-|```)", re.IGNORECASE | re.MULTILINE)
_SENTENCE = re.compile(r"(?<!vs)[.!?] [A-Z]|(\S+ ){8}")
_SUMS = "(?i)#.*|total|sum|average|mean|geomean"


class Tables(NamedTuple):
    sheets: list[Sheet]
    after: list[SheetLine]  # the lines after the last


class _Start(NamedTuple):
    titles: list[str]
    top: int  # the number of the header's first line
    first: int  # and of the line after its last


def in_text(text: str) -> Tables:
    page = console_output.as_tables(text)
    if page is text and not _IS_PAGE.search(text[:1_000_000]) and (tables := in_delimited(text)).sheets:
        return tables
    for written in (page, console_output.named_times(page)):
        if (tables := in_grid(documents.grid(written, _starts_table))).sheets:
            break
    return tables


def in_delimited(text: str) -> Tables:
    """The delimiter that most lines have, among those that give a table."""
    top = re.sub(r'"[^"\n]*"|(?<=\d),(?=\d)', "", text[:100_000]).split("\n")[:HEADER_WITHIN]
    top = [line for line in top if line.strip()]
    counts = {delimiter: sum(delimiter in line for line in top) for delimiter in grids.DELIMITERS}
    for delimiter in sorted(filter(counts.get, counts), key=lambda delimiter: -counts[delimiter]):
        if (
            delimiter in "\t|"
            and counts[delimiter] < len(top) - 2
            and len(text) < 1_000_000
            and f'{delimiter}"' not in text
        ):
            break  # it is a page that was copied from a browser
        try:
            tables = in_grid(grids.delimited(text, delimiter))
        except Refused:
            if 2 * counts[delimiter] > len(top) or any(_by_words(line.split(delimiter)) for line in top):
                raise
            continue  # prose may hold any quotation marks
        if tables.sheets:
            return tables
    return Tables([], [])


def in_grid(grid: Grid) -> Tables:
    filled = grid.cells.ne("").to_numpy(bool)
    cells = grid.cells[filled.any(axis=1)]
    is_prose = pd.Series(filled[:, 0] & (filled.sum(axis=1) == 1), grid.cells.index)
    is_prose = (grid.widths == 1 if grid.in_page else is_prose).loc[cells.index]
    lines = lines_of(cells if grid.in_page else cells[:HEADER_WITHIN], grid.widths)
    by_place = grid.in_page or not _starts(lines, grid, by_place=False)
    starts = _starts(lines, grid, by_place)
    if starts and len(lines) < len(cells):  # further down, only a line that starts as a header does can be one
        rest = cells[len(lines) :]
        may_be_header = rest[0].isin([starts[0].titles[0], "dev", *words.NAMES]) & ~rest[1].str.match(r"\d")
        starts = _starts(lines + lines_of(rest[may_be_header], grid.widths), grid, by_place)
    if len(starts) > 1 and not grid.in_page:  # a file that was appended to repeats its header
        has_caption = is_prose.shift(fill_value=False)
        repeats = {
            new.top for old, new in itertools.pairwise(starts) if old.titles == new.titles and not has_caption[new.top]
        }
        cells, starts = cells.drop(list(repeats)), [start for start in starts if start.top not in repeats]
    sheets, unused = [], grid.cells.index[0]
    for start, following in itertools.zip_longest(starts, starts[1:]):
        body = cells.loc[start.first : following.top - 1 if following else None]
        if grid.in_page:
            body = body[~is_prose.loc[body.index].cummax()]
        elif following:
            body = body[~is_prose.loc[body.index][::-1].cummin()[::-1]]
        before = lines_of(cells.loc[unused : start.top - 1], grid.widths)
        sheets.append(_sheet(start.titles, body, before, grid, has_caption=grid.in_page or len(starts) > 1))
        unused = body.index[-1] + 1 if len(body) else start.first
    return Tables(sheets, lines_of(cells.loc[unused:], grid.widths) if sheets and grid.in_page else [])


def _sheet(titles: list[str], body: pd.DataFrame, before: list[SheetLine], grid: Grid, has_caption: bool) -> Sheet:
    """Without the lines that are wider than the header, the totals and the comments."""
    prose = [line.cells[0].strip("#:=-* ") for line in before if not any(line.cells[1:])]
    caption = prose[-1][:200] if prose and has_caption else ""
    lead = body[0].where(body[0] != "", body[1])
    suspects = lines_of(body[lead.str.fullmatch(_SUMS)], grid.widths)
    comments = [line.number for line in suspects if line.cells[0].startswith("#") and not line.figures()]
    unread = [line for line in suspects if _is_total(line, body.iloc[0].tolist())]
    if body.shape[1] > len(titles):
        slipped = lines_of(body[body.iloc[:, len(titles) :].ne("").any(axis="columns")], grid.widths)
        unread += [line for line in slipped if line.number not in comments]
    if left_out := comments + [line.number for line in unread]:
        body = body.drop(left_out)
    cells = body.reindex(columns=range(len(titles)), fill_value="")
    return Sheet(
        list(titles), cells, grid.widths.loc[body.index], before, caption, grid.in_page, grid.delimiter, unread
    )


def _is_total(line: SheetLine, first: list[str]) -> bool:
    """`sum` and `mean` are operators too. As a total, it leaves empty a cell that the first line fills."""
    word = next(filter(None, line.cells)).lower()
    has_gap = any(above and not own for above, own in itertools.zip_longest(first, line.cells))
    return word == "total" or (has_gap and not word.startswith("#"))


def _starts(lines: list[SheetLine], grid: Grid, by_place: bool) -> list[_Start]:
    """A header is known by its words, by the page's mark, or with `by_place` by the results under it."""
    starts: list[_Start] = []
    inside = False
    for place, (number, cells) in enumerate(lines):
        if len(cells) < 2:
            inside &= not grid.in_page
            continue
        above = lines[place - 1] if place else SheetLine(0, [])
        is_second = inside and starts[-1].first == above.number + 1
        if inside and number not in grid.headers and any(map(is_figure, cells)) and cells != starts[-1].titles:
            continue
        below = [line.cells for line in lines[place : place + HEADER_WITHIN]]
        is_header = number in grid.headers or _by_words(cells) or (starts and cells == starts[-1].titles)
        if not is_header and by_place and not inside:
            goes_on = starts and len(cells) == len(starts[-1].titles) and any(map(words.is_result, cells[1:]))
            if titles := starts[-1].titles if goes_on else _assumed_header(below):
                starts.append(_Start(titles, number, number))
                inside = True
                continue
            is_header = _by_place(below)
        is_lower = (is_second or (is_header and not inside)) and _is_lower_half(above.cells, cells)
        if is_second and (is_lower or is_header):
            starts.pop()
        if is_lower:
            starts.append(_Start(_joined(above.cells, cells), above.number, number + 1))
        elif is_header:
            starts.append(_Start(cells, number, number + 1))
        inside |= bool(is_header)
    return starts


def _by_words(cells: list[str]) -> bool:
    if any(words.is_result(cell) and not split_side(cell)[0] for cell in cells if cell.lower() != "passed"):
        return False
    headings = list(map(heading_of, cells))
    return any(named.recognises(headings) for named in NAMED_FORMATS) or is_plain_header(headings)


def _by_place(rows: list[list[str]]) -> bool:
    """Whether the first row is one of words, above a row of results that is as wide."""
    cells, below = [*rows, []][:2]
    has_results = any(words.is_result(cell) or words.FAILURE.fullmatch(cell) for cell in below[1:])
    is_words = not any(
        words.is_result(cell) for cell in cells[1:] if cell.lower() != "passed" if cells[0] or not split_side(cell)[0]
    )
    return abs(len(below) - len(cells)) <= 1 and has_results and is_words and not any(map(_SENTENCE.search, cells))


def _starts_table(rows: list[list[str]]) -> bool:
    """In prose, place alone is not enough."""
    headings = list(map(heading_of, rows[0]))
    is_header = _by_words(rows[0]) or (_by_place(rows) and is_plain_header(headings, needs_name=False))
    return bool(_assumed_header(rows) or (is_header and len(rows) > 1 and not any(map(_SENTENCE.search, rows[0]))))


def _assumed_header(rows: list[list[str]]) -> list[str] | None:
    """For the harness's oldest files, rows quoted from Intel's report, and pr_time_benchmarks' expectations."""
    if len(rows[0]) in (3, 4) and re.fullmatch(r"[\w.-]+,\w*(count|time)\w*,\d.*", ",".join(rows[0])):
        return ["name", "metric", "value", "noise_margin"]
    return dynamo_csv.assumed_header(rows) or intel_report.assumed_header(rows[0])


def _is_lower_half(upper: list[str], lower: list[str]) -> bool:
    """Whether it is a row of units, or of headings that repeat under groups such as `before` and `after`."""
    said = [cell for cell in lower if cell.lower() not in BLANKS]
    if len(upper) < 2 or not said or any(words.is_result(cell) or words.FAILURE.fullmatch(cell) for cell in said):
        return False
    has_groups = len(set(upper[1:]) - {""}) < max(len(upper), len(lower)) - 1
    return all(is_unit(cell.strip("()[]")) for cell in said) or (has_groups and len(set(said)) < len(said))


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    titles, group = [], ""
    lower = ["" if cell.lower() in BLANKS else cell for cell in lower]
    for own, cell in itertools.zip_longest(upper, lower, fillvalue=""):
        group = own or group
        if is_unit(unit := cell.strip("()[]")):
            titles.append(group if split_unit(heading_of(group))[1] == unit.lower() else f"{group} ({unit})")
        else:
            alone = own if upper.count(own) == 1 else ""
            titles.append(f"{group} {cell}" if cell and lower.count(cell) > 1 else cell or alone)
    return titles
