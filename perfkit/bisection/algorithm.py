"""The bisection algorithm: narrow each test's change down to the commits that hold it. It does no I/O.

A test is one case, backend and metric. A place is the index of a build or commit, from 0 at the good end.
A row is one of a comparison's frame, as `itertuples` gives it; None stands for one that the comparison lacks.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from perfkit.case import Key, keys_in
from perfkit.comparison.comparing import Comparison

ATTEMPTS = 3  # each has twice the budget of the one before
MOST = 2 / 3  # a half with this share of the whole change is followed, even if it is under the threshold
WHOLE_NUMBER_THRESHOLD = 0.5  # counts and statuses change by 1 or not at all


def rows_by_key(rows: pd.DataFrame) -> dict[Key, Any]:
    return dict(zip(keys_in(rows), rows.itertuples(), strict=True))


class OutOfTime(Exception):
    """Raised in place of a measurement or a build, once the search's time is up."""


class Effect(NamedTuple):
    """A change and its interval, positive in the direction that is searched for.

    It is a log ratio, a difference of counts, or 1 for a change of status.
    """

    size: float
    low: float
    high: float

    @classmethod
    def exactly(cls, size: float) -> Effect:
        return cls(size, size, size)


class TrackedTest(NamedTuple):
    """A test that differs between the two ends, and so is searched for."""

    key: Key
    row: Any  # between the two ends
    sign: float  # 1 if it rose or broke, -1 if it fell or was fixed
    threshold: float  # in the units of an Effect

    @classmethod
    def of(cls, key: Key, row: Any) -> TrackedTest:
        if row.verdict == "broke":
            return cls(key, row, 1, WHOLE_NUMBER_THRESHOLD)
        if row.verdict == "fixed":
            return cls(key, row, -1, WHOLE_NUMBER_THRESHOLD)
        sign = math.copysign(1, row.new - row.old)
        return cls(key, row, sign, WHOLE_NUMBER_THRESHOLD if row.unit == "count" else row.limit)

    def effect(self, row: Any) -> Effect | None:
        """None if one side cannot be judged for this test, as when it fails for another reason.

        A commit may change the outputs as well as the time, so a row whose outputs differ has an effect too.
        """
        if row is None or pd.isna(row.old_status) or pd.isna(row.new_status):
            return None
        if self.row.verdict in ("broke", "fixed"):
            return self._status_effect(row)
        if not row.is_comparable or row.verdict == "broke" or math.isnan(row.new - row.old):
            return None
        if row.unit == "count":
            return Effect.exactly(self.sign * (row.new - row.old))
        size = 0.0 if math.isnan(row.change) else self.sign * _log_ratio(row.change)
        if math.isnan(row.low) or math.isnan(row.high):
            return Effect(size, -math.inf, math.inf)
        low, high = sorted([self.sign * _log_ratio(row.low), self.sign * _log_ratio(row.high)])
        return Effect(size, low, high)

    def _status_effect(self, row: Any) -> Effect | None:
        followed = _failure(self.row.old_status, self.row.old_reason)
        if self.row.verdict == "broke":
            followed = _failure(self.row.new_status, self.row.new_reason)
        if row.old_failed and _failure(row.old_status, row.old_reason) != followed:
            return None
        if row.new_failed and _failure(row.new_status, row.new_reason) != followed:
            return None
        return Effect.exactly(self.sign * (row.new_failed - row.old_failed))

    def settled(self, row: Any, size: float) -> bool:
        """Whether `row` surely has some of a change of `size`, or surely too little of it to matter."""
        effect = self.effect(row)
        return effect is None or effect.low > 0 or effect.high < min(self.threshold, size / 2)


def _log_ratio(change: float) -> float:
    return math.log1p(change) if change > -1 else -math.inf


def _failure(status: str, reason: str) -> str:
    """What two failures must share to be the same: their status, and for errors the type of the exception."""
    return f"error: {reason.partition(':')[0]}" if status == "error" else status


