"""Check a published bisection against the signals that it is meant to explain."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeGuard

import pandas as pd

from perfkit.case import CASE, Case
from perfkit.comparison.build_names import commit_link
from perfkit.comparison.findings import FindingRules
from perfkit.comparison.results import MOVED, Comparison, Finding, Row, Supplement
from perfkit.records import Notice
from perfkit.reporting.formatting import Look, signed, table
from perfkit.units import count, listed, percent


class Blame(NamedTuple):
    """What one pair of adjacent commits did to one signal."""

    row: Row
    parent: str
    commit: str
    change: float | None  # None where the pair changed a status, not a number
    agrees: bool  # it moves the way that the signal does

    @property
    def share(self) -> float | None:
        """How much of the signal the pair accounts for."""
        if self.change is None or not self.row.change or min(self.change, self.row.change) <= -1:
            return None
        return math.log1p(self.change) / math.log1p(self.row.change)


class BlamedPair(NamedTuple):
    """Two adjacent commits of a published bisection, and the value of each test at both."""

    parent: str
    commit: str
    before: dict[str, Any]  # by the test's label; the two may hold different tests
    after: dict[str, Any]

    @classmethod
    def read(cls, entry: dict[str, Any]) -> BlamedPair:
        """From an item of `result` in TorchBench's JSON, in which anything may be missing."""
        return cls(
            parent=str(entry.get("commit1", "")),
            commit=str(entry.get("commit2", "")),
            before=_digest(entry.get("commit1_digest")),
            after=_digest(entry.get("commit2_digest")),
        )


def _digest(given: Any) -> dict[str, Any]:
    """Test -> value. The later bisector wraps that in a whole metrics object."""
    inner = given.get("metrics", given) if isinstance(given, dict) else None
    return inner if isinstance(inner, dict) else {}


def _is_positive(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and value > 0


def blames(result: Comparison) -> list[Blame]:
    """Every signal that a blamed pair moves by the bisection's threshold or more, in either direction."""
    published = result.target.details.source_text.bisection or {}
    percentage = published.get("threshold")
    threshold = percentage / 100 if _is_positive(percentage) else result.thresholds.latency
    signals = {row.level.label: row for row in result.having("regression", "improvement", "broke", "fixed")}
    found = []
    for pair in map(BlamedPair.read, published.get("result", [])):
        for label, old in pair.before.items():
            if label not in pair.after or label not in signals:
                continue
            row = signals[label]
            new = pair.after[label]
            if row.change is None:
                if old != new:
                    found.append(Blame(row, pair.parent, pair.commit, change=None, agrees=True))
            elif _is_positive(old) and _is_positive(new) and abs(math.log(new / old)) >= math.log1p(threshold):
                agrees = (new > old) == (row.change > 0)
                found.append(Blame(row, pair.parent, pair.commit, new / old - 1, agrees))
    return found


class Audit(Supplement):
    """What the bisection in a published report explains."""

    def __init__(self, result: Comparison) -> None:
        self.result = result

    @classmethod
    def of(cls, result: Comparison) -> Audit | None:
        return cls(result) if result.target.details.source_text.bisection else None

    def culprit(self) -> str:
        cases: dict[str, set[Case]] = {}
        for blame in blames(self.result):
            if blame.agrees and blame.row.verdict in ("regression", "broke"):
                cases.setdefault(blame.commit, set()).add(blame.row.case)
        named = (f"commit {commit} for {count(len(own), 'case')}" for commit, own in cases.items())
        return f"The bisection blames {listed(named)}." if cases else ""

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"What the bisection shows": audit_table(self.result)}

    def findings(self, rules: FindingRules) -> list[Finding]:
        return [finding for finding in self._findings(rules) if finding.rows]

    def _findings(self, rules: FindingRules) -> Iterator[Finding]:
        """A blamed commit that contradicts its signal also adds a warning to the comparison."""
        found = blames(self.result)
        by_commit: dict[str, list[Blame]] = {}
        for blame in found:
            if blame.agrees:
                by_commit.setdefault(blame.commit, []).append(blame)
        for commit, explained in by_commit.items():
            yield _culprit(commit, explained, rules)
        for blame in found:
            if blame.agrees:
                continue
            text = (
                f"The bisection blames {blame.commit} for {rules.example(blame.row)}, but that commit moves it "
                f"the other way ({percent(blame.change)}). So it is not the cause; the test is probably noisy."
            )
            short = f"The bisection blames {blame.commit} for {rules.name(blame.row.case)}, probably wrongly."
            self.result.warnings.append(Notice("bisection_contradicts", short))
            yield Finding("bisection_contradicts", text, rules.claim([blame.row]))
        rows = rules.take(lambda row: row.verdict in MOVED)
        text = f"No commit is known for {count(len({row.case for row in rows}), 'case')}: {rules.examples(rows)}."
        yield Finding("unexplained", text, rows)


def _culprit(commit: str, explained: list[Blame], rules: FindingRules) -> Finding:
    rows = sorted((blame.row for blame in explained), key=lambda row: -abs(row.harm))
    devices = {row.case.device for row in rows}
    noun = "case"
    if len(devices) == 1:
        noun = f"{devices.pop().upper()} case".strip()
    text = f"Commit {commit} explains {count(len({row.case for row in rows}), noun)}"
    shares = [round(100 * blame.share) for blame in explained if blame.share is not None]
    if shares:
        extremes = listed([str(min(shares)), str(max(shares))], separator=" to ")
        text += f". The change at that commit is {extremes}% of the whole"
    return Finding("culprit", f"{text}: {rules.examples(rows)}.", rules.claim(rows))


def audit_table(result: Comparison) -> pd.DataFrame:
    """For each commit that a published bisection blames: whether it moves the test the way that its signal did."""
    lines = []
    for blame in blames(result):
        audit = signed("✓", "explains it") if blame.agrees else signed("✕", "moves the other way")
        share = blame.share if blame.agrees else None
        figures = [blame.row.change, blame.change, share]
        lines.append([*blame.row.case, blame.commit, commit_link(blame.commit), blame.row.backend, *figures, audit])
    return table(
        lines,
        **dict.fromkeys(CASE),
        commit="Commit",
        commit_link=None,
        backend=None,
        signal=Look("Whole change", "%"),
        at_commit=Look("At that commit", "%"),
        share=Look("Share of the change", "{:.0%}"),
        audit="Audit",
    )
