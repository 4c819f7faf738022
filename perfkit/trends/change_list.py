"""A history's changes as text, in each format."""

from __future__ import annotations

import json
from collections.abc import Sequence

from perfkit.errors import choose
from perfkit.records import Notice
from perfkit.reporting import pieces
from perfkit.reporting.issue import Section, issue_of
from perfkit.reporting.text_tables import markdown_text, terminal_text
from perfkit.reporting.writers import csv_text, finite
from perfkit.trends.history import History
from perfkit.units import count


def write(history: History, format: str) -> str:
    """The changes as `table`, `json`, `csv` or `markdown`."""
    changes = history.changes.drop(columns=["series", "position"])
    if choose("--format", format, ("table", "json", "csv", "markdown")) == "csv":
        return csv_text(list(changes.columns), changes.itertuples(index=False))
    if format == "json":
        document = {
            "answer": history.answer,
            "headline": history.headline(),
            "warnings": [notice._asdict() for notice in history.notices],
            "runs": history.runs.to_dict("records"),
            "changes": [finite(record) for record in changes.to_dict("records")],
        }
        return json.dumps(document, indent=1, allow_nan=False) + "\n"
    table = history.change_table()
    table["date"] = [date.replace("-", "\u2011") for date in table["date"]]  # or GitHub would break it over two lines
    if format == "table":
        return "\n\n".join(filter(None, [history.headline(), terminal_text(table)])) + "\n"
    return issue_of([Section("", verdict(history).markdown), Section("", markdown_text(table))])


def verdict(history: History, more_warnings: Sequence[Notice] = ()) -> pieces.Piece:
    dates = history.runs["date"]
    about = [f"{count(len(dates), 'run')} from {dates.iloc[0]} to {dates.iloc[-1]}", f"{len(history.series):,} series"]
    warnings = [*history.notices, *more_warnings]
    return pieces.opening("Performance history", history.headline(), history.answer, about, warnings)
