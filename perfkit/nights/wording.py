"""A ledger finding in words. The text is made from the finding's own rows, so it names no other."""

from __future__ import annotations

import math
import re
from statistics import median

from perfkit.case import Namer
from perfkit.comparison.build_names import main_commit
from perfkit.metrics import metric_info
from perfkit.nights.ledger import Watch
from perfkit.records import Run
from perfkit.units import count, listed, percent

_FAILURES = {
    "outage": "One outage: {models} stopped working",
    "broke": "New failure of {models}",
    "backend_unavailable": "A backend or metric is not available for {models}",
    "added_failing": "New and failing, {models}",
    "removed": "No longer run, {models}",
}


def describe(kind: str, watches: list[Watch], name: Namer) -> str:
    """What its rows have in common, and the largest changes."""
    if kind in _FAILURES:
        models = count(len({(watch.key.case.suite, watch.key.case.model) for watch in watches}), "model")
        return (
            f"{_FAILURES[kind].format(models=models)}: {listed((_named(watch, name) for watch in watches), 5, '; ')}."
        )
    ordered = sorted(watches, key=_size, reverse=True)
    examples = listed((f"{_named(watch, name)} {_change(watch)}" for watch in ordered), 5, "; ")
    if kind == "common_shift":
        size = median(map(_size, watches))
        how = f"got slower together, by {percent(size - 1)} at the median" if math.isfinite(size) else "fell to 0"
        return f"{count(len(watches), 'result')} {how}: {examples}."
    cases = count(len({watch.key.case for watch in watches}), "case")
    if kind == "drift":
        return f"Slow drift in {cases}: {examples}."
    if all(watch.key.metric == "latency" for watch in watches):
        return f"{cases} got slower: {examples}."
    return f"{cases} got worse: {examples}."


def between(last_good: Run, first_bad: Run) -> str:
    """The sentence that gives the range to bisect."""
    text = f"It came after {last_good.day or last_good.name}, and by {first_bad.day or first_bad.name}"
    good, bad = main_commit(last_good), main_commit(first_bad)
    return f"{text}: commits {good[:10]}..{bad[:10]}." if good and bad and good != bad else f"{text}."


def days_in(text: str) -> tuple[str, str]:
    """The last good day and the first bad one, as a finding's text gives them. Either may be empty."""
    days = re.search(r"It (?:came after|has crept up since) (\d{4}-\d\d-\d\d)(?:, and by (\d{4}-\d\d-\d\d))?", text)
    return (days[1], days[2] or "") if days else ("", "")


def _named(watch: Watch, name: Namer) -> str:
    metric = "" if watch.key.metric == "latency" else metric_info(watch.key.metric).title
    return name(watch.key.case, watch.key.backend, metric)


def _size(watch: Watch) -> float:
    """How many times worse it got."""
    low, high = sorted((watch.good or 0.0, watch.bad or 0.0))
    return high / low if low > 0 else math.inf


def _change(watch: Watch) -> str:
    assert watch.good is not None and watch.bad is not None
    if metric_info(watch.key.metric).unit == "count" or not (watch.good and watch.bad):
        return f"{watch.good:g} → {watch.bad:g}"
    return percent(watch.bad / watch.good - 1)
