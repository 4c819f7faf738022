"""A ledger finding with its evidence: its rows on the last good night and on the first bad one."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from perfkit import api
from perfkit.comparison import earlier_runs
from perfkit.comparison.comparing import compare_runs, with_rows
from perfkit.comparison.results import COMPARED, Comparison, Row
from perfkit.errors import PerfkitError
from perfkit.nights import failures, wording
from perfkit.nights.ledger import Issue
from perfkit.nights.triage import Results
from perfkit.records import Run
from perfkit.trends.history import History

NIGHTS = ("Last good night", "First bad night")


class Incident(NamedTuple):
    comparison: Comparison  # of the finding's cases alone
    rows: list[Row]  # its own rows, the worst first
    headings: tuple[str, str]  # for the two builds
    history: History


def incident_of(issue: Issue, results: Results) -> Incident | None:
    """None for a finding that has no rows, such as a missing night."""
    keys = issue.began.keys() | issue.watches.keys()
    if not keys:
        return None
    tonight = results.comparison
    ends = _ends(issue, results)
    good, bad = ends or (tonight.baseline, tonight.target)
    models = {key.case.model for key in keys}
    whole = compare_runs(_only(good, models), _only(bad, models), tonight.given, supplements=api.SUPPLEMENTS)
    if issue.kind in failures.KINDS:
        backends = {(key.case, key.backend) for key in keys}
        own = [row for row in whole.results if row.case_and_backend in backends and row.verdict not in COMPARED]
    else:
        own = [_as_told(row) for row in whole.results if row.key in keys]
    by_key = {row.key: row for row in own}
    cases = {row.case for row in own}
    # The other rows of those cases give the ratios, and are no news here.
    rows = [by_key.get(row.key) or replace(row, verdict="unchanged") for row in whole.results if row.case in cases]
    comparison = with_rows(whole, rows)
    worst_first = sorted(own, key=lambda row: -row.harm)
    return Incident(comparison, worst_first, NIGHTS if ends else ("Baseline", "Target"), results.history)


def _as_told(row: Row) -> Row:
    """The ledger has judged it, by more than these two nights. One of two batch sizes keeps the note that says so."""
    return row if row.verdict == "incomparable" else replace(row, verdict="regression", evidence="history", note="")


def _ends(issue: Issue, results: Results) -> tuple[Run, Run] | None:
    """The runs that the finding's text names; else the one of the night on which it was told, and the one before."""
    told = issue.worse or issue.since
    good_day, bad_day = wording.days_in(issue.text)
    if results.comparison.target.baseline or (results.own_baseline and not good_day):
        return None
    entries = [one for one in earlier_runs.nightlies(results.recent.store) if earlier_runs.same_job(one, issue.job)]
    bad = next((one for one in entries if one.header.day <= (bad_day or told)), None)
    earlier = [one for one in entries if bad and one.header.day < bad.header.day]
    good = next((one for one in earlier if one.header.day <= (good_day or told)), None)
    try:
        return (good.open(), bad.open()) if good and bad else None
    except PerfkitError:  # a damaged run, of which the night's report tells
        return None


def _only(run: Run, models: set[str]) -> Run:
    return replace(run, samples=run.samples[run.samples["model"].isin(models)])
