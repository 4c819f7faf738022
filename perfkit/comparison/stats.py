"""Estimates, intervals and decisions, as pure functions. docs/statistics.md derives them.

Every effect here is the logarithm of a ratio, new over old.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from statistics import fmean, pvariance, variance
from typing import NamedTuple

ALPHA = 0.05
LOOKS = (3, 4, 6, 9, 14, 24, 48)  # the numbers of process pairs at which sampling may stop because it is sure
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


class Pair(NamedTuple):
    """What one pair of processes says."""

    effect: float
    variance: float  # of that effect, judged from the pair's own rounds


@functools.cache
def t_quantile(freedom: int, alpha: float) -> float:
    """Student's t for a two-sided interval that misses with probability `alpha`."""
    from scipy.special import stdtrit  # slow to import, and a comparison of single values never needs it

    return float(stdtrit(freedom, 1 - alpha / 2))


def pair(effects: Sequence[float]) -> Pair:
    """The mean of the middle half of a pair's rounds, which ignores interrupted blocks, and its variance (Yuen's)."""
    ordered, cut = sorted(effects), len(effects) // 4
    middle = ordered[cut : len(ordered) - cut]
    if len(middle) < 2:
        return Pair(middle[0], 0.0)
    clipped = [middle[0]] * cut + middle + [middle[-1]] * cut
    return Pair(fmean(middle), variance(clipped) * (len(clipped) - 1) / (len(middle) * (len(middle) - 1)))


def paired(pairs: Sequence[Pair]) -> Estimate:
    """Combine two or more pairs. A few pairs can agree by luck, so they never count as steadier than their rounds."""
    effects = [one.effect for one in pairs]
    spread = max(variance(effects), fmean(one.variance for one in pairs))
    return Estimate(fmean(effects), math.sqrt(spread / len(pairs)), len(pairs) - 1)


def unpaired(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """Compare the positive levels of two sets of processes, three or more in all."""
    before, after = [math.log(level) for level in old], [math.log(level) for level in new]
    freedom = len(old) + len(new) - 2
    pooled = (pvariance(before) * len(old) + pvariance(after) * len(new)) / freedom
    return Estimate(fmean(after) - fmean(before), math.sqrt(pooled * (1 / len(old) + 1 / len(new))), freedom)


def sequential_alpha(rows: int = 1) -> float:
    """ALPHA shared among the looks, and among `rows` if no row of a report may raise a false alarm."""
    return ALPHA / len(LOOKS) / rows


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


def decide_paired(estimate: Estimate, threshold: float, rows: int) -> str:
    interval, strict = estimate.interval(sequential_alpha()), estimate.interval(sequential_alpha(rows))
    return decide(estimate.effect, interval, strict, threshold, threshold)


def pairs_needed(estimate: Estimate, threshold: float, rows: int) -> int | None:
    """The first look that would settle it if the effect and the noise held; None if none would."""
    have = estimate.freedom + 1
    for pairs in (look for look in LOOKS if look > have):
        future = Estimate(estimate.effect, estimate.error * math.sqrt(have / pairs), pairs - 1)
        if decide_paired(future, threshold, rows) != "unsure":
            return pairs
    return None
