"""A history in tables and plots, and the pieces that its notebook shows."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analyse.history import History
from perfkit.errors import choose
from perfkit.render.formats import csv_text, finite
from perfkit.render.issue import LIMIT, fitting, sentence
from perfkit.render.markup import Cell, Table, to_html
from perfkit.render.pieces import Html, fold, opening, picker, piece
from perfkit.render.tables import MARKS
from perfkit.units import MISSING, count, percent

MOST_PANELS, NOISIEST = 24, 10
_KINDS = {"step": "step", "drift": "slow drift", "common_shift": "common shift", "common_drift": "common drift"}


def between(change: Any) -> str:
    """The commits, or else the runs, between which a change came."""
    if change.old_commit and change.new_commit and change.old_commit != change.new_commit:
        return f"{change.old_commit[:10]}..{change.new_commit[:10]}"
    return f"{change.old_name} to {change.new_name}"


def changes_table(history: History, changes: pd.DataFrame) -> Table:
    def line(change: Any) -> list[str | Cell]:
        sign, tone = MARKS[change.verdict]
        age = "too new to be sure" * (change.runs_since < 3)
        return [
            change.date.replace("-", "\u2011"),
            history.title(change.series, change.metric),
            Cell(f"{sign}\xa0{change.verdict}", _KINDS[change.kind], tone),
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
            "headline": history.headline(),
            "warnings": [notice._asdict() for notice in history.notices],
            "runs": history.runs.to_dict("records"),
            "changes": [finite(record) for record in changes.to_dict("records")],
        }
        return json.dumps(document, indent=1, allow_nan=False) + "\n"
    if format == "table":
        return "\n\n".join([history.headline(), *[table.text()] * bool(table)]) + "\n"
    lines = table.markdown_lines() if table else []
    kept = fitting(lines, LIMIT - 10_000)
    more = [f"\n_{count(len(lines) - len(kept), 'older change')} left out to fit GitHub's size limit._"]
    return "\n".join([f"## {sentence(history.headline())}\n", *kept, *more * (len(kept) < len(lines))]) + "\n"


class HistoryPage:
    """`page.history.changes` and `page.history.frame()` are the whole of it as DataFrames."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.worse = history.changes[history.changes["verdict"] == "regression"]

    def verdict(self) -> Html:
        history, dates = self.history, self.history.runs["date"]
        about = f"{count(len(dates), 'run')} from {dates.iloc[0]} to {dates.iloc[-1]} · {len(history.series):,} series"
        return Html(opening(history.headline(), not self.worse.empty, to_html(about), history.notices))

    def regressions(self) -> Html | None:
        return piece(changes_table(self.history, self.worse))

    def improvements(self) -> Html | None:
        return piece(changes_table(self.history, self.history.changes.drop(self.worse.index)))

    def trends(self) -> Html | None:
        from perfkit.render import lines

        return piece(lines.trends(self.history.trends()))

    def changed_series(self) -> Html | None:
        changes = self.history.changes
        order = changes.assign(size=-np.log1p(changes["change"].astype(float)).abs(), own=changes["series"] >= 0)
        every = order.sort_values(["verdict", "own", "size"], ascending=[False, True, True])[["series", "metric"]]
        every = every.drop_duplicates()
        panels = "".join(self._panel(*one) for one in every.head(MOST_PANELS).itertuples(index=False))
        more = f'<p class="quiet">These are {MOST_PANELS} of {len(every)}: the tables have all.</p>'
        return piece(f'<div class="panels">{panels}</div>' * bool(panels), more * (len(every) > MOST_PANELS))

    def _panel(self, series: int, metric: str) -> str:
        from perfkit.render import lines

        changes = self.history.changes
        own = changes[(changes["series"] == series) & (changes["metric"] == metric)]
        told = [f"{percent(c.change)} {_KINDS[c.kind]} from {c.date}, {between(c)}" for c in own.head(3).itertuples()]
        drawing = lines.series(self.history, series, metric, "; ".join(told) or "No change was found.")
        return f"<div><h3>{to_html(self.history.title(series, metric))}</h3>{drawing}</div>" if drawing else ""

    def noisiest(self) -> Html | None:
        history = self.history
        own = (history.series["metric"] != "speedup").to_numpy() & (history.spreads > 0)
        rows = sorted(np.flatnonzero(own).tolist(), key=lambda row: -history.spreads[row])[:NOISIEST]

        def line(row: int) -> list[str]:
            logs = history.logs[row][~np.isnan(history.logs[row])]
            jumps = int((np.abs(np.diff(logs)) > np.log(1.07)).sum())
            return [history.title(row), f"±{np.expm1(2 * history.spreads[row]):.1%}", f"{jumps} of {len(logs) - 1}"]

        return piece(Table(["Series", ">Usual noise", ">Runs over 7% from the one before"], map(line, rows)))

    def runs(self) -> Html | None:
        rows = self.history.runs.iloc[::-1].itertuples()
        table = Table(["Date", "Run", "torch", "Commit"], ([r.date, r.name, r.torch, r.commit[:10]] for r in rows))
        return piece(fold(count(len(table.rows), "run"), table.html()))

    def pick_series(self) -> Any:
        history = self.history
        drawn = np.flatnonzero(~np.isnan(history.logs).all(1)).tolist()
        changed = [row for row in history.changes["series"].tolist() if row >= 0]
        options = {history.title(row): row for row in [*changed, *drawn]}
        return picker("Series", options, lambda row: piece(self._panel(row, history.keys[row].metric)))

    def pick_since(self) -> Any:
        def show(date: str) -> Html | None:
            since = replace(self.history, since=date)
            vars(since).update(found=self.history.found, spreads=self.history.spreads)
            return piece(f"<p><b>{to_html(since.headline())}</b></p>", changes_table(since, HistoryPage(since).worse))

        return picker("Since", {date: date for date in self.history.runs["date"]}, show)
