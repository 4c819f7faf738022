"""What a night adds to the ledger: its standing slowdowns and failures, joined to what was told before."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from perfkit.case import Key, Namer
from perfkit.comparison.common_causes import LEAST_MODELS, is_outage
from perfkit.nights import recovery, wording
from perfkit.nights.ledger import Event, Issue, Row, replay
from perfkit.nights.sightings import Sighting
from perfkit.trends.recent_runs import STANDS_FOR, RecentRuns
from perfkit.trends.steps import LARGE

MOST_CAUSES = 5  # findings for one night's new failures
DISTINCT = 0.09  # two levels this far apart are told apart even on little evidence


def condition_events(issues: list[Issue], job: str, date: str, conditions: dict[str, str], gap: str) -> Iterator[Event]:
    """A condition of the job as a whole, such as a missing night, lasts for as long as it is seen.

    `gap` tells of missing nights before tonight. If the job ran on none of them, that is told and over at once.
    """
    standing = {issue.kind: issue for issue in issues if not issue.rows and not issue.fixed}
    for kind, issue in standing.items():
        if kind not in conditions:
            yield Event(issue.id, date, "fixed", {})
    for kind in sorted(conditions.keys() - standing.keys()):
        event = _found(job, date, kind, [], {"text": conditions[kind]})
        if all(issue.id != event.id for issue in issues):
            yield event
    if gap and not any(issue.kind == "missing_night" and issue.fixed in ("", date) for issue in issues):
        event = _found(job, date, "missing_night", [], {"text": gap, "was_over": True})
        yield from (event, Event(event.id, date, "fixed", {}))


def result_events(events: list[Event], job: str, date: str, recent: RecentRuns, seen: list[Sighting]) -> list[Event]:
    """The events that what is `seen` tonight adds to the job's own. Given them too, it adds none."""
    issues = replay(events)
    name = Namer(key.case for key in [*recent.history.keys, *(row.key for issue in issues for row in issue.rows)])
    added = list(_recoveries(issues, date, recent, seen, name))
    issues = replay(events + added)

    groups: dict[tuple[str, ...], list[Sighting]] = {}
    worse: dict[str, list[Row]] = {}
    for sighting in _untold(seen, issues, recent):
        sighting = sighting._replace(row=sighting.row._replace(since=sighting.row.since or date))
        row = sighting.row
        issue = _standing(issues, row)
        if issue and issue.kind != "common_shift" and sighting.kind != "common_shift":
            worse.setdefault(issue.id, []).append(row)
        else:
            groups.setdefault((sighting.kind, sighting.cause if row.is_failure else row.since), []).append(sighting)
    for own in _failures_joined(list(groups.values()), recent):
        added.append(_telling(own, issues, job, date, name))
    for issue in issues:
        if rows := worse.get(issue.id):
            text = wording.describe(issue.kind, [*issue.open_rows, *rows], name, issue.remark)
            added.append(Event(issue.id, date, "worse", {"text": text, "rows": _stored(rows)}))
    return added


def _recoveries(
    issues: list[Issue], date: str, recent: RecentRuns, seen: list[Sighting], name: Namer
) -> Iterator[Event]:
    """From then on a finding's text names only the rows that are left."""
    for issue in issues:
        if mended := recovery.recovered(issue, recent, seen):
            left = [row for row in issue.open_rows if row.key not in mended]
            if left:
                text = wording.describe(issue.kind, left, name, issue.remark)
                yield Event(issue.id, date, "recovered", {"text": text, "rows": _stored(list(map(Row, mended)))})
            else:
                yield Event(issue.id, date, "fixed", {})


def _standing(issues: list[Issue], row: Row) -> Issue | None:
    """The open finding that has the row's series: one of its own, or else a common shift."""
    having = [issue for issue in issues if any(row.continues(other) for other in issue.open_rows)]
    return min(having, key=lambda issue: issue.kind == "common_shift", default=None)


