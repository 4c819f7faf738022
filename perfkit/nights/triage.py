"""From what a job saw in one night to the ledger's new events.

A finding keeps the value that each of its rows had before and after, and is judged against those from then on.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from perfkit.case import Key, Namer
from perfkit.comparison.comparing import Comparison
from perfkit.nights import failures
from perfkit.nights.failures import FailureRules
from perfkit.nights.ledger import Event, Issue, NewFinding, Watch, replay
from perfkit.nights.recoveries import recovered_values
from perfkit.nights.slowdowns import SlowdownRules, drifts
from perfkit.nights.wording import describe
from perfkit.trends.change_points import DRIFT_RUNS
from perfkit.trends.history import History
from perfkit.trends.recent_runs import RecentRuns

CONDITIONS = ("missing_night", "empty_run", "job_failed")  # of a job as a whole; each lasts for as long as it is seen


class Results(NamedTuple):
    """Tonight's run, set against what came before."""

    comparison: Comparison
    recent: RecentRuns
    history: History  # all of it, for drift
    own_baseline: bool  # the baseline is one that the user named, or that the run carries


class Night(NamedTuple):
    """What one job saw."""

    job: str
    date: str
    conditions: dict[str, str]  # each of CONDITIONS that holds -> its text
    results: Results | None = None


def update(events: list[Event], night: Night) -> list[Event]:
    """The events that `night` adds. Given them too, it adds none."""
    added = list(_conditions(_issues(events, night), night))
    if night.results:
        # A night that is run again is judged as it was the first time, and what it has told already is left out.
        earlier = [event for event in events if event.date != night.date]
        tonight = _issues([event for event in events if event.date == night.date], night)
        told = {(issue.kind, key) for issue in tonight for key in issue.watches}
        known = {(event.id, event.date, event.what) for event in events}
        for event in _of_results(earlier, night, night.results, told):
            if (event.id, event.date, event.what) not in known:
                added.append(event)
    return added


def _issues(events: list[Event], night: Night) -> list[Issue]:
    return [issue for issue in replay(events) if issue.job == night.job]


def _found(night: Night, kind: str, watches: list[Watch], facts: dict[str, Any]) -> Event:
    identity = json.dumps([night.job, night.date, kind, sorted(watch.key for watch in watches)])
    id = hashlib.sha256(identity.encode()).hexdigest()[:8]
    return Event(id, night.date, "found", {"job": night.job, "kind": kind, **facts, "rows": _rows(watches)})


def _rows(watches: list[Watch]) -> list[dict[str, Any]]:
    return [watch.to_json() for watch in watches]


def _conditions(issues: list[Issue], night: Night) -> Iterator[Event]:
    standing = {issue.kind: issue for issue in issues if issue.kind in CONDITIONS and not issue.fixed}
    for kind, issue in standing.items():
        if kind not in night.conditions:
            yield Event(issue.id, night.date, "fixed", {})
    for kind in sorted(night.conditions.keys() - standing.keys()):
        event = _found(night, kind, [], {"text": night.conditions[kind]})
        if all(issue.id != event.id for issue in issues):
            yield event


def _of_results(events: list[Event], night: Night, results: Results, told: set[tuple[str, Key]]) -> Iterator[Event]:
    issues = _issues(events, night)
    name = Namer(key.case for key in [*results.recent.history.keys, *(key for one in issues for key in one.watches)])
    failing = FailureRules(results.comparison, results.recent)
    recovered = {}
    for issue in issues:
        if issue.open_watches() and issue.since < night.date:
            is_failure = issue.kind in failures.KINDS
            recovered[issue.id] = failing.recovered(issue) if is_failure else recovered_values(issue, results.recent)

    def recoveries(but_for: set[Key]) -> list[Event]:
        found = []
        for issue in issues:
            if watches := [watch for watch in recovered.get(issue.id, []) if watch.key not in but_for]:
                found.append(_recovery(issue, watches, night, name))
        return found

    findings = _new_findings(_issues(events + recoveries(set()), night), results, failing)
    # A row that fell back from a spike to a level that is still slow has not recovered, and has been told.
    fallen_back = {watch.key for watches in recovered.values() for watch in watches if watch.good is not None}
    still_slow = fallen_back & {watch.key for one in findings for watch in one.watches if watch.since < night.date}
    yield from recoveries(but_for=still_slow)

    for finding in (finding for finding in findings if not finding.worsens):
        fresh = [one for one in finding.watches if one.key not in still_slow and (finding.kind, one.key) not in told]
        if fresh:
            text = f"{describe(finding.kind, fresh, name)} {finding.remark}".strip()
            yield _found(night, finding.kind, fresh, {"text": text, "remark": finding.remark})
    for issue in issues:
        if further := [finding for finding in findings if finding.worsens == issue.id]:
            watches = [watch for finding in further for watch in finding.watches]
            text = f"Worse again. Against the level before {issue.since}, {describe('regression', watches, name)}"
            yield Event(issue.id, night.date, "worse", {"text": f"{text} {further[0].remark}", "rows": _rows(watches)})


def _new_findings(issues: list[Issue], results: Results, failing: FailureRules) -> list[NewFinding]:
    watched = {watch.key for issue in issues if issue.kind in failures.KINDS for watch in issue.open_watches()}
    of_values = [issue for issue in issues if issue.kind not in failures.KINDS]
    slowing = SlowdownRules(results.comparison, results.recent, of_values)
    findings = [*failing.new(watched), *slowing.new(results.own_baseline)]
    if len(results.history.runs) >= DRIFT_RUNS:
        taken = {watch.key for finding in findings for watch in finding.watches}
        findings += drifts(results.history, results.recent, of_values, taken)
    return findings


def _recovery(issue: Issue, recovered: list[Watch], night: Night, name: Namer) -> Event:
    """From then on the finding's text names only the rows that are left."""
    left = [watch for watch in issue.watches.values() if watch not in recovered]
    if not left:
        return Event(issue.id, night.date, "fixed", {})
    text = f"{describe(issue.kind, left, name)} {issue.remark}".strip()
    return Event(issue.id, night.date, "recovered", {"text": text, "rows": _rows(recovered)})
