"""Bisection: narrow each test's change down to the commits that hold it. It is handed its measuring function."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from perfkit.case import Key
from perfkit.comparison.results import COMPARED, Comparison, Row
from perfkit.values import Level

ATTEMPTS = 3  # each has twice the budget of the one before
MOST = 2 / 3  # a half with this share of a change is followed, even if it is under the threshold


class Move(NamedTuple):
    """A change in the signal's direction: a log ratio, a difference of counts, or 1 for a change of status."""

    size: float
    low: float
    high: float


class Test(NamedTuple):
    row: Row  # between the two ends
    sign: float  # of the signal
    threshold: float  # in the units of a Move

    @classmethod
    def of(cls, row: Row, ends: Comparison) -> Test:
        if row.verdict in ("broke", "fixed"):
            return cls(row, 1 if row.verdict == "broke" else -1, 0.5)
        sign = math.copysign(1, (row.new or 0) - (row.old or 0))
        return cls(row, sign, 0.5 if row.unit == "count" else math.log1p(ends.thresholds.of(row.metric, row.unit)))

    def move(self, row: Row | None) -> Move | None:
        """None if one side cannot be judged for this test, as when it fails for another reason."""
        if row is None or row.before is None or row.after is None:
            return None
        if self.row.verdict in ("broke", "fixed"):
            sought = _cause(self.row.after if self.sign > 0 else self.row.before)
            if any(side.failed and _cause(side) != sought for side in (row.before, row.after)):
                return None
            return Move(*[self.sign * (row.after.failed - row.before.failed)] * 3)
        if row.verdict not in COMPARED or row.old is None or row.new is None:
            return None
        if row.unit == "count":
            return Move(*[self.sign * (row.new - row.old)] * 3)
        ends = (-math.inf, math.inf) if row.low is None or row.high is None else map(_log, (row.low, row.high))
        return Move(self.sign * _log(row.change or 0.0), *sorted(self.sign * end for end in ends))

    def settled(self, row: Row | None, size: float) -> bool:
        """Whether `row` surely has some of a change of `size`, or surely too little of it to matter."""
        move = self.move(row)
        return move is None or move.low > 0 or move.high < min(self.threshold, size / 2)


def _log(change: float) -> float:
    return math.log1p(change) if change > -1 else -math.inf


def _cause(level: Level | None) -> tuple[str, str]:
    assert level
    return level.status, level.reason.partition(":")[0] * (level.status == "error")


class Step(NamedTuple):
    """One test, measured between two places."""

    left: int
    right: int
    stage: str  # ends, step or check
    row: Row


class Answer(NamedTuple):
    """`culprit` is one confirmed commit, and `range` a confirmed stretch whose inner commits cannot be measured.

    `drift` is a stretch of changes that are each too small, and `unsettled` one that the noise kept from narrowing.
    """

    kind: str
    key: Key
    left: int
    right: int
    share: float  # of the change between the ends
    row: Row | None = None  # between `left` and `right`, where that was measured afresh


class Lead(NamedTuple):
    test: Test
    size: float  # of the change that the stretch holds


# (left, right, stage and attempt, for each key whether a row settles it) -> their paired comparison
Measure = Callable[[int, int, str, int, dict[Key, Callable[[Row | None], bool]]], Comparison]


