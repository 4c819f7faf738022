"""From the tables of a file to its runs: choose the reader that knows their header, and tell of what was left out."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfkit.formats import dynamo_csv, general_table, intel_report, intel_versions
from perfkit.formats.common.quantities import split_unit
from perfkit.formats.common.sheets import Sheet, SheetLine, lines_of, unread_notices
from perfkit.formats.common.text import NotResults, Refused, Unreadable
from perfkit.formats.declarations import Declarations
from perfkit.formats.table_finding import NAMED_FORMATS, Tables
from perfkit.formats.table_roles import is_plain_header
from perfkit.formats.table_sides import TableSide, in_order, paired, split_side, two_sides
from perfkit.formats.table_words import usual_name
from perfkit.metrics import METRICS, direction
from perfkit.records import Run

ALWAYS_WORKS = "A CSV with the columns name, value and unit always works."
_SUMMARY = re.compile(
    r"\W*((grand|sub) ?)?(totals?|sum|average|avg|(geo\w*[ -]?)?mean|median|overall)(?![\w-])", re.IGNORECASE
)
_RUN_TOGETHER = re.compile(r"\S+ +\d+\.\d[\d. ]*$|.*\S[,;\t|][+-]?\d")  # a row that lacks the table's delimiter


def is_intels_report(tables: Tables) -> bool:
    return any(intel_report.recognises(sheet.headings) for sheet in tables.sheets)


def read(tables: Tables, path: Path, declarations: Declarations) -> list[Run]:
    """Empty if there is no table."""
    sheets = tables.sheets
    if not sheets:
        return []
    for sheet in sheets:
        if twice := next((name for name in sheet.headings if sheet.headings.count(name) > 1), None):
            if not sheet.in_page or any(name in ("name", "model") for name in sheet.headings) or len(sheets) == 1:
                raise Refused(f"its header has the column {twice!r} twice. Delete or rename one.")
            sheet.rename([f"{name}_{place}" for place, name in enumerate(sheet.headings)])
    if is_intels_report(tables):
        results = [sheet for sheet in sheets if intel_report.recognises(sheet.headings)]
        return _reported(intel_report.read(sheets, path, tables.after), results, tables, path)
    readers = {sheet: _reader(sheet, declarations) for sheet in sheets}
    if sheets[0].in_page:  # a page may hold tables of other things beside its results
        named = [sheet for sheet in sheets if readers[sheet] not in (intel_versions, general_table)]
        general = [sheet for sheet in sheets if readers[sheet] is general_table]
        sheets = named + [sheet for sheet in general if not named or is_plain_header(sheet.headings)] or sheets
    if other := next((sheet for sheet in sheets if readers[sheet] is not readers[sheets[0]]), None):
        heading = SheetLine(0, other.titles).quote()
        raise Refused(f"a table of another kind starts at {heading}. Save each in a file of its own.")

    def runs_in(own: list[Sheet]) -> list[Run]:
        reader = readers[own[0]]
        return _general(own, path, declarations) if reader is general_table else list(reader.read(own, path))

    if by_side := _by_caption(sheets):
        runs = {
            side: runs_in(by_side[side.label][1]) for side in in_order((s for s, _ in by_side.values()), declarations)
        }
        notices = [notice for of_side in runs.values() for run in of_side for notice in run.notices]
        pairs = [replace(run, notices=(*notices, *run.notices)) for run in paired(runs, [], declarations)]
        return _reported(pairs, sheets, tables, path)
    return _reported(runs_in(sheets), sheets, tables, path)


def _reader(sheet: Sheet, declarations: Declarations) -> Any:
    reader = next((named for named in NAMED_FORMATS if named.recognises(sheet.headings)), general_table)
    is_declared = (
        any(declared.role for declared in declarations.by_name.values()) and "abs_latency" not in sheet.headings
    )
    return general_table if reader is dynamo_csv and (is_declared or dynamo_csv.has_scores(sheet)) else reader


def _by_caption(sheets: list[Sheet]) -> dict[str, tuple[TableSide, list[Sheet]]]:
    """The tables of each side, where lines such as `Before` and `After` stand above them. Else empty."""
    groups: dict[str, tuple[TableSide, list[Sheet]]] = {}
    side = None
    for sheet in sheets if len(sheets) > 1 else ():
        in_headings = {named.label for heading in sheet.headings if (named := split_side(heading)[0])}
        if len(in_headings) > 1 or re.search(r"\d ?\w* ?(->|→)", str(sheet.cells[:3].to_numpy().tolist())):
            return {}
        above = [line for line in sheet.prose()[-3:] if len(line.split()) <= 5]
        in_lines = [split_side(line)[0] for line in [*above, sheet.caption] if not two_sides(line.lower())]
        side = next(filter(None, reversed(in_lines)), side)
        if side:
            groups.setdefault(side.label, (side, []))[1].append(sheet)
        elif is_plain_header(sheet.headings):
            return {}
    if len(groups) < 2:
        return {}
    for sheet in sheets:
        if (split := split_side(sheet.caption))[0]:
            sheet.caption = " ".join(split[1].split())
    return groups


def _general(sheets: list[Sheet], path: Path, declarations: Declarations) -> list[Run]:
    headings = sheets[0].headings
    is_timed = any(usual_name(name) or re.match("value|latency|time|throughput|memory", name) for name in headings)
    if headings[:3] == ["dev", "name", "batch_size"] and not is_timed:
        raise NotResults(
            "it has no speedup or accuracy column, so it is one of the harness's side files. Name the main CSV."
        )
    try:
        runs = general_table.read(sheets, declarations)
    except NotResults as refusal:
        names_metric = any(
            direction(name, split_unit(name)[1]) or name == "value" for s in sheets for name in s.headings
        )
        if names_metric or any(sheet.cells.empty for sheet in sheets):
            raise Unreadable(
                f"{refusal} If there are no figures under its header, check the job that wrote it."
            ) from None
        raise NotResults(f"{refusal} {ALWAYS_WORKS}") from None
    except Refused as refusal:
        raise Unreadable(str(refusal)) if sheets[0].in_page else refusal from None  # a page may hold any table
    return [replace(run, details=run.details.adding(incidental=_is_incidental(run, headings, path))) for run in runs]


def _is_incidental(run: Run, headings: list[str], path: Path) -> bool:
    """Such as a table of settings, a log of the GPU's state, a profile, or a page that sums up other files."""
    is_plain = is_plain_header(headings)
    if path.suffix.lower() in (".txt", ".md", ".html", ".htm", ".xlsx"):
        is_named = any(usual_name("_".join(split_unit(name)[0])) or name == "value" for name in headings)
        return bool(run.baseline) or not (is_plain and is_named) or path.stem.lower() == "readme"
    samples = run.samples
    is_timed = samples["metric"].isin(list(METRICS)) | (samples["unit"] == "s") | (samples["better"] == "higher")
    return not (is_timed.any() or (is_plain and "value" in headings))