class Observation(NamedTuple):
    """One test, measured between two places."""

    left: int
    right: int
    stage: str  # ends, step or check
    key: Key
    row: Any


class Answer(NamedTuple):
    """`culprit` is one confirmed commit, and `range` a confirmed stretch whose inner commits cannot be measured.

    `drift` is a stretch of changes that are each too small, and `unsettled` one that the noise kept from narrowing.
    """

    kind: str
    key: Key
    left: int
    right: int
    share: float  # of the change between the ends
    row: Any = None  # between `left` and `right`, where that was measured afresh


class Span(NamedTuple):
    """Two places, and so the commits after the left one up to the right one."""

    left: int
    right: int


class Portion(NamedTuple):
    """As much of a test's change as one span holds."""

    test: TrackedTest
    size: float

    @property
    def key(self) -> Key:
        return self.test.key

    def settled_by(self, row: Any) -> bool:
        return self.test.settled(row, self.size)

    def mostly_outside(self, row: Any) -> bool:
        """Whether `row` surely has less than half of it."""
        effect = self.test.effect(row)
        return effect is not None and effect.high < self.size / 2


class Halves(NamedTuple):
    """How much of a change each half of a span holds."""

    first: float
    second: float


# For each test, whether a row tells enough for its measuring to stop.
StopConditions = dict[Key, Callable[[Any], bool]]
# (left, right, stage, attempt, rules) -> the paired comparison of the two places
Measure = Callable[[int, int, str, int, StopConditions], Comparison]


