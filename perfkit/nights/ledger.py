"""The ledger: what has happened to each finding, as lines of text that are only ever added."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from perfkit.case import CASE, Case, Key
from perfkit.errors import PerfkitError

EVENTS = ("found", "worse", "recovered", "accepted", "fixed")  # in their order within one day
HEADER = "# perfkit ledger 1: ID DATE EVENT FACTS. Lines may be in any order; in a merge, keep both sides.\n"
_CONFLICT_MARK = re.compile(r"<{7}|={7}|>{7}|\|{7}")
_REQUIRED = {"found": ("job", "kind", "text"), "worse": ("text",), "accepted": ("why",)}


class Watch(NamedTuple):
    """One row of a finding. A failure has no values, and is of the case and backend as a whole."""

    key: Key
    good: float | None = None
    bad: float | None = None
    batch_size: str = ""  # the values hold for this size, on this hardware
    hardware: str = ""
    since: str = ""  # the date of the first run at the bad value
    runs: int = 0  # how many runs the good value rests on; 0 if that is not known

    def to_json(self) -> dict[str, Any]:
        fields = {**self.key.case._asdict(), "backend": self.key.backend, "metric": self.key.metric}
        fields |= {"batch_size": self.batch_size, "hardware": self.hardware, "good": self.good, "bad": self.bad}
        fields |= {"since": self.since, "runs": self.runs or None}
        return {name: value for name, value in fields.items() if value not in ("", None)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Watch:
        case = Case(*(str(data.get(name, "")) for name in CASE))
        good, bad = (float(data[name]) if "good" in data else None for name in ("good", "bad"))
        key = Key(case, str(data.get("backend", "")), str(data.get("metric", "")))
        batch_size, hardware, since = (str(data.get(name, "")) for name in ("batch_size", "hardware", "since"))
        return cls(key, good, bad, batch_size, hardware, since, int(data.get("runs", 0)))


class NewFinding(NamedTuple):
    """What a night has to tell, before it has an ID."""

    kind: str
    watches: list[Watch]
    remark: str  # what the text says besides naming the rows
    worsens: str = ""  # the ID of the open finding whose rows these are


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
    watches: dict[Key, Watch] = field(default_factory=dict)  # the rows that have not recovered
    size: int = 0  # how many it began with
    worse: str = ""  # the last day on which it got worse
    fixed: str = ""
    accepted: bool = False
    why: str = ""
    link: str = ""
    remark: str = ""  # what `text` says besides naming the rows
    began: dict[Key, str] = field(default_factory=dict)  # each row that it has had -> its first bad night
    recovered: dict[Key, str] = field(default_factory=dict)  # the rows that have recovered -> when

    def open_watches(self) -> list[Watch]:
        return [] if self.fixed else list(self.watches.values())

    def state(self, today: str) -> str:
        if self.fixed:
            return "fixed"
        if self.accepted:
            return "accepted"
        if self.since == today:
            return "new"
        return "worse" if self.worse == today else "ongoing"


def replay(events: Iterable[Event]) -> list[Issue]:
    """What the events come to, oldest first. Their order in the file does not matter."""
    issues: dict[str, Issue] = {}
    for id, date, what, facts in sorted(events, key=lambda event: (event.date, EVENTS.index(event.what))):
        rows = map(Watch.from_json, facts.get("rows", []))
        watches = {watch.key: watch._replace(since=watch.since or date) for watch in rows}
        if what == "found":
            found = Issue(id, facts["job"], facts["kind"], facts["text"], date, watches, len(watches))
            found.began = {key: watch.since for key, watch in watches.items()}
            found.remark = str(facts.get("remark", ""))
            issues.setdefault(id, found)
        elif (issue := issues.get(id)) is None:
            continue
        elif what == "worse":
            issue.watches |= watches
            issue.worse, issue.accepted, issue.text = date, False, facts["text"]
        elif what == "recovered":
            issue.watches = {key: watch for key, watch in issue.watches.items() if key not in watches}
            issue.recovered |= dict.fromkeys(watches, date)
            issue.text = str(facts.get("text", issue.text))
        elif what == "accepted":
            issue.accepted, issue.why, issue.link = True, facts["why"], facts.get("link", "")
        else:
            issue.fixed = date
            issue.recovered |= dict.fromkeys(issue.watches, date)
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
            list(map(Watch.from_json, event.facts.get("rows", [])))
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
