"""Whether a series has left its last settled level. Pure functions; docs/statistics.md gives the rules with examples.

A value here is a *harm*: the logarithm of a result, negated where higher is better. So up is always worse.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, median, median_low
from typing import NamedTuple

from perfkit.comparison import stats
from perfkit.trends.noise import LEAST_NOISE

LONGEST = 14  # the most runs ago that a slowdown may have begun
LARGE, LARGE_ERRORS = math.log(1.15), 5.5  # a change of this size and this many standard errors needs no second run
# A lasting change of SMALL or less must pass a t test at SMALL_ALPHA. The demand eases up to LARGE, where it is
# LASTING_ERRORS standard errors: a miss costs more the larger it is.
SMALL, SMALL_ALPHA, LASTING_ERRORS = math.log(1.06), 1e-4, 3.2
DISTINCT = math.log(1.09)  # two levels this far apart are told apart even on little evidence
USUAL_NOISE = 0.025  # taken for a series of which nothing is known
PRIOR_WEIGHT = 2  # what the other series say of one's noise counts as this many of its own runs
STAYS = 3  # this many earlier stays at a level make it two-level noise


class Scatter(NamedTuple):
    """The noise of one run, and how well it is known."""

    sigma: float
    freedom: int


class Slowdown(NamedTuple):
    start: int  # the place of the first value at the new level
    good: float
    bad: float
    runs_before: int  # how many values each level rests on
    runs_after: int
    scatter: Scatter

    @property
    def effect(self) -> float:
        return self.bad - self.good

    @property
    def error(self) -> float:
        return self.scatter.sigma * math.sqrt(1 / self.runs_before + 1 / self.runs_after)

    @property
    def significant(self) -> bool:
        if self.runs_after == 1 and self.effect < DISTINCT:  # one ordinary run beside a spike
            return False
        strictest = stats.t_quantile(self.scatter.freedom, SMALL_ALPHA)
        smallness = min(max((LARGE - self.effect) / (LARGE - SMALL), 0.0), 1.0)
        return self.effect >= (LASTING_ERRORS + smallness * (strictest - LASTING_ERRORS)) * self.error

    @property
    def large(self) -> bool:
        return self.effect >= max(LARGE, LARGE_ERRORS * self.error)


def scatter_of(values: Sequence[float], prior: float, split: int = 0) -> Scatter:
    """The noise, from the differences between neighbours, without steps, spikes and the difference at `split`."""
    gaps = [abs(values[at] - values[at - 1]) / math.sqrt(2) for at in range(1, len(values)) if at != split]
    typical = median(gaps) / 0.6745 if gaps else 0.0  # 0.6745 for normal noise
    limit = 4 * max(typical, prior / 2) if len(gaps) >= 6 else 4 * prior
    kept = [gap for gap in gaps if gap <= limit]
    weight = 0.7 * len(kept)  # neighbouring differences share a value
    variance = (PRIOR_WEIGHT * prior**2 + 0.7 * sum(gap**2 for gap in kept)) / (PRIOR_WEIGHT + weight)
    return Scatter(max(math.sqrt(variance), LEAST_NOISE), round(PRIOR_WEIGHT + weight))


def settled_level(values: Sequence[float], sigma: float) -> tuple[float, int]:
    """The level that `values` end on, and how many of them are at it. It reaches back to the step before it."""
    seed = median_low(values[-3:])
    at_level: list[float] = []
    last_stray = 0.0
    for value in reversed(values):
        stray = value - seed if abs(value - seed) > 4 * sigma else 0.0
        if stray * last_stray > 0 and at_level:  # two in a row on one side are another level, and one is a spike
            break
        last_stray = stray
        if not stray:
            at_level.append(value)
    return fmean(at_level), len(at_level)


def move_at(values: Sequence[float], start: int, scatter: Scatter, first: int = 0) -> Slowdown:
    """The change from the level before `start` to that from it on. Values before `first` are passed over."""
    good, runs_before = settled_level(values[first:start], scatter.sigma)
    centre = median_low(values[start:])
    at_level = [value for value in values[start:] if abs(value - centre) <= 3 * scatter.sigma]
    return Slowdown(start, good, fmean(at_level), runs_before, len(at_level), scatter)


def latest_slowdown(
    values: Sequence[float], prior: float, least: float, first: int = 0, after: int = 0
) -> Slowdown | None:
    """The surest slowdown of over `least` that lasts until the last value, if one is significant.

    Its old level lies from `first` on, and it begins later than `after`. A single run counts only if it is large.
    """
    lasting: list[Slowdown] = []
    for start in range(max(first, after, len(values) - LONGEST - 1) + 1, len(values)):
        if min(values[start], values[-1]) - median_low(values[max(first, start - 3) : start]) < least / 4:
            continue
        found = move_at(values, start, scatter_of(values, prior, start), first)
        if found.effect <= least or not _is_step(values, found):
            continue
        habitual = len(_stays(values[:start], found.bad - found.effect / 4)) >= STAYS
        if start == len(values) - 1:
            if found.large and not habitual and not lasting:
                return found
        elif found.significant and not (habitual and found.effect < LARGE):
            lasting.append(found)
    return max(lasting, key=lambda found: found.effect / found.error, default=None)


def _is_step(values: Sequence[float], found: Slowdown) -> bool:
    """Whether it came at once and has stayed, as against a slope or a few spikes."""
    tail, middle = values[found.start :], found.good + found.effect / 2
    stayed = min(tail[0], tail[-1]) > middle and sum(value > middle for value in tail) >= 0.75 * len(tail)
    return stayed and fmean(tail[:2]) - found.good >= 2 / 3 * found.effect


def _stays(values: Sequence[float], floor: float) -> list[int]:
    """The length of each stretch of values above `floor` that has ended."""
    stays, length = [], 0
    for value in values:
        if value > floor:
            length += 1
        elif length:
            stays.append(length)
            length = 0
    return stays


def comes_and_goes(values: Sequence[float], good: float, bad: float) -> bool:
    """Whether a series keeps going to the bad level and back, so that being good for now is no fix.

    That is four times in all with the last in the past week, or for single runs twice within the last five.
    """
    floor = bad - (bad - good) / 4
    if len(_stays(values, floor)) > STAYS and max(values[-7:]) > floor:
        return True
    return _stays(values[-5:], floor).count(1) >= 2 and values[-2] > floor


def has_recovered(
    values: Sequence[float], good: float, bad: float, runs_before: int, sigma: float, least: float
) -> bool:
    """Whether `values`, which are those since a slowdown from `good` to `bad` began, are back at the good level.

    The less they have surely fallen, the more runs it takes, up to four. So does a slowdown that was only the luck of
    the `runs_before` values that `good` rests on, which shows once the noise is better known.
    """
    near = good + min(max(least, 3 * sigma * math.sqrt(1 + 1 / max(runs_before, 1))), (bad - good) / 2)
    for runs in range(1, min(len(values), 4) + 1):
        if values[-runs] > near:
            break
        slow = median(values[:-runs] or [bad])
        now = fmean(values[-runs:])
        if runs == 4 or (now - good <= max(least, DISTINCT) and slow - now >= 5 * sigma / math.sqrt(runs)):
            return True
    if not runs_before or len(values) < 4:
        return False
    luck = 2.5 * sigma * math.sqrt(1 / runs_before + 1 / len(values))
    return max(fmean(values[-4:]), median(values)) - good < luck
