"""The ledger's rules: which of tonight's findings are new, and which earlier ones are fixed or worse.

A finding keeps the value that each of its rows had before and after. So it is judged against those from then on,
whatever the baseline has become.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

from perfkit.analyse.compare import HISTORY_THRESHOLD
from perfkit.analyse.history import History
from perfkit.analyse.ledger import Event, Issue, Watch, replay
from perfkit.analyse.levels import failures, levels
from perfkit.analyse.results import Comparison, Row
from perfkit.records import OK, days_between
from perfkit.units import percent

KINDS = (
    "outage", "broke", "backend_unavailable", "regression", "common_shift", "compile_latency", "memory",
    "graph_counts", "removed", "added_failing",
)  # fmt: skip
CONDITIONS = ("missing_night", "empty_run", "job_failed")  # of a job as a whole; each lasts for as long as it is seen
SETTLED_RUNS, RECENT_DAYS = 3, 14  # a step that the nightly comparison missed is entered once it has held this long


class Night(NamedTuple):
    """What one job saw."""

    job: str
    date: str
    conditions: dict[str, str]  # each of CONDITIONS that holds -> its text
    comparison: Comparison | None = None
    history: History | None = None


def update(events: list[Event], night: Night) -> list[Event]:
    """The events that `night` adds. Given them too, it adds none."""
    added: list[Event] = []

    def issues() -> list[Issue]:
        return [issue for issue in replay(events + added) if issue.job == night.job]

    def enter(kind: str, text: str, watches: list[Watch]) -> None:
        rows = [watch.to_json() for watch in watches]
        identity = json.dumps([night.job, night.date, kind, sorted(watch.key for watch in watches)])
        id = hashlib.sha256(identity.encode()).hexdigest()[:8]
        if all(event.id != id for event in events + added):
            added.append(Event(id, night.date, "found", {"job": night.job, "kind": kind, "text": text, "rows": rows}))

    open_conditions = {issue.kind: issue for issue in issues() if issue.kind in CONDITIONS and not issue.fixed}
    added += [
        Event(i.id, night.date, "fixed", {}) for kind, i in open_conditions.items() if kind not in night.conditions
    ]
    for kind in sorted(night.conditions.keys() - open_conditions.keys()):
        enter(kind, night.conditions[kind], [])
    if night.comparison is None:
        return added
    tonight = _Tonight(night.comparison, night.history)
    for issue in (issue for issue in issues() if issue.watches and not issue.fixed and issue.since < night.date):
        added += [Event(issue.id, night.date, *outcome) for outcome in tonight.review(issue)]
    covered = {key for issue in issues() if not issue.fixed for key in issue.watches}
    last_entered = {key: issue.since for issue in _as_found(events + added, night.job) for key in issue.watches}
    for kind, text, watches, began in tonight.findings(night.date):
        fresh = [w for w in watches if w.key not in covered and (not began or last_entered.get(w.key, "") < began)]
        covered |= {watch.key for watch in watches}
        if fresh and (kind != "common_shift" or 2 * len(fresh) > len(watches)):
            enter(kind, text if len(fresh) == len(watches) else f"{text} Of these, new: {tonight.named(fresh)}.", fresh)
    return added


def _as_found(events: list[Event], job: str) -> list[Issue]:
    return [issue for issue in replay(event for event in events if event.what == "found") if issue.job == job]


class _Tonight:
    def __init__(self, comparison: Comparison, history: History | None) -> None:
        self.result, self.history = comparison, history
        self.levels = levels(comparison.target)
        ran = {key[:2] for key, level in self.levels.items() if level.status == OK}
        self.working = ran - set(failures(self.levels))
        self.spreads = dict(zip(history.keys, history.spreads, strict=True)) if history else {}

    def named(self, watches: list[Watch]) -> str:
        names = list(dict.fromkeys(self.result.name(watch.key.case, watch.key.backend) for watch in watches))
        return "; ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)

    def standing(self, watch: Watch) -> tuple[float, float, float] | None:
        """How far the row is from its good value tonight, how far it was, and how much of that may be noise."""
        level = self.levels.get(watch.key)
        if watch.good is None or watch.bad is None or level is None or level.value is None:
            return None
        if level.status != OK or level.batch_size != watch.batch_size:
            return None
        if level.unit == "count":
            return (level.value - watch.good) * math.copysign(1, watch.bad - watch.good), abs(watch.bad - watch.good), 0
        if min(level.value, watch.good, watch.bad) <= 0:
            return None
        was = math.log(watch.bad / watch.good)
        threshold, spread = (
            self.result.thresholds.of(watch.key.metric, level.unit),
            self.spreads.get(watch.key, math.nan),
        )
        known = max(math.log1p(min(threshold, HISTORY_THRESHOLD)), 2 * spread)
        return (
            math.log(level.value / watch.good) * math.copysign(1, was),
            abs(was),
            known if spread > 0 else math.log1p(threshold),
        )

    def review(self, issue: Issue) -> Iterator[tuple[str, dict[str, Any]]]:
        recovered = [w for w in issue.watches.values() if w.good is None and w.key[:2] in self.working]
        standings = {watch: found for watch in issue.watches.values() if (found := self.standing(watch))}
        if issue.kind == "common_shift" and standings:  # it came as one and goes as one
            whole = tuple(map(median, zip(*standings.values(), strict=True)))
            standings = dict.fromkeys(issue.watches.values(), whole)
        recovered += [watch for watch, (now, was, noise) in standings.items() if now <= min(noise, was / 2)]
        worse = [
            w
            for w, (now, was, noise) in standings.items()
            if now > was + 2 * noise or self.stepped(w, now - was, noise)
        ]
        worse = [watch._replace(bad=self.levels[watch.key].value) for watch in worse if self.standing(watch)]
        if len(recovered) == len(issue.watches):
            yield "fixed", {}
        elif recovered:
            yield "recovered", {"rows": [watch.to_json() for watch in recovered]}
        if worse:
            sizes = ", ".join(self.change(watch) for watch in worse[:5])
            text = f"Worse again, and now {sizes} against the level before {issue.since}: {self.named(worse)}."
            yield "worse", {"text": text, "rows": [watch.to_json() for watch in worse]}

    def stepped(self, watch: Watch, further: float, noise: float) -> bool:
        row = self.result.by_key.get(watch.key)
        return further > noise and row is not None and row.verdict == "regression"

    def change(self, watch: Watch) -> str:
        assert watch.good is not None and watch.bad is not None
        counted = self.levels[watch.key].unit == "count"
        return f"{watch.good:g} → {watch.bad:g}" if counted else percent(watch.bad / watch.good - 1)

    def findings(self, today: str) -> Iterator[tuple[str, str, list[Watch], str]]:
        """Kind, text, rows, and for those that only the history shows, the day on which they began."""
        for finding in self.result.findings:
            if finding.kind in KINDS and (finding.kind != "common_shift" or (self.result.shift or 0) > 0):
                rows = [row for row in finding.rows if row.metric != "speedup"] or finding.rows
                yield finding.kind, finding.text, list({w.key: w for row in rows if (w := _watch(row))}.values()), ""
        if self.history is None:
            return
        found = self.history.changes.query("verdict == 'regression'")
        found = found[found["runs_since"] >= SETTLED_RUNS]
        for (date, kind, metric, _), rows in found.groupby(["date", "kind", "metric", found["series"] < 0]):
            if not kind.endswith("drift") and days_between(date, today) > RECENT_DAYS:
                continue
            held = [(row, watches) for row in rows.itertuples() if (watches := list(self.held(row)))]
            listed = "; ".join(f"{self.history.title(row.series, metric)} {percent(row.change)}" for row, _ in held[:3])
            more = f" and {len(held) - 3} more" * (len(held) > 3)
            what = "Slow drift" if kind.endswith("drift") else "A step"
            text = f"{what} since {date}, seen in the history: {listed}{more}."
            named = "common_shift" if kind.startswith("common") else "drift" if kind == "drift" else "regression"
            yield named, text, [watch for _, watches in held for watch in watches], date

    def held(self, change: Any) -> Iterator[Watch]:
        """The rows of a change in the history, unless they have gone back or a paired run has cleared them."""
        assert self.history
        keys = self.history.keys
        watches = []
        for series in (
            [change.series] if change.series >= 0 else (n for n, k in enumerate(keys) if k.metric == change.metric)
        ):
            end = change.position + change.kind.endswith("drift")
            earlier = [value for value in self.history.values[series, :end] if value > 0][-5:]
            row, size = self.result.by_key.get(keys[series]), self.history.series["batch_size"][series]
            if earlier and not (row and "not_reproduced" in row.flags):
                good = float(median(earlier))
                watches.append(Watch(keys[series], good, good * (1 + change.change), size))
        standings = {watch: found for watch in watches if (found := self.standing(watch))}
        if standings and median(now / was for now, was, _ in standings.values()) > 0.5:
            yield from standings


def _watch(row: Row) -> Watch | None:
    if row.verdict in ("broke", "removed", "added", "still_failing"):
        return Watch(row.level.key._replace(metric=""))
    if row.old is None or row.new is None or row.old == row.new:
        return None
    return Watch(row.level.key, row.old, row.new, row.level.batch_size)
