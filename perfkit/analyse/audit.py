"""Check a published bisection against the signals that it is meant to explain."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from perfkit.analyse.results import Comparison, Row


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
