"""The ledger's rules: which of tonight's findings are new, and which earlier ones are fixed or worse.

A finding keeps the value that each of its rows had before and after. So it is judged against those from then on,
whatever the baseline has become.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, NamedTuple

from perfkit.case import Key
from perfkit.comparison.results import Comparison, Row
from perfkit.comparison.thresholds import BEYOND_NOISE
from perfkit.metrics import DIAGNOSTICS, OK
from perfkit.nights.ledger import Event, Issue, Watch, replay
from perfkit.records import days_between
from perfkit.trends.history import History
from perfkit.units import listed, percent
from perfkit.values import levels_of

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
    cleared: Callable[[str], set[Key]] = lambda run: set()  # what a paired run found unchanged on that run's night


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
    tonight = _Tonight(night.comparison, night.history, night.cleared)
    for issue in (issue for issue in issues() if issue.watches and not issue.fixed and issue.since < night.date):
        added += [Event(issue.id, night.date, *outcome) for outcome in tonight.review(issue)]
    for kind, text, watches, began in tonight.findings(night.date):
        standing = [issue for issue in issues() if not issue.fixed]
        fresh = [watch for watch in watches if not any(_covers(issue, watch) for issue in standing)]
        if began:  # the history goes on showing a change that has been told, and perhaps fixed, since it began
            found = replay(event for event in events + added if event.what == "found")
            told = [i for i in found if i.job == night.job and i.since >= began and (i.kind == kind or kind != "drift")]
            fresh = [watch for watch in fresh if not any(watch.key in issue.watches for issue in told)]
        if fresh and (kind != "common_shift" or 2 * len(fresh) > len(watches)):
            enter(kind, text if len(fresh) == len(watches) else f"{text} Of these, new: {tonight.named(fresh)}.", fresh)
    return added


def _covers(issue: Issue, watch: Watch) -> bool:
    """A common shift is judged as a whole, so it does not cover a row that has gone well beyond it."""
    known = issue.watches.get(watch.key)
    if known is None or (known.batch_size, known.hardware) != (watch.batch_size, watch.hardware):
        return False
    return issue.kind != "common_shift" or (watch.bad or 0) <= (known.bad or 0) * (1 + 2 * BEYOND_NOISE)


class _Tonight:
    def __init__(self, comparison: Comparison, history: History | None, cleared: Callable[[str], set[Key]]) -> None:
        self.result, self.history, self.cleared = comparison, history, cleared
        self.levels, self.before = levels_of(comparison.target), levels_of(comparison.baseline)
        judged = [(key[:2], level) for key, level in self.levels.items() if key.metric not in DIAGNOSTICS]
        self.working = {pair for pair, level in judged if level.status == OK} - {
            p for p, level in judged if level.failed
        }
        self.series = {key: row for row, key in enumerate(history.keys) if history.states[row, -1]} if history else {}

    def named(self, watches: list[Watch]) -> str:
        names = list(dict.fromkeys(self.result.name(watch.key.case, watch.key.backend) for watch in watches))
        return listed(names, 5, "; ")

    def standing(self, watch: Watch) -> tuple[float, float, float] | None:
        """How far the row is from its good value tonight, how far it was, and how much of that may be noise."""
        level = self.levels.get(watch.key)
        if watch.good is None or watch.bad is None or level is None or level.value is None:
            return None
        if level.status != OK or (level.batch_size, level.hardware) != (watch.batch_size, watch.hardware):
            return None
        if level.unit == "count":
            return (level.value - watch.good) * math.copysign(1, watch.bad - watch.good), abs(watch.bad - watch.good), 0
        if min(level.value, watch.good, watch.bad) <= 0:
            return None
        was = math.log(watch.bad / watch.good)
        threshold = self.result.thresholds.of(watch.key.metric, level.unit)
        spread = self.history.spreads[self.series[watch.key]] if self.history and watch.key in self.series else math.nan
        known = max(math.log1p(min(threshold, BEYOND_NOISE)), 2 * spread)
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
        further = [w for w, (now, was, noise) in standings.items() if now > was + noise and self.standing(w)]
        worse = [w._replace(bad=self.levels[w.key].value) for w in further if self.holds(w, standings[w][2])]
        if len(recovered) == len(issue.watches):
            yield "fixed", {}
        elif recovered:
            yield "recovered", {"rows": [watch.to_json() for watch in recovered]}
        if worse:
            sizes = ", ".join(self.change(watch) for watch in worse[:5])
            text = f"Worse again, and now {sizes} against the level before {issue.since}: {self.named(worse)}."
            yield "worse", {"text": text, "rows": [watch.to_json() for watch in worse]}

    def holds(self, watch: Watch, noise: float) -> bool:
        """Whether a row's further move is more than one odd night: tonight's comparison says so, or it has lasted."""
        row = self.result.by_key.get(watch.key)
        if row and (row.verdict == "regression" or "not_reproduced" in row.flags):
            return row.verdict == "regression"
        if not (self.history and watch.key in self.series and watch.good and watch.bad):
            return False
        beyond = (self.history.logs[self.series[watch.key], -SETTLED_RUNS:] - math.log(watch.bad)) * (
            watch.bad - watch.good
        )
        return bool((beyond / abs(watch.bad - watch.good) > noise).all())

    def watch(self, row: Row) -> Watch | None:
        """Its values are the nightly runs' own, even where a paired run gave the size of the change."""
        if row.verdict in ("broke", "removed", "added", "still_failing"):
            return Watch(row.level.key._replace(metric=""))
        now, then = self.levels.get(row.level.key), self.before.get(row.key) or row.before
        if row.verdict != "regression" or not now or not then or then.value is None or now.value is None:
            return None
        good, bad = then.value, now.value if row.change is None else then.value * (1 + row.change)
        if self.result.baseline.machine != self.result.target.machine and row.unit != "count":
            if row.evidence != "paired" or not row.change:
                return None  # one machine against another
            good, bad = now.value / (1 + row.change), now.value
        return Watch(now.key, good, bad, now.batch_size, now.hardware)

    def change(self, watch: Watch) -> str:
        assert watch.good is not None and watch.bad is not None
        counted = self.levels[watch.key].unit == "count"
        return f"{watch.good:g} → {watch.bad:g}" if counted else percent(watch.bad / watch.good - 1)

    def findings(self, today: str) -> Iterator[tuple[str, str, list[Watch], str]]:
        """Kind, text, rows, and for those that only the history shows, the day on which they began."""
        for finding in self.result.findings:
            rows = [row for row in finding.rows if row.metric != "speedup"] or finding.rows
            own = {watch.key: watch for row in rows if finding.kind in KINDS and (watch := self.watch(row))}
            if finding.kind != "common_shift" or 2 * len(own) > len(rows):  # else it may be only a bad night
                yield finding.kind, finding.text, list(own.values()), ""
        if self.history is None:
            return
        found = self.history.changes.query("verdict == 'regression'")
        found = found[found["runs_since"] >= SETTLED_RUNS]
        for (date, kind, metric, _), rows in found.groupby(["date", "kind", "metric", found["series"] < 0]):
            if not kind.endswith("drift") and days_between(date, today) > RECENT_DAYS:
                continue
            held = [(row, watches) for row in rows.itertuples() if (watches := list(self.held(row)))]
            sizes = (f"{self.history.title(row.series, metric)} {percent(row.change)}" for row, _ in held)
            what = "Slow drift" if kind.endswith("drift") else "A step"
            text = f"{what} since {date}, seen in the history: {listed(sizes, separator='; ')}."
            named = "common_shift" if kind.startswith("common") else "drift" if kind == "drift" else "regression"
            yield named, text, [watch for _, watches in held for watch in watches], date

    def held(self, change: Any) -> Iterator[Watch]:
        """The rows of a change in the history, unless it is too small, has gone back, or a paired run cleared it."""
        assert self.history
        history, watches = self.history, []
        cleared = set().union(*map(self.cleared, history.runs["name"][change.position :][:SETTLED_RUNS]))
        for key, series in self.series.items():
            if series == change.series or (change.series < 0 and key.metric == change.metric):
                level, end = self.levels.get(key), change.position + change.kind.endswith("drift")
                earlier = [value for value in history.values[series, :end] if value > 0][-5:]
                if level and earlier and key not in cleared:
                    limits = self.result.thresholds._replace(latency=self.result.asked or 0.0)
                    if abs(math.log1p(change.change)) > math.log1p(limits.of(key.metric, level.unit)):
                        good = float(median(earlier))
                        watches.append(Watch(key, good, good * (1 + change.change), level.batch_size, level.hardware))
        standings = {watch: found for watch in watches if (found := self.standing(watch))}
        if standings and median(now / was for now, was, _ in standings.values()) > 0.5:
            yield from standings
