"""A ledger finding with its evidence: its rows on the last good night and on the first bad one."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from perfkit import api
from perfkit.case import keys_in
from perfkit.comparison import earlier_runs
from perfkit.comparison.comparing import Comparison, compare_runs
from perfkit.comparison.verdicts import COMPARED
from perfkit.errors import PerfkitError
from perfkit.nights import failures, wording
from perfkit.nights.ledger import Issue
from perfkit.nights.triage import Results
from perfkit.records import Run
from perfkit.trends.history import History

NIGHTS = ("Last good night", "First bad night")


class Incident(NamedTuple):
    comparison: Comparison  # of the finding's cases alone
    rows: pd.DataFrame  # its own rows of that comparison, the worst first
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
    whole = compare_runs(_only(good, models), _only(bad, models), tonight.given)
    rows = whole.frame
    if issue.kind in failures.KINDS:
        backends = {(key.case, key.backend) for key in keys}
        is_own = pd.Series([(key.case, key.backend) in backends for key in keys_in(rows)], rows.index, bool)
        is_own &= ~rows.verdict.isin(COMPARED)
    else:
        is_own = pd.Series([key in keys for key in keys_in(rows)], rows.index, bool)
        rows = _as_told(rows, is_own)
    # The other rows of those cases give the ratios, and are no news here.
    rows = rows.assign(verdict=rows.verdict.where(is_own, "unchanged"), doubt=rows.doubt.where(is_own, ""))
    own = rows[is_own].sort_values("harm", ascending=False, kind="stable")
    comparison = replace(whole, frame=rows[rows.case_id.isin(own.case_id)], supplements_of=api.supplements_of)
    return Incident(comparison, own, NIGHTS if ends else ("Baseline", "Target"), results.history)


def _as_told(rows: pd.DataFrame, is_own: pd.Series) -> pd.DataFrame:
    """The ledger has judged them, by more than these two nights. One of two batch sizes keeps the note that says so."""
    is_told = is_own & (rows.verdict != "incomparable")
    told = {"verdict": "regression", "evidence": "history", "note": "", "doubt": ""}
    return rows.assign(**{name: rows[name].mask(is_told, value) for name, value in told.items()})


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
