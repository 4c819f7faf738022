"""A history's changes as a table, and as text in each format."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd

from perfkit.errors import choose
from perfkit.reporting.issue import LIMIT, fitting, sentence
from perfkit.reporting.markup import Cell, Table
from perfkit.reporting.tables import MARKS
from perfkit.reporting.writers import csv_text, finite
from perfkit.trends.history import History
from perfkit.units import MISSING, count, percent

KINDS = {"step": "step", "drift": "slow drift", "common_shift": "common shift", "common_drift": "common drift"}


def between(change: Any) -> str:
    """The commits, or else the runs, between which a change came."""
    if change.old_commit and change.new_commit and change.old_commit != change.new_commit:
        return f"{change.old_commit[:10]}..{change.new_commit[:10]}"
    return f"{change.old_name} to {change.new_name}"


def changes_table(history: History, changes: pd.DataFrame) -> Table:
    def line(change: Any) -> list[str | Cell]:
        sign, tone = MARKS[change.verdict]
        age = "too new to be sure" if change.runs_since < 3 else ""
        return [
            change.date.replace("-", "\u2011"),
            history.title(change.series, change.metric),
            Cell(f"{sign}\xa0{change.verdict}", KINDS[change.kind], tone),
            Cell(percent(change.change), tone=tone),
            f"±{np.expm1(2 * change.noise):.1%}" if change.noise > 0 else MISSING,
            Cell(str(change.runs_since), age),
            between(change),
        ]

    headings = ["From", "Series", "Verdict", ">Change", ">Usual noise", ">Runs since", "Between"]
    return Table(headings, map(line, changes.itertuples()))


def write(history: History, format: str) -> str:
    """The changes as `table`, `json`, `csv` or `markdown`."""
    changes = history.changes.drop(columns=["series", "position"])
    table = changes_table(history, history.changes)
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
    if format == "table":
        return f"{history.headline()}\n\n{table.text()}\n" if table else f"{history.headline()}\n"
    lines = table.markdown_lines() if table else []
    kept = fitting(lines, LIMIT - 10_000)
    if left_out := len(lines) - len(kept):
        kept.append(f"\n_{count(left_out, 'older change')} left out to fit GitHub's size limit._")
    return "\n".join([f"## {sentence(history.headline())}\n", *kept]) + "\n"
