"""Write a comparison in perfkit's own formats: a terminal's table, JSON and CSV."""

from __future__ import annotations

import csv
import io
import json
import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from perfkit.case import Namer
from perfkit.comparison import frames
from perfkit.comparison.comparing import Comparison
from perfkit.comparison.phrases import largest_first
from perfkit.comparison.side_by_side import SideBySide
from perfkit.comparison.verdicts import FLAGS
from perfkit.privacy import shown
from perfkit.records import Run
from perfkit.reporting import tables
from perfkit.reporting.markup import one_line
from perfkit.reporting.text_tables import terminal_text

WIDTH = 110
MOST_ROWS = 40  # of each table in the terminal


def wrapped(text: str, first: str = "") -> str:
    return textwrap.fill(
        one_line(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
        break_long_words=False,
    )


def as_table(result: Comparison) -> str:
    parts = [
        "\n".join(wrapped(notice.text, "! ") for notice in result.warnings),
        wrapped(result.headline()),
        "\n".join(wrapped(text, f"{rank}. ") for rank, text in enumerate(result.findings.text, 1)),
    ]
    name = result.name
    sections = {
        "Regressions": _moved(result, "regression"),
        **{title: [shortened(table, name)] for title, table in tables.of_supplements(result).items()},
        "Failures and missing results": [_failures(result)],
        "Not settled": _moved(result, "inconclusive", "incomparable"),
        "Improvements": _moved(result, "improvement"),
        "Other latencies": [_other_latencies(result)],
        "Pass rate and geomean speedup": [shortened(tables.summary(result), name)],
    }
    for title, texts in sections.items():
        if any(texts):
            parts.append(f"{title}\n" + "\n\n".join(filter(None, texts)))
    return "\n\n".join(filter(None, parts)) + "\n"


def _moved(result: Comparison, *verdicts: str) -> list[str]:
    """The rows with these verdicts, largest first: latencies with their ratios, then what those do not show."""
    if not result.frame.verdict.isin(verdicts).any():
        return []
    rows = frames.moved(result.frame, *verdicts)
    is_latency = frames.is_moved_latency(rows)
    return [
        shortened(rows[is_latency], result.name, partial(tables.latencies, result)),
        shortened(rows[~is_latency], result.name, frames.details),
    ]


def _failures(result: Comparison) -> str:
    if not result.frame.verdict.isin(frames.FAILURES).any():
        return ""
    return shortened(tables.failing(result), result.name, lambda rows: replace(result, frame=rows).failures())


def _other_latencies(result: Comparison) -> str:
    if not result.has_baseline:
        return shortened(result.measured(), result.name)
    rows = result.frame
    is_steady = rows.not_slower | ((rows.verdict == "unchanged") & ~rows[FLAGS].any(axis="columns"))
    is_steady &= rows.metric == "latency"
    if not is_steady.any():
        return ""
    order = largest_first(rows.loc[is_steady, ["metric", "harm"]])  # these are most rows, so copy few columns
    return shortened(order, result.name, lambda first: frames.details(rows.loc[first.index]))


def shortened(
    rows: pd.DataFrame, name: Namer | None = None, table_of: Callable[[pd.DataFrame], pd.DataFrame] | None = None
) -> str:
    """The first rows as text, or nothing if there are none. `table_of` makes the table of only those that are shown."""
    if rows.empty:
        return ""
    first = rows.head(MOST_ROWS)
    text = terminal_text(table_of(first) if table_of else first, name)
    more = len(rows) - MOST_ROWS
    return f"{text}\n... and {more} more; --format csv has all." if more > 0 else text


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


def as_json(result: Comparison) -> str:
    return json_text(json_document(result))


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
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    if isinstance(value, list):
        return " ".join(value)
    return None if pd.isna(value) else value


def csv_text(header: Sequence[str], lines: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *(map(_csv_cell, line) for line in lines)])
    return text.getvalue()


def as_csv(result: Comparison | SideBySide) -> str:
    rows = result.rows
    rows["flags"] = list(map(" ".join, rows["flags"]))
    for name in rows.select_dtypes(exclude="number"):
        formulas = [text for text in rows[name].dropna().unique() if _csv_cell(text) != text]
        if formulas:
            rows[name] = rows[name].replace(formulas, list(map(_csv_cell, formulas)))
    return rows.to_csv(index=False, lineterminator="\n")