def _reported(runs: list[Run], sheets: list[Sheet], tables: Tables, path: Path) -> list[Run]:
    """Add a notice of every line that looks like data and was not read. Of the tables, `sheets` were."""
    passed_over = [
        line for sheet in tables.sheets if sheet not in sheets for line in lines_of(sheet.cells, sheet.widths)
    ]
    sheets = [sheet for sheet in sheets if not intel_versions.recognises(sheet.headings)]
    results: list[SheetLine] = []
    others: list[SheetLine] = []
    for line in [*(line for sheet in tables.sheets for line in sheet.before), *tables.after, *passed_over]:
        if len(re.findall(r"(?<![\w.])\d+[.,]\d+(?![\w.])", " ".join(line.cells)[:4000])) > 1:
            fits = any(len(line.cells) == len(sheet.headings) for sheet in sheets)
            (results if fits and line.figures() > 1 else others).append(line)
    for sheet in sheets:
        for line in dict(sorted((line.number, line) for line in sheet.unread)).values():
            if not re.fullmatch(r"[-:]*", "".join(line.cells)):
                (results if _may_be_result(line, sheet) else others).append(line)
    unread = results + others
    if unread and all(run.samples.empty and not run.details.source_text.versions_only for run in runs):
        raise Refused(
            f"none of its rows fits its header, such as {unread[0].quote()}. Check the delimiter and columns."
        )
    return [replace(run, notices=run.notices + unread_notices(results, others, path.name)) for run in runs]


def _may_be_result(line: SheetLine, sheet: Sheet) -> bool:
    """As against a title, a remark or a total."""
    texts = list(filter(None, line.cells))
    if any(map(_SUMMARY.match, texts[:2])):
        return False
    if line.figures() or (len(texts) == 1 and _RUN_TOGETHER.match(texts[0])):
        return True
    is_last = sheet.cells.empty or line.number > sheet.cells.index[-1]
    return line.number in sheet.cells.index or (
        bool(re.fullmatch(r"\S*[^\s:]", line.cells[0])) and (len(texts) > 1 or is_last)
    )
