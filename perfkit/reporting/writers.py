"""Write a comparison in perfkit's own formats: a terminal's table, JSON and CSV."""

from __future__ import annotations

import csv
import io
import itertools
import json
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from perfkit.case import Namer
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.side_by_side import SideBySide
from perfkit.privacy import shown
from perfkit.records import Run
from perfkit.reporting.markup import one_line, printable
from perfkit.reporting.tables import tables_of
from perfkit.reporting.text_tables import terminal_text

WIDTH = 110


def wrapped(text: str, first: str = "") -> str:
    return textwrap.fill(
        one_line(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
        break_long_words=False,
    )


def as_table(result: Comparison | SideBySide) -> str:
    if isinstance(result, SideBySide):
        points = [wrapped(f"{name}: {one.headline()}", "- ") for name, one in result.by_name().items()]
        name = Namer(result.frame)
    else:
        points = [wrapped(text, f"{rank}. ") for rank, text in enumerate(result.findings.text, 1)]
        name = result.name
    warnings = [wrapped(notice.text, "! ") for notice in result.warnings]
    parts = ["\n".join(warnings), wrapped(result.headline()), "\n".join(points)]
    last_title = ""
    for table in tables_of(result):
        heading = table.title if table.title != last_title else ""
        more = f"... and {table.more} more; --format csv has all." if table.more else ""
        parts.append("\n".join(filter(None, [heading, terminal_text(table.frame, name), more])))
        last_title = table.title
    if isinstance(result, Comparison) and result.target.details.shrinks:
        parts += [f"# {one.file}\n{printable(one.source).rstrip()}" for one in result.reproducers]
    return "\n\n".join(filter(None, parts)) + "\n"


def _about(run: Run) -> dict[str, Any]:
    names = ("name", "date", "origin", "source", "software", "commits", "machine")
    on_main = run.details.source_text.main_commits()
    settings = {name: shown(value) for name, value in run.screened_settings.items()}
    return {name: getattr(run, name) for name in names} | {"settings": settings, "main_commits": on_main}


def finite(record: dict[Any, Any]) -> dict[Any, Any]:
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value for name, value in record.items()
    }


def json_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """As `to_dict("records")`, but faster, and with None for what is unknown or infinite."""
    columns = []
    for _, column in frame.items():
        is_known = np.isfinite(column) if column.dtype == float else column.notna()
        columns.append(np.where(is_known, column.to_numpy(object), np.array(None)).tolist())
    names = list(frame.columns)
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def as_json(result: Comparison | SideBySide) -> str:
    if isinstance(result, Comparison):
        return json_text(json_document(result))
    each = {name: json_document(one) for name, one in result.by_name().items()}
    return json_text(
        {
            "answer": result.answer,
            "headline": result.headline(),
            "warnings": [notice._asdict() for notice in result.warnings],
            "rows": [{"run": name, **row} for name, document in each.items() for row in document["rows"]],
            "comparisons": list(each.values()),
        }
    )


def json_text(document: dict[str, Any]) -> str:
    """`json` keeps the text ASCII, which any terminal can take, but is several times slower if it indents too."""
    return msgspec.json.format(json.dumps(document, allow_nan=False), indent=1) + "\n"


def json_document(result: Comparison) -> dict[str, Any]:
    document: dict[str, Any] = {
        "baseline": _about(result.baseline),
        "target": _about(result.target),
        "answer": result.answer,
        "headline": result.headline(),
        "thresholds": result.thresholds._asdict(),
        "warnings": [notice._asdict() for notice in result.warnings],
        "findings": json_records(result.findings),
        "summary": [] if result.partial else json_records(result.summary()),
        "rows": json_records(result.rows.assign(finding=result.finding_of_rows.to_numpy())),
    }
    for supplement in result.supplements:
        document |= supplement.json_fields()
    return document


def _csv_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which perfkit's readers take off."""
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    if isinstance(value, list):
        return _csv_cell(" ".join(map(str, value)))
    return None if pd.isna(value) else value


def csv_text(header: Sequence[str], lines: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, line) for line in itertools.chain([header], lines))
    return text.getvalue()


def frame_as_csv(frame: pd.DataFrame) -> str:
    """As `csv_text`, but faster."""
    frame = frame.reset_index(drop=frame.index.names == [None]).rename(columns=_csv_cell)
    for name in frame.select_dtypes(exclude="number"):
        if frame[name].dtype == object:
            frame[name] = frame[name].map(_csv_cell)
        else:
            frame[name] = frame[name].map({text: _csv_cell(text) for text in frame[name].dropna().unique()})
    return frame.to_csv(index=False, lineterminator="\n")


def as_csv(result: Comparison | SideBySide) -> str:
    return frame_as_csv(result.rows)
