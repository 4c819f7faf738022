"""The pieces that history.ipynb shows."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfkit.reporting.markup import Table, to_html
from perfkit.reporting.pieces import Html, fold, opening, picker, piece
from perfkit.trends import history_plots
from perfkit.trends.change_list import KINDS, between, changes_table
from perfkit.trends.history import History
from perfkit.units import count, percent

MOST_PANELS, NOISIEST = 24, 10


class HistoryPage:
    """`page.history.changes` and `page.history.frame()` are the whole of it as DataFrames."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.worse = history.changes[history.changes["verdict"] == "regression"]

    def verdict(self) -> Html:
        history, dates = self.history, self.history.runs["date"]
        about = f"{count(len(dates), 'run')} from {dates.iloc[0]} to {dates.iloc[-1]} · {len(history.series):,} series"
        return Html(opening(history.headline(), history.answer, to_html(about), history.notices))

    def regressions(self) -> Html | None:
        return piece(changes_table(self.history, self.worse))

    def improvements(self) -> Html | None:
        return piece(changes_table(self.history, self.history.changes.drop(self.worse.index)))

    def trends(self) -> Html | None:
        return piece(history_plots.trends(self.history.trends()))

    def changed_series(self) -> Html | None:
        changes = self.history.changes
        order = changes.assign(size=-np.log1p(changes["change"].astype(float)).abs(), own=changes["series"] >= 0)
        every = order.sort_values(["verdict", "own", "size"], ascending=[False, True, True])[["series", "metric"]]
        every = every.drop_duplicates()
        panels = "".join(self._panel(*one) for one in every.head(MOST_PANELS).itertuples(index=False))
        if not panels:
            return None
        more = ""
        if len(every) > MOST_PANELS:
            more = f'<p class="quiet">These are {MOST_PANELS} of {len(every)}: the tables have all.</p>'
        return piece(f'<div class="panels">{panels}</div>', more)

    def _panel(self, series: int, metric: str) -> str:
        changes = self.history.changes
        own = changes[(changes["series"] == series) & (changes["metric"] == metric)]
        told = [f"{percent(c.change)} {KINDS[c.kind]} from {c.date}, {between(c)}" for c in own.head(3).itertuples()]
        drawing = history_plots.series(self.history, series, metric, "; ".join(told) or "No change was found.")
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
            since = self.history.starting(date)
            return piece(f"<p><b>{to_html(since.headline())}</b></p>", changes_table(since, HistoryPage(since).worse))

        return picker("Since", {date: date for date in self.history.runs["date"]}, show)
