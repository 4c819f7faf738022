"""The ledger: what has happened to each finding, as lines of text that are only ever added."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from perfkit.case import CASE, Case, Key
from perfkit.errors import PerfkitError
from perfkit.reporting.anchors import slug

EVENTS = ("found", "recovered", "worse", "accepted", "fixed")  # in their order within one day
HEADER = "# perfkit ledger 1: ID DATE EVENT FACTS. Lines may be in any order; in a merge, keep both sides.\n"
_CONFLICT_MARK = re.compile(r"<{7}|={7}|>{7}|\|{7}")
_REQUIRED = {"found": ("job", "kind", "text"), "worse": ("text",), "accepted": ("why",)}


class Row(NamedTuple):
    """One step of one result. A failure has no values, and with no metric it is of the case and backend as a whole."""

    key: Key
    good: float | None = None
    bad: float | None = None
    batch_size: str = ""  # the values hold for this size, on this hardware
    hardware: str = ""
    after: str = ""  # the last good night, with its run and commit; earlier releases did not keep these
    good_run: str = ""
    good_commit: str = ""
    since: str = ""  # the first bad night, likewise
    bad_run: str = ""
    bad_commit: str = ""
    recovered: str = ""  # the night on which it did; that is an event of its own

    @property
    def is_failure(self) -> bool:
        return self.good is None

    def continues(self, other: Row) -> bool:
        """Whether both are of one series, or are failures of one thing."""
        setups = {(row.key, row.is_failure, row.batch_size, row.hardware) for row in (self, other)}
        return len(setups) == 1

    def to_json(self) -> dict[str, Any]:
        fields = {**self.key.case._asdict(), **self.key._asdict(), **self._asdict()}
        return {
            name: value for name, value in fields.items() if value not in ("", None) and name not in ("key", "case")
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Row:
        case = Case(*(str(data.get(name, "")) for name in CASE))
        good, bad = (float(data[name]) if "good" in data else None for name in ("good", "bad"))
        key = Key(case, str(data.get("backend", "")), str(data.get("metric", "")))
        return cls(key, good, bad, *(str(data.get(name, "")) for name in cls._fields[3:]))


def latest_of(rows: Iterable[Row]) -> list[Row]:
    """One row for each result: its latest step, with the good value from before its first."""
    found: dict[Key, Row] = {}
    for row in rows:
        found[row.key] = row._replace(good=found.get(row.key, row).good)
    return list(found.values())


class Event(NamedTuple):
    id: str
    date: str
    what: str  # one of EVENTS
    facts: dict[str, Any]


@dataclass
class Issue:
    """A finding over its whole life."""

    id: str
    job: str
    kind: str
    text: str
    since: str
    rows: list[Row]  # oldest first; none for a condition of the job as a whole
    remark: str = ""  # what `text` says besides naming the rows
    was_over: bool = False  # by the time that it could be told, as a night on which the job did not run is
    worse: str = ""  # the last day on which it got worse
    fixed: str = ""
    accepted: bool = False
    why: str = ""
    link: str = ""

    @property
    def open_rows(self) -> list[Row]:
        return [row for row in self.rows if not row.recovered]

    @property
    def latest_rows(self) -> list[Row]:
        return latest_of(self.open_rows)

    @property
    def headline(self) -> str:
        return self.text.partition(". ")[0].removesuffix(".") + "."

    def is_news(self, today: str) -> bool:
        return today in (self.since, self.worse) and (self.was_over or not self.fixed) and not self.accepted

    def state(self, today: str) -> str:
        if self.fixed:
            return "fixed"
        if self.accepted:
            return "accepted"
        if self.since == today:
            return "new"
        return "worse" if self.worse == today else "ongoing"


def finding_page(issue: Issue) -> str:
    """Its path in the site."""
    return f"findings/{slug(issue.id)}.html"


def replay(events: Iterable[Event]) -> list[Issue]:
    """What the events come to, oldest first. Their order in the file does not matter."""
    issues: dict[str, Issue] = {}
    for id, date, what, facts in sorted(events, key=lambda event: (event.date, EVENTS.index(event.what))):
        rows = [row._replace(since=row.since or date) for row in map(Row.from_json, facts.get("rows", []))]
        if what == "found":
            remark, was_over = str(facts.get("remark", "")), bool(facts.get("was_over"))
            issues.setdefault(id, Issue(id, facts["job"], facts["kind"], facts["text"], date, rows, remark, was_over))
        elif (issue := issues.get(id)) is None:
            continue
        elif what == "worse":
            issue.rows += rows
            issue.worse, issue.accepted, issue.text = date, False, facts["text"]
        elif what == "accepted":
            issue.accepted, issue.why, issue.link = True, facts["why"], facts.get("link", "")
        else:
            keys = {row.key for row in (issue.rows if what == "fixed" else rows)}
            issue.rows = [
                row._replace(recovered=row.recovered or date) if row.key in keys else row for row in issue.rows
            ]
            issue.text = str(facts.get("text", issue.text))
            issue.fixed = date if what == "fixed" else issue.fixed
    return list(issues.values())


def parse(text: str, where: str) -> list[Event]:
    """The marks of an unresolved git conflict are passed over, since both its sides are wanted."""
    if (version := re.search(r"^# perfkit ledger (\d+)", text, re.MULTILINE)) and version[1] != "1":
        raise PerfkitError(f"{where} has ledger format {version[1]}, and this version reads 1. Upgrade perfkit.")
    events = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.startswith("#") or _CONFLICT_MARK.match(line):
            continue
        try:
            id, date, what, facts = line.split(maxsplit=3)
            event = Event(id, datetime.date.fromisoformat(date).isoformat(), what, dict(json.loads(facts)))
            if what not in EVENTS or not all(isinstance(event.facts[name], str) for name in _REQUIRED.get(what, ())):
                raise ValueError(f"it is not one of the events {', '.join(EVENTS)}")
            list(map(Row.from_json, event.facts.get("rows", [])))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise PerfkitError(
                f"{where}, line {number}, cannot be read ({type(error).__name__}: {error}). "
                "Fix the line, or restore the file from git."
            ) from None
        events[_line(event)] = event
    return list(events.values())


def dump(events: Iterable[Event]) -> str:
    """Sorted by ID, which is a hash, so that what two branches add seldom lands in one place."""
    ordered = sorted(events, key=lambda event: (event.id, event.date, EVENTS.index(event.what)))
    return HEADER + "".join(dict.fromkeys(map(_line, ordered)))


def _line(event: Event) -> str:
    return f"{event.id} {event.date} {event.what} {json.dumps(event.facts, ensure_ascii=False)}\n"