@dataclass
class Search:
    measure: Measure
    usable: Callable[[int], bool]  # builds a commit, and says whether that worked
    steps: list[Step] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    unfit: dict[Key, set[int]] = field(default_factory=lambda: defaultdict(set))  # built, but of no use to that test

    def run(self, last: int, tests: Sequence[Test]) -> None:
        """Search places 0 to `last`, breadth first. Tests that are in the same stretch share each measurement."""
        self.totals = {test.row.key: move.size for test in tests if (move := test.move(test.row))}
        self.small: dict[Key, list[tuple[int, int, float]]] = defaultdict(list)
        queue = deque([((0, last), [Lead(test, self.totals[test.row.key]) for test in tests])])
        while queue:
            (left, right), leads = queue.popleft()
            by_middle: dict[int | None, list[Lead]] = defaultdict(list)
            for lead in leads:
                by_middle[self._middle(left, right, lead.test.row.key)].append(lead)
            for middle, own in by_middle.items():
                if middle is None:
                    self._check(left, right, own)
                else:
                    queue += [item for item in self._split(left, middle, right, own).items() if item[1]]
        for test in tests:
            pieces = self.small[key := test.row.key]
            size = sum(piece[2] for piece in pieces)
            if pieces and size >= min(test.threshold, MOST * self.totals[key]):
                span = min(piece[0] for piece in pieces), max(piece[1] for piece in pieces)
                self.answers.append(Answer("drift", key, *span, size / self.totals[key]))

    def _middle(self, left: int, right: int, key: Key) -> int | None:
        nearest = sorted(range(left + 1, right), key=lambda place: abs(2 * place - left - right))
        return next((place for place in nearest if place not in self.unfit[key] and self.usable(place)), None)

    def _compare(self, left: int, right: int, stage: str, leads: Iterable[Lead]) -> dict[Key, Row | None]:
        """An unsettled test gets more samples. One that is still unsettled is left out."""
        open_ = {lead.test.row.key: lead for lead in leads}
        found: dict[Key, Row | None] = {}
        for attempt in range(ATTEMPTS):
            if open_:
                rules = {key: _rule(lead) for key, lead in open_.items()}
                result = self.measure(left, right, stage, attempt, rules)
                self.steps += [Step(left, right, stage, result.by_key[key]) for key in open_ if key in result.by_key]
                found |= {key: result.by_key.get(key) for key in open_ if rules[key](result.by_key.get(key))}
                open_ = {key: lead for key, lead in open_.items() if key not in found}
        return found

    def _split(self, left: int, middle: int, right: int, leads: list[Lead]) -> dict[tuple[int, int], list[Lead]]:
        """The stretches that each lead goes on in."""
        onward: dict[tuple[int, int], list[Lead]] = {(left, middle): [], (middle, right): [], (left, right): []}
        first, halves, both = self._compare(left, middle, "step", leads), {}, []
        for lead in leads:
            key = lead.test.row.key
            if key not in first:
                self.answers.append(Answer("unsettled", key, left, right, lead.size / self.totals[key]))
            elif (move := lead.test.move(first[key])) is None:
                self.unfit[key].add(middle)
                onward[left, right].append(lead)
            else:
                # The second half holds the rest. If that is neither all nor nothing, it is measured too.
                halves[key] = [move.size * (move.low > 0 or move.high < 0), lead.size - move.size]
                if move.low > 0 and halves[key][1] > min(MOST * lead.test.threshold, lead.size / 3):
                    both.append(lead)
                elif move.low > 0:
                    halves[key][1] = 0.0
        second = self._compare(middle, right, "step", both)
        for lead in both:
            if move := lead.test.move(second.get(key := lead.test.row.key)):
                # If it has none after all, the first half was underrated, and holds the whole.
                halves[key] = [halves[key][0], move.size] if move.low > 0 else [lead.size - max(move.size, 0), 0.0]
        for lead in (lead for lead in leads if lead.test.row.key in halves):
            for span, size in zip(((left, middle), (middle, right)), halves[lead.test.row.key], strict=True):
                if size >= min(lead.test.threshold, MOST * lead.size):
                    onward[span].append(Lead(lead.test, size))
                elif size > 0:
                    self.small[lead.test.row.key].append((*span, size))
        return onward

    def _check(self, left: int, right: int, leads: list[Lead]) -> None:
        """With fresh samples: those that led here were chosen for showing a change."""
        rows = self._compare(left, right, "check", leads)
        for lead in leads:
            key = lead.test.row.key
            move = lead.test.move(rows.get(key))
            if move and move.low > 0 and move.size >= min(lead.test.threshold, lead.size) / 2:
                kind = "culprit" if right == left + 1 else "range"
                self.answers.append(Answer(kind, key, left, right, move.size / self.totals[key], rows[key]))
            else:
                self.answers.append(Answer("unsettled", key, left, right, lead.size / self.totals[key]))


def _rule(lead: Lead) -> Callable[[Row | None], bool]:
    return lambda row: lead.test.settled(row, lead.size)
