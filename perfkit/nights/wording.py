"""A finding in words, made from its own rows. Its first sentence is its headline."""

from __future__ import annotations

import math
from statistics import median

from perfkit.case import Namer
from perfkit.metrics import metric_info
from perfkit.nights.ledger import Row, latest_of
from perfkit.nights.sightings import CONFIRMED, Sighting
from perfkit.units import count, listed, percent, slower_by

MOST_NAMED = 3
_FAILURES = {
    "outage": "One outage stopped {models}: {names}",
    "added_failing": "New and failing: {names}",
    "removed": "No longer run: {names}",
}


def describe(kind: str, rows: list[Row], name: Namer, remark: str) -> str:
    return " ".join(filter(None, [f"{_headline(kind, latest_of(rows), name)}.", *_ranges(kind, rows, name), remark]))


def remark(sightings: list[Sighting]) -> str:
    """What the text says besides naming the rows and their nights."""
    kind, said = sightings[0].kind, []
    if causes := listed(filter(None, (one.cause for one in sightings)), 2, "; "):
        said.append(f"Cause: {causes}.")
    if kind == "removed":
        said.append("A crash can look like this too.")
    if kind == "outage":
        said.append("Fix the job before trusting any timing.")
    remarks = dict.fromkeys(one.remark for one in sightings)
    return " ".join([*said, *(text for text in remarks if text and (text != CONFIRMED or len(remarks) == 1))])


def _headline(kind: str, rows: list[Row], name: Namer) -> str:
    if rows[0].is_failure:
        models = count(len({(row.key.case.suite, row.key.case.model) for row in rows}), "model")
        names = listed((_named(row, name) for row in rows), MOST_NAMED, "; ")
        return _FAILURES.get(kind, "New failure: {names}").format(models=models, names=names)
    rows = sorted(rows, key=size, reverse=True)
    changes = listed((f"{_named(row, name)} {_change(row)}" for row in rows), MOST_NAMED, "; ")
    if kind == "common_shift" and math.isfinite(usual := median(map(size, rows))):
        return f"{count(len(rows), 'result')} got worse together, by {percent(usual - 1)} at the median: {changes}"
    return f"Slow drift: {changes}" if kind == "drift" else changes


def _ranges(kind: str, rows: list[Row], name: Namer) -> list[str]:
    """A sentence for each range to bisect. Where there are several, each names its rows."""
    ranges: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        if row.after and kind != "outage":
            ranges.setdefault((row.after, row.since, row.good_commit, row.bad_commit), []).append(row)
    said = []
    for (after, since, good, bad), own in sorted(ranges.items())[-MOST_NAMED:]:
        subject = "It"
        if len(own) < len(rows):
            subject = f"The {'failure' if own[0].is_failure else 'step'} in {listed(_named(row, name) for row in own)}"
        commits = f": commits {good[:10]}..{bad[:10]}" if good and bad and good != bad else ""
        said.append(f"{subject} came after {after}, and by {since}{commits}.")
    return said


def _named(row: Row, name: Namer) -> str:
    metric = "" if row.key.metric in ("latency", "") else metric_info(row.key.metric).title
    return name(row.key.case, row.key.backend, metric)


def size(row: Row) -> float:
    """How many times worse it got."""
    low, high = sorted((row.good or 0.0, row.bad or 0.0))
    return high / low if low > 0 else math.inf


def _change(row: Row) -> str:
    if metric_info(row.key.metric).unit == "count" or not (row.good and row.bad):
        return f"went from {row.good:g} to {row.bad:g}"
    change = row.bad / row.good - 1
    return f"is {slower_by(change)}" if row.key.metric == "latency" else f"changed by {percent(change)}"
