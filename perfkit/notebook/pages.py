"""The pages that the first release's notebooks call, one method for each cell. Users' copies of those still run.

Each method is a thin layer over the frames and plots that today's notebooks use. With nothing to show it gives None.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import matplotlib
import pandas as pd
from IPython.display import HTML

from perfkit import plots
from perfkit.bisection.audit import audit_table
from perfkit.bisection.search_plot import trail_points
from perfkit.bisection.search_report import steps_table
from perfkit.case import CASE
from perfkit.comparison import frames
from perfkit.comparison.results import Comparison
from perfkit.diagnosis import cause_tables
from perfkit.diagnosis import investigation as explained
from perfkit.notebook import loading, sections, sharing
from perfkit.notebook.widgets import browse, static_html
from perfkit.options import ThresholdOptions, takes
from perfkit.reporting import breakdowns, drawing, pieces, tables
from perfkit.reporting.styling import LONG, style
from perfkit.trends.history import History
from perfkit.trends.history_plots import TRENDS

MOST_PANELS, NOISIEST = 24, 10


def _cell(*parts: str) -> HTML | None:
    body = "".join(part for part in parts if pieces.NONE not in part)
    return HTML(body) if body else None


def _tables(*shown: pd.DataFrame, fold: bool = False) -> HTML | None:
    return _cell(*(style(frame, fold=fold).to_html() for frame in shown))


def _drawn(plot: Callable[..., Any], frame: pd.DataFrame, **options: Any) -> str:
    with matplotlib.rc_context(drawing.THEME):
        return static_html(plot(frame, **options))


class Page:
    """A comparison, ready to be shown."""

    unfolded = LONG

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison

    def verdict(self) -> HTML:
        return sections.verdict(self.comparison)

    def findings(self) -> str:
        return explained.findings(self.comparison)

    def regressions(self) -> HTML | None:
        return _tables(*tables.moved(self.comparison, "regression"))

    def improvements(self) -> HTML | None:
        return _tables(*tables.moved(self.comparison, "improvement"))

    def unsettled(self) -> HTML | None:
        return _tables(self.comparison.changes("inconclusive", "incomparable"))

    def confirmation(self) -> HTML | None:
        return _tables(self.comparison.measured_again())

    def summary(self) -> HTML | None:
        return _tables(tables.summary(self.comparison))

    def ratios(self) -> HTML | None:
        result = self.comparison
        return _cell(_drawn(plots.changes, result.rows, threshold=result.thresholds.latency, shift=result.shift))

    def sides(self) -> HTML | None:
        return _cell(_drawn(plots.sides, self.comparison.ratios(), threshold=self.comparison.thresholds.latency))

    def compile_latency(self) -> HTML | None:
        result = self.comparison
        return _cell(_drawn(plots.compile_latency, result.wide(), threshold=result.thresholds.compile))

    def samples(self) -> HTML | None:
        return _cell(_drawn(plots.samples, self.comparison.samples()))

    def failures(self) -> HTML | None:
        return _cell(style(self.comparison.failures()).to_html(), sections.logs(self.comparison).data)

    coverage = failures

    def status_changes(self) -> HTML | None:
        steps = self.comparison.failures().groupby(["backend", "verdict", "old_status", "new_status"], sort=False)
        return _tables(steps.size().rename("cases").reset_index())

    def repro(self) -> HTML | None:
        return _cell(sections.commands(self.comparison).data)

    def all_rows(self) -> HTML | None:
        return _tables(frames.details(self.comparison.results).drop(columns="note"), fold=True)

    def software(self) -> HTML | None:
        return _tables(self.comparison.software())

    def matrix(self, *metrics: str) -> HTML | None:
        rows = self.comparison.rows
        rows = rows[rows["metric"].isin(metrics)].sort_values("change", key=abs, ascending=False, na_position="first")
        rows = rows.assign(outcome=breakdowns.outcomes(rows))
        return _tables(rows.pivot_table("outcome", [*CASE, "metric"], "backend", aggfunc="first", sort=False))

    def optimizer_changes(self) -> HTML | None:
        return _cell(*(_drawn(plots.optimizer_changes, own) for _, own in self.comparison.rows.groupby("backend")))

    def optimizer_times(self) -> HTML | None:
        return _cell(_drawn(plots.optimizer_times, self.comparison.rows))

    def shared_traits(self) -> HTML | None:
        return _tables(breakdowns.shared_traits(self.comparison))

    def bisection(self) -> HTML | None:
        return _tables(audit_table(self.comparison))

    def trail(self) -> HTML | None:
        searches = trail_points(self.comparison).groupby("search")
        return _cell(*(_drawn(plots.trail, own) for _, own in searches), style(steps_table(self.comparison)).to_html())

    def picker(self) -> Any:
        rows = frames.details(sorted(self.comparison.results, key=lambda row: -row.harm))
        by = "model" if rows["model"].nunique() > 1 else "metric"
        return browse("Show", dict(iter(rows.groupby(by, sort=False))), style)


class Investigation(Page):
    """A run that `explain` or `bisect` made."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__(comparison)
        self.diagnosis = comparison.diagnosis

    def timing(self) -> HTML | None:
        rows = [row for row in self.comparison.results if row.metric.endswith("latency") or row.verdict == "regression"]
        return _tables(frames.details(sorted(rows, key=lambda row: -row.harm)))

    def operator_plot(self) -> HTML | None:
        return _cell(_drawn(plots.operators, cause_tables.operators(self.comparison)))

    def operators(self) -> HTML | None:
        return _tables(cause_tables.operators(self.comparison))

    def compiled_code(self) -> HTML | None:
        return _tables(cause_tables.code_counts(self.comparison), cause_tables.reasons(self.comparison))

    def diff(self) -> HTML | None:
        return _cell(sections.diffs(self.comparison).data)

    def phases(self) -> HTML | None:
        return _tables(cause_tables.phases(self.comparison))

    def differences(self) -> HTML | None:
        return self.software()

    def traces(self) -> HTML | None:
        return _cell(sharing.traces(self.comparison).data)