class Search:
    def __init__(self, measure: Measure, usable: Callable[[int], bool]) -> None:
        self.measure = measure
        self.usable = usable  # builds a commit, and says whether that worked
        self.observations: list[Observation] = []
        self.answers: list[Answer] = []
        self.unfit: dict[Key, set[int]] = defaultdict(set)  # places that build, but are of no use to that test
        self._totals: dict[Key, float] = {}  # the size of each change between the ends
        self._too_small: dict[Key, dict[Span, float]] = defaultdict(dict)  # portions that were not followed

    def run(self, last: int, tests: Sequence[TrackedTest]) -> None:
        """Search places 0 to `last`, breadth first. Tests that are in the same span share each measurement."""
        for test in tests:
            effect = test.effect(test.row)
            assert effect
            self._totals[test.key] = effect.size
        whole = [Portion(test, self._totals[test.key]) for test in tests]
        queue = deque([(Span(0, last), whole)])
        while queue:
            span, portions = queue.popleft()
            known = len(self.answers)
            try:
                queue += self._narrow(span, portions)
            except OutOfTime:
                answered = {answer.key for answer in self.answers[known:]}
                for portion in portions:
                    if portion.key not in answered:
                        self._answer("unsettled", portion.key, span, portion.size)
        for test in tests:
            self._look_for_drift(test)

    def _narrow(self, span: Span, portions: list[Portion]) -> list[tuple[Span, list[Portion]]]:
        """Answer for the portions that can go no further, and return the spans in which the others go on."""
        by_middle: dict[int | None, list[Portion]] = defaultdict(list)
        for portion in portions:
            by_middle[self._middle(span, portion.key)].append(portion)
        onward: list[tuple[Span, list[Portion]]] = []
        for middle, group in by_middle.items():
            if middle is None:
                self._confirm(span, group)
            else:
                onward += self._split(span, middle, group).items()
        return [(next_span, remaining) for next_span, remaining in onward if remaining]

    def _answer(self, kind: str, key: Key, span: Span, size: float, row: Any = None) -> None:
        self.answers.append(Answer(kind, key, span.left, span.right, size / self._totals[key], row))

    def _middle(self, span: Span, key: Key) -> int | None:
        """The place nearest to the middle at which the test can be measured, if there is one."""
        middle = (span.left + span.right) / 2
        for place in sorted(range(span.left + 1, span.right), key=lambda place: abs(place - middle)):
            if place not in self.unfit[key] and self.usable(place):
                return place
        return None

    def _compare(self, span: Span, stage: str, portions: Iterable[Portion]) -> dict[Key, Any]:
        """An unsettled test gets more samples. One that is still unsettled is left out.

        After the last attempt it is enough to know that most of the change lies elsewhere, so that the search goes on.
        """
        waiting = list(portions)
        settled: dict[Key, Any] = {}
        for attempt in range(ATTEMPTS):
            if not waiting:
                break
            rules: StopConditions = {portion.key: portion.settled_by for portion in waiting}
            rows = rows_by_key(self.measure(span.left, span.right, stage, attempt, rules).frame)
            is_last = attempt == ATTEMPTS - 1
            for portion in waiting:
                row = rows.get(portion.key)
                if row is not None:
                    self.observations.append(Observation(span.left, span.right, stage, portion.key, row))
                if portion.settled_by(row) or (is_last and portion.mostly_outside(row)):
                    settled[portion.key] = row
            waiting = [portion for portion in waiting if portion.key not in settled]
        return settled

    def _split(self, span: Span, middle: int, portions: list[Portion]) -> dict[Span, list[Portion]]:
        """The spans in which the search goes on: either half, or the whole again around another middle."""
        first = Span(span.left, middle)
        second = Span(middle, span.right)
        onward: dict[Span, list[Portion]] = {first: [], second: [], span: []}
        halves: dict[Key, Halves] = {}
        in_both = []

        rows = self._compare(first, "step", portions)
        for portion in portions:
            if portion.key not in rows:
                self._answer("unsettled", portion.key, span, portion.size)
                continue
            effect = portion.test.effect(rows[portion.key])
            if effect is None:
                self.unfit[portion.key].add(middle)
                onward[span].append(portion)
                continue
            # The second half holds the rest. If that is neither all nor nothing, it is measured too.
            rest = portion.size - effect.size
            if effect.low > 0 and rest > min(MOST * portion.test.threshold, portion.size / 3):
                halves[portion.key] = Halves(effect.size, rest)
                in_both.append(portion)
            elif effect.low > 0:
                halves[portion.key] = Halves(effect.size, 0.0)
            else:
                halves[portion.key] = Halves(0.0, rest)

        rows = self._compare(second, "step", in_both)
        for portion in in_both:
            effect = portion.test.effect(rows.get(portion.key))
            if effect is None:
                continue
            if effect.low > 0:
                halves[portion.key] = Halves(halves[portion.key].first, effect.size)
            else:  # it has none after all, so the first half was underrated, and holds the whole
                halves[portion.key] = Halves(portion.size - max(effect.size, 0), 0.0)

        for portion in portions:
            if portion.key not in halves:
                continue
            in_one_half = 0.0 in halves[portion.key]
            whole = portion.size if in_one_half else self._totals[portion.key]
            for half, size in zip((first, second), halves[portion.key], strict=True):
                if size >= min(portion.test.threshold, MOST * whole):
                    onward[half].append(Portion(portion.test, size))
                elif size > 0:
                    self._too_small[portion.key][half] = size
        return onward

    def _confirm(self, span: Span, portions: list[Portion]) -> None:
        """With fresh samples: those that led here were chosen for showing a change."""
        rows = self._compare(span, "check", portions)
        for portion in portions:
            row = rows.get(portion.key)
            effect = portion.test.effect(row)
            if effect and effect.low > 0 and effect.size >= min(portion.test.threshold, portion.size) / 2:
                kind = "culprit" if span.right == span.left + 1 else "range"
                self._answer(kind, portion.key, span, effect.size, row)
            else:
                self._answer("unsettled", portion.key, span, portion.size)

    def _look_for_drift(self, test: TrackedTest) -> None:
        """Portions that were each too small to follow may add up to a change."""
        key = test.key
        sizes = self._too_small[key]
        total = sum(sizes.values())
        if sizes and total >= min(test.threshold, MOST * self._totals[key]):
            around = Span(min(span.left for span in sizes), max(span.right for span in sizes))
            self._answer("drift", key, around, total)
