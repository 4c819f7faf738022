"""Find the tables in a text, and give them to the reader that knows their header, or else to the general one."""

from __future__ import annotations

import contextlib
import io
import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from perfkit.formats import bladedisc, dynamo_csv, general_table, intel_report, intel_versions, perfkit_csv
from perfkit.formats.common import documents, sheets
from perfkit.formats.common.containers import require_fit
from perfkit.formats.common.quantities import split_unit
from perfkit.formats.common.sheets import Sheet, SheetLine
from perfkit.formats.common.text import NotResults, Refused, Unreadable
from perfkit.formats.declarations import Declarations
from perfkit.formats.table_cells import usual_name
from perfkit.formats.table_columns import holds_results, is_plain_header
from perfkit.formats.table_sides import split_side
from perfkit.metrics import METRICS, direction
from perfkit.records import Run

# Each has `recognises(header)` and `read(sheets, path)`.
_READERS: tuple[Any, ...] = (intel_versions, intel_report, bladedisc, perfkit_csv, dynamo_csv)
_IS_DOCUMENT = re.compile(r"<table[\s>]|^[> ]*[|│┃].*[|│┃]|^[> ]*:?-+:? *\| *:?-", re.IGNORECASE | re.MULTILINE)
_SENTENCE = re.compile(r"(?<!vs)[.!?] [A-Z]|(\S+ ){8}")
_EXPECTATIONS = ["name", "metric", "value", "noise_margin"]  # pr_time_benchmarks writes no header
_NO_FIGURES = "its table has a header, and no figures under it. Check the job that wrote it."
Found = tuple[list[Sheet], list[SheetLine]]  # the tables, and the lines after the last


def read_intel_report(text: str, path: Path) -> list[Run]:
    """Empty if the text holds none of its tables."""
    if not re.search(r"[|\t<]|_new +\w", text) or not re.search(r"_new\b|inductor\b|\d[\t| ]+\d", text, re.IGNORECASE):
        return []
    if not re.search(r"_new\b|\binductor\b", text, re.IGNORECASE) and len(text) > 100_000:
        return []
    lines = intel_report.with_header(documents.lines(text))
    found, after = sheets.split(lines, lambda line, _: intel_report.recognises(line.header), "|", prose=True)
    if not any(intel_report.is_results(sheet.header) for sheet in found):
        return []
    return _reported(intel_report.read(found, path, after), (found, after), path)


def read(text: str, path: Path, declarations: Declarations) -> list[Run]:
    """Empty if the text holds no table."""
    found, after = _find(text)
    if not found:
        return []
    readers = [_reader(sheet) for sheet in found]
    if found[0].in_prose and general_table in readers:  # a table of versions beside it holds no results
        found = [sheet for sheet, reader in zip(found, readers, strict=True) if reader is not intel_versions]
        readers = [reader for reader in readers if reader is not intel_versions]
    if any(declared.role for declared in declarations.by_name.values()) and readers[0] is dynamo_csv:
        readers = [general_table] if "abs_latency" not in found[0].header else readers
    if other := next((sheet for sheet, own in zip(found, readers, strict=False) if own is not readers[0]), None):
        raise Refused(f"a table of another kind starts at {other.heading.quote()}. Save each in a file of its own.")
    if readers[0] is not general_table:
        return _reported(readers[0].read(found, path), (found, after), path)
    header = found[0].header
    is_timed = any(usual_name(name) or re.match("value|latency|time|throughput|memory", name) for name in header)
    if header[:3] == ["dev", "name", "batch_size"] and not is_timed:
        raise NotResults(
            "it has no speedup or accuracy column, so it is one of the harness's side files. Name the main CSV."
        )
    try:
        runs = general_table.read(found, declarations)
    except NotResults as refusal:
        is_meant_as_results = any(not sheet.lines or _names_a_metric(sheet) for sheet in found)
        raise Unreadable(_NO_FIGURES) if is_meant_as_results else refusal from None
    except Refused as refusal:
        raise Unreadable(str(refusal)) if found[0].in_prose else refusal from None  # a page may hold any table
    runs = [replace(run, details=run.details.adding(incidental=_is_incidental(run, found[0], path))) for run in runs]
    return _reported(runs, (found, after), path)


def _names_a_metric(sheet: Sheet) -> bool:
    return any(direction(name, split_unit(name)[1]) for name in sheet.header) or {"value", "unit"} <= set(sheet.header)


def _is_incidental(run: Run, sheet: Sheet, path: Path) -> bool:
    """Such as a table of settings, a log of the GPU's state, a profile, or a page that sums up other files."""
    is_plain = is_plain_header(sheet.header)
    if path.suffix.lower() in (".txt", ".md", ".html", ".htm", ".xlsx"):
        is_named = any(usual_name("_".join(split_unit(name)[0])) or name == "value" for name in sheet.header)
        return bool(run.baseline) or not (is_plain and is_named) or path.stem.lower() == "readme"
    kinds = run.samples.drop_duplicates(["metric", "unit", "better"])
    is_timed = kinds["metric"].isin(METRICS) | (kinds["unit"] == "s") | (kinds["better"] == "higher")
    return not (is_timed.any() or (is_plain and "value" in sheet.header))


