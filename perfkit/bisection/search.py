"""Narrow each test's change down to the commits that hold it. This does no I/O; docs/statistics.md has its rules.

A test is one case, backend and metric. A place is the index of a build or commit, from 0 at the good end.
A row is one of a comparison's frame, as `itertuples` gives it; None stands for one that the comparison lacks.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from perfkit.bisection.builds import Line
from perfkit.case import Key
from perfkit.details import SearchAnswer

STATUS_CHANGES = ("broke", "fixed")
MOST = 2 / 3  # the share at which a part counts as nearly the whole
TRUSTED = 1.5  # thresholds; a smaller rest may be only noise in the estimates, so its half is measured

Rows = dict[Key, Any]
Sizes = dict[Key, float]  # how much of each test's change a stretch holds
IsSettled = Callable[[Key, Any], bool]  # whether a test's row tells enough for its measuring to stop
# (left, right, stage, tests, is_settled) -> the row of each test, or of none if time is up
Measure = Callable[[int, int, str, list[Key], IsSettled], Rows]


class Effect(NamedTuple):
    """A log ratio, a difference of counts, or 1 for a change of status, with its interval. Without one, that is NaN."""

    size: float
    low: float
    high: float


def effect_of(row: Any, ends: Any) -> Effect | None:
    """Positive if `row` moved the way that `ends` did. None if a side is of no use, as when it fails in another way."""
    if row is None or pd.isna(row.old_status) or pd.isna(row.new_status):
        return None
    if ends.verdict in STATUS_CHANGES:
        size = (row.new_failed - row.old_failed) * (1 if ends.verdict == "broke" else -1)
        return Effect(size, size, size) if _failures(row) <= _failures(ends) else None
    if not row.is_comparable or row.verdict == "broke":
        return None
    sign = math.copysign(1, ends.new - ends.old)
    if row.unit == "count":
        size = sign * (row.new - row.old)
        return Effect(size, size, size)
    return Effect(sign * row.harm, *sorted([sign * row.least_harm, sign * row.most_harm]))


def _failures(row: Any) -> set[str]:
    """What two failures must share to be the same: their status, and for errors the type of the exception."""
    sides = [(row.old_failed, row.old_status, row.old_reason), (row.new_failed, row.new_status, row.new_reason)]
    return {reason.partition(":")[0] if status == "error" else status for failed, status, reason in sides if failed}


@dataclass
class Signal:
    """A test that differs between the ends, and what the search has learnt of it."""

    ends: Any  # its row between them
    total: float  # the size of that row's effect
    threshold: float  # in the units of an Effect
    forks: int = 0  # splits that found half a threshold on both sides
    unfit: set[int] = field(default_factory=set)  # places that build, but are of no use to this test
    dropped: list[tuple[int, int, float]] = field(default_factory=list)  # left, right and size of what has no culprit

    @classmethod
    def of(cls, ends: Any) -> Signal:
        effect = effect_of(ends, ends)
        assert effect
        is_whole_number = ends.unit == "count" or ends.verdict in STATUS_CHANGES
        return cls(ends, effect.size, 0.5 if is_whole_number else ends.limit)

    @property
    def is_spread(self) -> bool:
        """Whether the change lies in three places or more, as that of one or two culprits does not."""
        return self.forks > 1

    def is_settled(self, row: Any, size: float, stage: str) -> bool:
        """Whether `row` surely has some of a change of `size` or too little of it, or is as sharp as a step need be."""
        effect = effect_of(row, self.ends)
        if effect is None or effect.low > 0 or effect.high < min(size / 2, self.threshold):
            return True
        return stage == "step" and effect.high - effect.size < self.threshold * (1 if self.is_spread else MOST)

    def least_to_follow(self, whole: float) -> float:
        """What a half must hold, if both together hold `whole`."""
        if self.is_spread:
            return min(self.threshold, MOST * max(whole, self.threshold))
        return self.threshold / 2


class Search:
    """The search of one line, breadth first. Tests that are in the same stretch share each step."""

    def __init__(self, line: Line, ends: Rows, measure: Measure, usable: Callable[[int], bool]) -> None:
        self.line = line
        self.signals = {key: Signal.of(row) for key, row in ends.items()}
        self.measure = measure
        self.usable = usable  # builds a place, and says whether that worked
        self.answers: list[SearchAnswer] = []
        self.waiting: dict[tuple[int, int], Sizes] = defaultdict(dict)  # by the stretch's left and right

    def run(self) -> list[SearchAnswer]:
        self.waiting[0, self.line.last] = {key: signal.total for key, signal in self.signals.items()}
        while self.waiting:
            left, right = next(iter(self.waiting))
            by_middle: dict[int | None, Sizes] = defaultdict(dict)
            for key, size in self.waiting.pop((left, right)).items():
                by_middle[self._middle(left, right, key)][key] = size
            for middle, sizes in by_middle.items():
                if middle is None:
                    self._confirm(left, right, sizes)
                else:
                    self._split(left, middle, right, sizes)
        for key in self.signals:
            self._conclude(key)
        return self.answers

    def _middle(self, left: int, right: int, key: Key) -> int | None:
        """The place nearest to the middle at which the test can be measured, if there is one."""
        for place in sorted(range(left + 1, right), key=lambda place: abs(2 * place - left - right)):
            if place not in self.signals[key].unfit and self.usable(place):
                return place
        return None

    def _compare(self, left: int, right: int, stage: str, sizes: Sizes) -> Rows:
        """The rows that tell enough. Once the budget is spent, that is any which rules out the whole of its size."""

        def is_settled(key: Key, row: Any) -> bool:
            return self.signals[key].is_settled(row, sizes[key], stage)

        rows = self.measure(left, right, stage, list(sizes), is_settled) if sizes else {}
        telling = {}
        for key, row in rows.items():
            effect = effect_of(row, self.signals[key].ends)
            if not effect or effect.high < sizes[key] or is_settled(key, row):
                telling[key] = row
        return telling

    def _split(self, left: int, middle: int, right: int, sizes: Sizes) -> None:
        """Measure the first half. The second holds the rest, and is measured too unless that is all or nothing."""
        halves: dict[Key, list[float]] = {}
        in_doubt: Sizes = {}
        rows = self._compare(left, middle, "step", sizes)
        for key, size in sizes.items():
            signal = self.signals[key]
            first = effect_of(rows.get(key), signal.ends)
            if key not in rows:
                self._answer("unsettled", key, left, right, size)
                continue
            if first is None:
                signal.unfit.add(middle)
                self.waiting[left, right][key] = size
                continue
            rest = size - first.size
            little = MOST * min(signal.threshold, size / 2)
            if first.low > 0 and rest < little:
                halves[key] = [first.size, 0]
            elif first.low <= 0 and first.size < little and rest > TRUSTED * signal.threshold:
                halves[key] = [0, rest]
            else:
                halves[key] = [first.size, rest]
                in_doubt[key] = size
        for key, row in self._compare(middle, right, "step", in_doubt).items():
            if second := effect_of(row, self.signals[key].ends):
                halves[key][1] = second.size
        for key, both in halves.items():
            self._follow(key, left, middle, right, sizes[key], both)

    def _follow(self, key: Key, left: int, middle: int, right: int, size: float, halves: list[float]) -> None:
        """Go on in each half that may hold a culprit."""
        signal = self.signals[key]
        signal.forks += min(halves) > signal.threshold / 2
        least = signal.least_to_follow(sum(halves))
        if max(halves) <= least:
            signal.dropped.append((left, right, size))
            return
        for stretch, half in zip([(left, middle), (middle, right)], halves, strict=True):
            if half > least:
                self.waiting[stretch][key] = half
            elif half > signal.threshold / 2:
                signal.dropped.append((*stretch, half))

    def _confirm(self, left: int, right: int, sizes: Sizes) -> None:
        """With fresh samples: those that led here were chosen for showing a change."""
        rows = self._compare(left, right, "check", sizes)
        for key, size in sizes.items():
            signal = self.signals[key]
            effect = effect_of(rows.get(key), signal.ends)
            if effect and effect.low > 0 and effect.size >= signal.threshold / 2:
                self._answer("culprit" if right == left + 1 else "range", key, left, right, effect.size, rows[key])
            else:
                self._answer("unsettled", key, left, right, size)

    def _conclude(self, key: Key) -> None:
        """Two dropped stretches are a drift. One alone may be a culprit that noise hid."""
        signal = self.signals[key]
        if not signal.dropped:
            return
        lefts, rights, sizes = zip(*signal.dropped, strict=True)
        if len(sizes) > 1:
            self._answer("drift", key, min(lefts), max(rights), sum(sizes))
        elif sizes[0] > signal.threshold or all(answer.key != key for answer in self.answers):
            self._answer("unsettled", key, *signal.dropped[0])

    def _answer(self, kind: str, key: Key, left: int, right: int, size: float, row: Any = None) -> None:
        candidates = [point.id for point in self.line.points[left + 1 : right + 1]] if kind == "range" else []
        share = float(size / self.signals[key].total)
        stretch = self.line.stretch(key, left, right, row)
        self.answers.append(SearchAnswer(**stretch, kind=kind, share=share, candidates=candidates))
