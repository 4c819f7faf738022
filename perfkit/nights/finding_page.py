"""A finding with its evidence: as its own page, and as its part of a night's issue."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from perfkit import api
from perfkit.case import CASE, keys_in
from perfkit.comparison.build_names import commit_range, range_of_commits
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.errors import PerfkitError
from perfkit.metrics import metric_info
from perfkit.nights.ledger import Issue, Row
from perfkit.nights.wording import size
from perfkit.records import Run
from perfkit.reporting import drawing, pieces, tables
from perfkit.reporting.columns import table
from perfkit.reporting.issue import Section, table_sections
from perfkit.reporting.page import without_dress
from perfkit.reporting.rendering import macros
from perfkit.reporting.styling import style
from perfkit.trends.history import History
from perfkit.trends.history_plots import date_axis
from perfkit.trends.recent_runs import RecentRuns
from perfkit.trends.series import FAILED
from perfkit.units import show

MOST_PLOTS = 4
PLOT_SIZE = (8.0, 2.4)  # inches
NIGHTS_BEFORE = 45  # that a plot shows of the time before a finding


def table_html(frame: pd.DataFrame, name: str) -> str:
    """For a page that has the style already. A table's ID is otherwise random, and the same page would differ."""
    return without_dress(style(frame).to_html(table_uuid=name)) if len(frame) else ""


class Evidence:
    """`tonight` is the night's comparison. It stands in for the runs of a row that names none."""

    def __init__(self, issue: Issue, recent: RecentRuns, tonight: Comparison) -> None:
        self.issue, self.recent = issue, recent
        self.rows = sorted(issue.rows, key=lambda row: (not row.recovered, row.since, size(row)), reverse=True)
        ends = self._runs_of(self.rows[0])
        self.headings = ("Last good night", "First bad night") if ends else ("Baseline", "Target")
        self.comparison = self._compared(*(ends or (tonight.baseline, tonight.target)))

    def _runs_of(self, row: Row) -> tuple[Run, Run] | None:
        good, bad = (self.recent.store.find(name) for name in (row.good_run, row.bad_run))
        with contextlib.suppress(PerfkitError):  # a damaged run, of which the night's report tells
            return (good.open(), bad.open()) if good and bad else None
        return None

    def _compared(self, good: Run, bad: Run) -> Comparison:
        """Of the rows that came with the first one. The ledger has judged them, by more than these two runs."""
        first = self.rows[0]
        keys = {row.key for row in self.rows if (row.since, row.recovered) == (first.since, first.recovered)}
        models = {key.case.model for key in keys}
        old, new = (replace(run, samples=run.samples[run.samples.model.isin(models)]) for run in (good, bad))
        whole = compare_runs(old, new)
        rows = whole.frame
        is_own = pd.Series([bool({key, key._replace(metric="")} & keys) for key in keys_in(rows)], rows.index, bool)
        is_told = is_own & rows.is_comparable & (not first.is_failure)
        verdict = rows.verdict.mask(is_told, "regression").where(is_own, "unchanged")  # the others give the ratios
        rows = rows.assign(verdict=verdict, evidence=rows.evidence.mask(is_told, "history"))
        rows = rows.assign(note=rows.note.mask(is_told, ""), doubt=rows.doubt.where(is_own & ~is_told, ""))
        return replace(whole, frame=rows[rows.case_id.isin(rows.case_id[is_own])], supplements_of=api.supplements_of)

    def _tables(self) -> list[tables.Table]:
        result = self.comparison
        if self.rows[0].is_failure:
            return tables.failure_tables(result)
        own = result.frame[result.frame.verdict != "unchanged"].sort_values("harm", ascending=False, kind="stable")
        return tables.moved_tables("Results of the two runs", result, own)

    def steps(self) -> pd.DataFrame:
        """Each row with its own values, nights and commits. Those that are still open come first."""
        history = self.recent.history
        units = dict(zip(history.keys, history.series.unit, strict=True))
        lines = []
        for row in self.rows:
            case, backend, metric = row.key
            good, bad = (np.nan if value is None else value for value in (row.good, row.bad))
            values = [good, bad, bad / good - 1 if good else np.nan]
            lines.append(
                [*case, backend, metric, units.get(row.key, metric_info(metric).unit), *values, row.after, row.since]
                + [*self._commits_of(row), row.recovered]
            )
        known = dict.fromkeys([*CASE, "backend", "metric", "unit", "old", "new", "change"])
        nights = {"after": "Last good night", "since": "First bad night", "commits": "Commits", "commits_link": None}
        return table(lines, **known, **nights, recovered="Recovered on")

    def _commits_of(self, row: Row) -> tuple[str, str]:
        good, bad = (self.recent.store.find(name) for name in (row.good_run, row.bad_run))
        if good and bad:
            return commit_range(good.header, bad.header)
        return range_of_commits(row.good_commit, row.bad_commit)

    def html(self) -> str:
        result = self.comparison
        keys = list(dict.fromkeys(row.key for row in self.rows))
        with matplotlib.rc_context(drawing.THEME):
            plots = [
                _plot(self.recent.history, [row for row in self.rows if row.key == key]) for key in keys[:MOST_PLOTS]
            ]
            figures = [drawing.figure_html(plot) for plot in plots if plot]
        return macros("site.html.j2").evidence(
            steps=table_html(self.steps(), "steps"),
            figures=figures,
            series=len(keys),
            lead=self.recent.history.name.model(self.rows[0].key.case),
            tables=[table_html(one.frame, f"rows{place}") for place, one in enumerate(self._tables())],
            builds=pieces.builds(result, self.headings).html,
            commands=pieces.commands(result).html,
        )

    def sections(self) -> list[Section]:
        result = self.comparison
        return [
            Section("Builds", pieces.builds(result, self.headings).markdown),
            *table_sections(self._tables(), result.name),
            Section("How to reproduce", pieces.commands(result, most=1).markdown),
        ]


def _plot(history: History, rows: list[Row]) -> Any:
    """One result: each night's value, a cross for a night on which it failed, and a band for each of its steps."""
    key = rows[0].key._replace(metric=rows[0].key.metric or "latency")
    series = [place for place, other in enumerate(history.keys) if other == key]  # one for each batch size and machine
    days = pd.to_datetime(history.runs.date, errors="coerce")
    shown = (days >= pd.Timestamp(min(row.since for row in rows)) - pd.Timedelta(days=NIGHTS_BEFORE)).to_numpy()
    if not (series and shown.any()):
        return None
    failed = shown & (history.states[series] == FAILED).any(axis=0)

    ax = Figure(figsize=PLOT_SIZE, layout="constrained").subplots()
    ax.plot(days[shown], history.values[series][:, shown].T, ".-", color=drawing.GREY, linewidth=0.8)
    ax.plot(days[failed], np.full(failed.sum(), 0.06), "x", color=drawing.ORANGE, transform=ax.get_xaxis_transform())
    notes = ["A cross is a failure."] if failed.any() else []
    for row in rows:
        if row.after:
            ax.axvspan(pd.Timestamp(row.after), pd.Timestamp(row.since), color=drawing.ORANGE, alpha=0.2, linewidth=0)
            notes.insert(0, "A change came in each shaded period.")
    ax.yaxis.set_major_formatter(lambda value, _: show(value, history.series.unit[series[0]]))
    date_axis(ax, days[shown])
    ax.set_title(drawing.labels([history.title(series[0])])[0], loc="left")
    ax.set_xlabel(" ".join(dict.fromkeys(notes)), loc="left")
    return ax.figure