def _reader(sheet: Sheet) -> Any:
    reader = next((reader for reader in _READERS if reader.recognises(sheet.header)), general_table)
    return general_table if reader is dynamo_csv and dynamo_csv.has_scores(sheet) else reader


def _by_words(line: SheetLine, following: SheetLine | None) -> bool:
    """Whether the line's own words show it to be a header. `following` is None inside a table."""
    if line.is_heading:
        return True
    digits = [cell for cell in line.cells if cell[:1].isdigit()]
    if digits and (following is None or not all(split_side(cell)[0] for cell in digits)):
        return False
    if following is None and holds_results(line.cells):
        return False
    return any(reader.recognises(line.header) for reader in _READERS) or is_plain_header(line.header)


def _by_place(line: SheetLine, following: SheetLine | None) -> bool:
    """Or whether it stands above a line of results that is as wide."""
    fits = following and abs(len(following.cells) - len(line.cells)) <= 1 and holds_results(following.cells[1:])
    is_words = not holds_results([cell for cell in line.cells[1:] if line.cells[0] or not split_side(cell)[0]])
    return bool(fits and is_words and not any(map(_SENTENCE.search, line.cells))) or _by_words(line, following)


def _find(text: str) -> Found:
    if _IS_DOCUMENT.search(text):
        return sheets.split(documents.lines(text), _by_place, "|", prose=True)
    for is_header in (_by_words, _by_place):
        for delimiter in sheets.DELIMITERS:
            if is_header is _by_place and (headless := _headless(text, delimiter)):
                return [headless], []
            top = itertools.islice(sheets.delimited(text[:1_000_000], delimiter), sheets.HEADER_WITHIN)
            if _has_table(top, is_header, delimiter):
                require_fit(text.count(delimiter))
                return sheets.split(sheets.delimited(text, delimiter), is_header, delimiter, prose=False)
    for delimiter in sheets.DELIMITERS:  # a fault that hid the header is more use than "unknown format"
        if re.match(rf'\W*(dev|name|model)"?{re.escape(delimiter)}', text, re.IGNORECASE):
            list(sheets.delimited(text, delimiter))
    return sheets.split(_aligned(text), _by_words, "|", prose=True)


def _has_table(top: Iterable[SheetLine], is_header: sheets.HeaderTest, delimiter: str) -> bool:
    lines: list[SheetLine] = []
    with contextlib.suppress(Refused):  # with the wrong delimiter, anything may look broken
        lines.extend(top)
    return bool(sheets.split(lines, is_header, delimiter, prose=False)[0])


def _headless(text: str, delimiter: str) -> Sheet | None:
    """The harness's oldest files, and pr_time_benchmarks' expectations."""
    gap = f'"? *{re.escape(delimiter)} *"?'
    is_harness = re.match(rf'\s*"?(?:{"|".join(dynamo_csv.DEVICES)}){gap}', text, re.IGNORECASE)
    is_expectation = re.match(rf'\s*"?[\w.-]+{gap}\w*(?:count|time)\w*{gap}\d', text)
    if not (is_harness or is_expectation):
        return None
    lines = list(sheets.delimited(text, delimiter))
    header = dynamo_csv.assumed_header(lines) if is_harness else _EXPECTATIONS
    return Sheet(SheetLine(0, header), lines, delimiter=delimiter) if header else None


def _aligned(text: str) -> Iterable[SheetLine]:
    """Paragraphs whose columns are lined up with spaces, as a printed DataFrame's are."""
    if len(text) > 1_000_000:  # too slow to search, and a part must not pass for the whole
        return
    for paragraph in re.split(r"\n\s*\n", text):
        lines = [line for line in paragraph.split("\n") if re.search(r"\w", line)]
        start = next((at for at, line in enumerate(lines) if is_plain_header(line.lower().split())), len(lines))
        yield from (SheetLine(0, [line.strip()]) for line in lines[:start])
        if len(lines) > start + 1:
            block = io.StringIO("\n".join(lines[start:]))
            frame = pd.read_fwf(block, header=None, dtype=str, keep_default_na=False, infer_nrows=len(lines))
            yield from (SheetLine(0, cells) for cells in frame.fillna("").to_numpy().tolist())


def _reported(runs: list[Run], found: Found, path: Path) -> list[Run]:
    """Add a notice of every line that looks like data and was not read."""
    tables, after = found
    widths = {len(sheet.header) for sheet in tables if not intel_versions.recognises(sheet.header)}
    results: list[SheetLine] = []
    others: list[SheetLine] = []
    for line in [*(line for sheet in tables for line in sheet.before), *after]:
        if line.looks_like_data():
            is_stray_row = len(line.cells) in widths and line.count_numbers() > 1 and not line.is_comment()
            (results if is_stray_row else others).append(line)
    for sheet in tables:
        for line in sheet.unread:
            if not re.fullmatch(r"[-:]*", "".join(line.cells)):
                is_result = not intel_versions.recognises(sheet.header) and sheet.may_be_result(line)
                (results if is_result else others).append(line)
    unread = results + others
    if unread and all(run.samples.empty and not run.details.source_text.versions_only for run in runs):
        raise Refused(
            f"none of its rows fits its header, such as {unread[0].quote()}. Check the delimiter and columns."
        )
    return [replace(run, notices=run.notices + sheets.unread_notices(results, others, path.name)) for run in runs]
