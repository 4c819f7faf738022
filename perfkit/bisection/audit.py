"""Check a published bisection against the signals that it is meant to explain."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from perfkit.comparison.findings import FindingRules
from perfkit.comparison.results import MOVED, Comparison, Finding, Row, Supplement
from perfkit.records import Notice
from perfkit.reporting.markup import Cell, Table
from perfkit.reporting.tables import model_cell
from perfkit.units import MISSING, count, listed, percent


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


def blames(result: Comparison) -> list[Blame]:
    """Every signal that a blamed pair moves by the bisection's threshold or more, in either direction."""
    bisection = result.target.details.get("bisection") or {}
    threshold = bisection.get("threshold")
    size = math.log1p(
        threshold / 100 if isinstance(threshold, (int, float)) and threshold > 0 else result.thresholds.latency
    )
    signals = {row.level.label: row for row in result.having("regression", "improvement", "broke", "fixed")}
    found = []
    for pair in bisection.get("result", []):
        before, after = (digest(pair.get(f"commit{side}_digest")) for side in (1, 2))
        for label in (label for label in before if label in after and label in signals):  # their keys can differ
            row, old, new = signals[label], before[label], after[label]
            commits = str(pair.get("commit1", "")), str(pair.get("commit2", ""))
            if row.change is not None and all(isinstance(value, (int, float)) and value > 0 for value in (old, new)):
                if abs(math.log(new / old)) >= size:
                    found.append(Blame(row, *commits, new / old - 1, (new > old) == (row.change > 0)))
            elif row.change is None and old != new:
                found.append(Blame(row, *commits, None, True))
    return found


def digest(given: Any) -> dict[str, Any]:
    """Test -> value. The later bisector wraps that in a whole metrics object."""
    inner = given.get("metrics", given) if isinstance(given, dict) else None
    return inner if isinstance(inner, dict) else {}


class Audit(Supplement):
    """What the bisection in a published report explains."""

    def __init__(self, result: Comparison) -> None:
        self.result = result

    @classmethod
    def of(cls, result: Comparison) -> Audit | None:
        return cls(result) if result.target.details.source_text.bisection else None

    def findings(self, rules: FindingRules) -> list[Finding]:
        return [finding for finding in self._findings(rules) if finding.rows]

    def _findings(self, rules: FindingRules) -> Iterator[Finding]:
        """A blamed commit that contradicts its signal also adds a warning to the comparison."""
        found = blames(self.result)
        for commit in dict.fromkeys(blame.commit for blame in found if blame.agrees):
            own = [blame for blame in found if blame.commit == commit and blame.agrees]
            shares = sorted(round(100 * blame.share) for blame in own if blame.share is not None)
            size = (
                f", with {listed(map(str, [shares[0], shares[-1]]), separator=' to ')}% of the size" if shares else ""
            )
            rows = sorted((blame.row for blame in own), key=lambda row: -abs(row.harm))
            devices = {row.case.device for row in rows}
            signals = count(len(rows), f"{devices.pop().upper()} signal".strip() if len(devices) == 1 else "signal")
            yield Finding(
                "culprit", f"Commit {commit} explains {signals}{size}: {rules.examples(rows)}.", rules.claim(rows)
            )
        for blame in (blame for blame in found if not blame.agrees):
            text = (
                f"The bisection blames {blame.commit} for {rules.example(blame.row)}, but that commit moves it "
                f"the other way ({percent(blame.change)}). It is no culprit; the test is probably noisy."
            )
            short = f"The bisection's commit {blame.commit} moves {rules.name(blame.row.case)} against its signal."
            self.result.warnings.append(Notice("bisection_contradicts", short))
            yield Finding("bisection_contradicts", text, rules.claim([blame.row]))
        rows = rules.take(lambda row: row.verdict in MOVED)
        yield Finding("unexplained", f"No commit explains {count(len(rows), 'signal')}: {rules.examples(rows)}.", rows)


def audit_table(result: Comparison) -> Table:
    lines: Iterable[list[str | Cell]] = (
        [
            blame.commit,
            model_cell(result, blame.row.case),
            blame.row.backend,
            percent(blame.row.change),
            percent(blame.change),
            MISSING if blame.share is None or not blame.agrees else f"{blame.share:.0%}",
            Cell("✓ explains it", tone="good") if blame.agrees else Cell("✕ moves the other way", tone="bad"),
        ]
        for blame in blames(result)
    )
    return Table(["Commit", "Model", "Backend", ">Signal", ">At that commit", ">Share of the signal", "Audit"], lines)