class HistoryPage:
    def __init__(self, history: History) -> None:
        self.history = history
        self.worse = history.changes[history.changes["verdict"] == "regression"]

    def verdict(self) -> HTML:
        return sections.verdict(self.history)

    def regressions(self) -> HTML | None:
        return _tables(self.history.change_table().query("verdict == 'regression'"))

    def improvements(self) -> HTML | None:
        return _tables(self.history.change_table().query("verdict == 'improvement'"))

    def trends(self) -> HTML | None:
        trends = self.history.trends()
        return _cell(*(_drawn(plots.trend, trends, y=name) for name in TRENDS))

    def changed_series(self) -> HTML | None:
        changed = self.history.changed_series().head(MOST_PANELS).itertuples(index=False)
        return _cell(*(_drawn(plots.series, self.history.levels(*one)) for one in changed))

    def noisiest(self) -> HTML | None:
        return _tables(self.history.usual_noise().nlargest(NOISIEST, "noise"))

    def runs(self) -> HTML | None:
        return _tables(self.history.runs.iloc[::-1], fold=True)

    def pick_series(self) -> Any:
        titles = {self.history.title(row): row for row in range(len(self.history.series))}
        return browse("Series", titles, lambda row: _cell(_drawn(plots.series, self.history.levels(row))))

    def pick_since(self) -> Any:
        dates = {date: date for date in self.history.runs["date"]}
        return browse("Since", dates, lambda date: HistoryPage(self.history.starting(date)).regressions())


@loading.entry_point
@takes(ThresholdOptions)
def page(baseline: Any = None, target: Any = None, store: Any = None, *, example: str, opts: ThresholdOptions) -> Page:
    """As `load_comparison`."""
    return Page(loading.comparison(baseline, target, store, example, dict(opts.given)))


@loading.entry_point
def investigation(target: Any = None, store: Any = None) -> Investigation:
    """As `load_investigation`."""
    return Investigation(loading.investigated(target, store, "example-investigation"))


@loading.entry_point
def history(target: Any = None, since: Any = None, store: Any = None, threshold: Any = None) -> HistoryPage:
    """As `load_history`."""
    return HistoryPage(loading.past(target, since, store, {"threshold": threshold}))
