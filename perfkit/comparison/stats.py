"""Estimates, intervals and decisions, as pure functions. docs/statistics.md derives them.

Every effect here is the logarithm of a ratio, new over old.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from statistics import fmean, pvariance
from typing import NamedTuple

ALPHA = 0.05
MOST_PAIRS = 48  # for a case, unless its run is extended
_LARGEST_EFFECT = 100  # keeps the end of an interval finite


class Estimate(NamedTuple):
    effect: float
    error: float  # its standard error
    freedom: int  # the degrees of freedom of that error

    def interval(self, alpha: float) -> Interval:
        radius = t_quantile(self.freedom, alpha) * self.error
        return Interval(self.effect - radius, self.effect + radius)


class Interval(NamedTuple):
    low: float
    high: float

    def including(self, effect: float) -> Interval:
        return Interval(min(self.low, effect), max(self.high, effect))

    def widened(self, margin: float) -> Interval:
        return Interval(self.low - margin, self.high + margin)

    def allowing_for(self, outside: float) -> Interval:
        """Stretched as if up to `outside` of the effect had another cause."""
        return Interval(self.low - max(outside, 0), self.high - min(outside, 0))

    def as_changes(self) -> tuple[float, float]:
        return math.expm1(min(self.low, _LARGEST_EFFECT)), math.expm1(min(self.high, _LARGEST_EFFECT))


@functools.cache
def t_quantile(freedom: int, alpha: float) -> float:
    """Student's t for a two-sided interval that misses with probability `alpha`."""
    from scipy.special import stdtrit  # slow to import, and a comparison of single values never needs it

    return float(stdtrit(freedom, 1 - alpha / 2))


def unpaired(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """Compare the positive levels of two sets of processes, three or more in all."""
    before, after = [math.log(level) for level in old], [math.log(level) for level in new]
    freedom = len(old) + len(new) - 2
    pooled = (pvariance(before) * len(old) + pvariance(after) * len(new)) / freedom
    return Estimate(fmean(after) - fmean(before), math.sqrt(pooled * (1 / len(old) + 1 / len(new))), freedom)


def decide(effect: float, interval: Interval, strict: Interval, threshold: float, least_move: float) -> str:
    """`up`, `down`, `flat` or `unsure`.

    A move must be as large as `least_move`, and `strict` must exclude no change at all.
    Flat means that `interval` rules out a change of `threshold` either way. Both sizes are fractions.
    """
    if effect > math.log1p(least_move) and strict.low > 0:
        return "up"
    if effect < -math.log1p(least_move) and strict.high < 0:
        return "down"
    size = math.log1p(threshold)
    return "flat" if -size <= interval.low and interval.high <= size else "unsure"
