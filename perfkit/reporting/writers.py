"""Write a comparison in perfkit's own formats: a terminal's table, JSON and CSV."""

from __future__ import annotations

import csv
import io
import json
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from perfkit.case import Namer
from perfkit.comparison import frames
from perfkit.comparison.results import Comparison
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
    parts = ["\n".join(wrapped(notice.text, "! ") for notice in result.warnings), wrapped(result.headline())]
    parts.append("\n".join(wrapped(finding.text, f"{rank}. ") for rank, finding in enumerate(result.findings, 1)))
    latencies = [row for row in result.having("unchanged", "inconclusive") if row.metric == "latency"]
    steady = [row for row in latencies if "not_slower" in row.flags or (row.verdict == "unchanged" and not row.flags)]
    sections = {
        "Regressions": tables.moved(result, "regression"),
        **{title: [table] for title, table in tables.of_supplements(result).items()},
        "Failures and missing results": [result.failures()],
        "Not settled": tables.moved(result, "inconclusive", "incomparable"),
        "Improvements": tables.moved(result, "improvement"),
        "Other latencies": [frames.details(steady[:MOST_ROWS]).reindex(range(len(steady)))],  # the rest only count
        "Pass rate and geomean speedup": [tables.summary(result)],
    }
    if not result.has_baseline:
        sections["Other latencies"] = [result.measured()]
    for title, own in sections.items():
        texts = [shortened(table, result.name) for table in own if len(table)]
        if texts:
            parts.append(f"{title}\n" + "\n\n".join(texts))
    return "\n\n".join(filter(None, parts)) + "\n"


def shortened(table: pd.DataFrame, name: Namer | None = None) -> str:
    text = terminal_text(table.head(MOST_ROWS), name)
    more = len(table) - MOST_ROWS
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


def as_json(result: Comparison) -> str:
    return json_text(json_document(result))


def json_text(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def json_document(result: Comparison) -> dict[str, Any]:
    owner = {row.key: index for index, finding in enumerate(result.findings) for row in finding.rows}
    document: dict[str, Any] = {
        "baseline": _about(result.baseline),
        "target": _about(result.target),
        "answer": result.answer,
        "headline": result.headline(),
        "thresholds": result.thresholds._asdict(),
        "warnings": [notice._asdict() for notice in result.warnings],
        "findings": [{"kind": found.kind, "text": found.text, "rows": len(found.rows)} for found in result.findings],
        "summary": [] if result.partial else list(map(finite, result.summary().to_dict("records"))),
        "rows": [finite(row.record()) | {"finding": owner[row.key]} for row in result.results],
    }
    for supplement in result.supplements:
        document |= supplement.json_fields()
    return document


def csv_text(header: Sequence[str], lines: Iterable[Iterable[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which perfkit's readers take off."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
        if isinstance(value, list):
            return " ".join(value)
        is_nan = value != value
        return None if is_nan else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *(map(cell, line) for line in lines)])
    return text.getvalue()


def as_csv(result: Comparison) -> str:
    records = [row.record() for row in result.results]
    return csv_text(list(records[0] if records else result.rows.columns), (record.values() for record in records))