def _untold(seen: list[Sighting], issues: list[Issue], recent: RecentRuns) -> list[Sighting]:
    """For each result, the first sighting that no open finding has."""
    told: dict[Key, list[tuple[Issue, Row]]] = {}
    for issue in issues:
        for row in issue.open_rows:
            told.setdefault(row.key, []).append((issue, row))
    over = {(row.key, row.since) for issue in issues for row in issue.rows if row.recovered}
    untold: dict[Key, Sighting] = {}
    for sighting in seen:
        row = sighting.row
        if (row.key, row.since) in over and not sighting.is_latest:
            continue
        earlier = [(issue, other) for issue, other in told.get(row.key, []) if row.continues(other)]
        if not earlier or _is_further(sighting, earlier, recent):
            first = untold.setdefault(row.key, sighting).row
            if sighting.is_step and first.bad_run == row.good_run:  # one change that took two nights to show in full
                start = {name: getattr(first, name) for name in ("good", "after", "good_run", "good_commit")}
                untold[row.key] = sighting._replace(row=row._replace(**start))
    return list(untold.values())


def _is_further(sighting: Sighting, earlier: list[tuple[Issue, Row]], recent: RecentRuns) -> bool:
    """Whether it is another step than those that were told, and not one of them placed a night later.

    Going back to a level that was told is news only after a fix of a large part, and if nobody accepted that level.
    """
    row = sighting.row
    issue, latest = max(earlier, key=lambda told: told[1].since)
    if row.is_failure or not sighting.is_step or row.since <= latest.since:
        return False
    series = recent.series_of[row.key]
    good, bad, was_good, was_bad = (
        recent.history.harm_of(series, value) for value in (row.good, row.bad, latest.good, latest.bad)
    )
    least = recent.tonight.least[series]
    if bad - was_bad > max(least, (bad - good) / 2):
        return True
    return bool(good - was_good > max(least, DISTINCT) and bad - good >= LARGE and not issue.accepted)


def _failures_joined(groups: list[list[Sighting]], recent: RecentRuns) -> list[list[Sighting]]:
    """An outage is one finding, whatever its causes. Else the rarest causes share one."""
    lost = [one for own in groups for one in own if one.kind in ("broke", "removed")]
    broke = sorted((own for own in groups if own[0].kind == "broke"), key=len, reverse=True)
    others = [own for own in groups if own[0].kind != "broke"]
    working = recent.outcomes.working[-STANDS_FOR:]
    if broke and len({one.row.key.case.model for one in lost}) >= LEAST_MODELS and is_outage(working[-1], max(working)):
        return [[one._replace(kind="outage") for one in lost], *(own for own in others if own[0].kind != "removed")]
    rare = [one for own in broke[MOST_CAUSES - 1 :] for one in own]
    return list(filter(None, [*broke[: MOST_CAUSES - 1], rare, *others]))


def _telling(own: list[Sighting], issues: list[Issue], job: str, date: str, name: Namer) -> Event:
    """A step that proves sure only after others of the same night joins their finding."""
    kind, rows = own[0].kind, [sighting.row for sighting in own]
    remark = wording.remark(own)
    for issue in issues:
        is_alike = issue.kind == kind and not issue.accepted and not rows[0].is_failure
        if is_alike and issue.since < date and any(row.since == rows[0].since for row in issue.open_rows):
            text = wording.describe(kind, [*issue.open_rows, *rows], name, issue.remark)
            return Event(issue.id, date, "worse", {"text": text, "rows": _stored(rows)})
    return _found(job, date, kind, rows, {"text": wording.describe(kind, rows, name, remark), "remark": remark})


def _found(job: str, date: str, kind: str, rows: list[Row], facts: dict[str, Any]) -> Event:
    identity = json.dumps([job, date, kind, sorted(row.key for row in rows)])
    id = hashlib.sha256(identity.encode()).hexdigest()[:8]
    return Event(id, date, "found", {"job": job, "kind": kind, **facts, "rows": _stored(rows)})


def _stored(rows: list[Row]) -> list[dict[str, Any]]:
    return [row.to_json() for row in rows]
