"""What pairs of processes say of a change, as pure functions. docs/statistics.md derives them.

A pair's effect varies through its rounds, which is measured within the pair, and through its two processes, which is
not. Three pairs say little of the second, so rows that are alike estimate it together.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from perfkit.comparison.stats import ALPHA, MOST_PAIRS, Estimate, Interval

# The standard deviations between pairs that are considered, evenly spaced in the logarithm.
SPREADS = np.geomspace(0.001, 2.0, 80)
# How far a row's spread lies from the typical one, in the logarithm: most are near it, and a few are far noisier.
ORDINARY_WIDTH = 0.4
ODD_SHARE, ODD_OFFSET, ODD_WIDTH = 0.2, 0.8, 1.0
BORROWED_FREEDOM = 4  # what a forecast expects from the other rows, in degrees of freedom


class Pair(NamedTuple):
    """What one pair of processes says."""

    effect: float
    variance: float = 0.0  # of that effect, judged from the pair's own rounds
    rounds: int = 1
    disputed: bool = False  # it has interleaved rounds too, which were set aside


class Forecast(NamedTuple):
    """How to go on with a row."""

    pairs: int | None  # in all, to settle it if its effect and noise hold; None if MOST_PAIRS more would not
    spread: float  # the standard deviation between its pairs, without what their rounds add
    disputed: bool = False  # its interleaved rounds disagree with its whole calls, so it needs more of those


@dataclass(frozen=True, eq=False)
class PairedEstimate:
    pairs: Sequence[Pair]
    chances: np.ndarray  # of each of SPREADS being this row's

    @cached_property
    def effect(self) -> float:
        return fmean(one.effect for one in self.pairs)

    def interval(self, alpha: float) -> Interval:
        """One of a sequence, an interval after each pair, of which any misses with probability `alpha` at most."""
        from scipy.optimize import brentq  # slow to import, and only a paired run needs them
        from scipy.special import ndtr, ndtri

        errors = np.sqrt((SPREADS**2 + _within(self.pairs)) / len(self.pairs))
        tail = spent_at(len(self.pairs)) * alpha / 2

        def surplus(radius: float) -> float:
            return float(ndtri(max(self.chances @ ndtr(-radius / errors), 1e-300)) - ndtri(tail))

        radius = brentq(surplus, 0, 10 * errors[-1], rtol=1e-6)
        return Interval(self.effect - radius, self.effect + radius)

    def forecast(self, strict_alpha: float, settles: Callable[[Interval, Interval], bool]) -> Forecast:
        """`settles` is given a future 95% interval and a future strict one."""
        between = float(SPREADS[np.searchsorted(self.chances.cumsum(), 0.5)])
        disputed = any(one.disputed for one in self.pairs)
        spread = math.sqrt(between**2 + _within(self.pairs))
        for pairs in range(len(self.pairs) + 1, len(self.pairs) + MOST_PAIRS):
            future = Estimate(self.effect, spread / math.sqrt(pairs), pairs - 1 + BORROWED_FREEDOM)
            if settles(future.interval(spent_at(pairs) * ALPHA), future.interval(spent_at(pairs) * strict_alpha)):
                return Forecast(pairs, between, disputed)
        return Forecast(None, between, disputed)


def spent_at(pairs: int) -> float:
    """The share of an error rate that the look at this many pairs may use. The shares of all looks add up to 1."""
    return 0.1 if pairs == 2 else 1.8 / (pairs * (pairs - 1))


def pair(effects: Sequence[float]) -> Pair:
    """The mean of the middle half of a pair's rounds, which ignores interrupted blocks, and its variance (Yuen's)."""
    ordered, cut = sorted(effects), len(effects) // 4
    middle = ordered[cut : len(ordered) - cut]
    if len(middle) < 2:
        return Pair(middle[0])
    clipped = [middle[0]] * cut + middle + [middle[-1]] * cut
    return Pair(
        fmean(middle), _variance(clipped) * (len(clipped) - 1) / (len(middle) * (len(middle) - 1)), len(effects)
    )


def estimate_together(rows: Sequence[Sequence[Pair]]) -> list[PairedEstimate]:
    """For rows that are alike, each of two or more pairs. A row's spread is judged by its own pairs and the others'."""
    likelihoods = np.array([_likelihood(pairs) for pairs in rows])
    given_typical = _spreads_given_typical()
    votes = np.log(likelihoods @ given_typical.T)  # row by typical spread
    of_others = votes.sum(axis=0) - votes
    priors = np.exp(of_others - of_others.max(axis=1, keepdims=True)) @ given_typical
    chances = priors * likelihoods
    chances /= chances.sum(axis=1, keepdims=True)
    return [PairedEstimate(pairs, own) for pairs, own in zip(rows, chances, strict=True)]


def _variance(values: Sequence[float]) -> float:
    """`statistics.variance` computes with fractions, and would take a quarter of the time of a large report."""
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)


def _within(pairs: Sequence[Pair]) -> float:
    return fmean(one.variance for one in pairs)


def _likelihood(pairs: Sequence[Pair]) -> np.ndarray:
    """Of the scatter of these pairs about their mean, for each of SPREADS."""
    total = SPREADS**2 + _within(pairs)
    logs = -(len(pairs) - 1) / 2 * (np.log(total) + _variance([one.effect for one in pairs]) / total)
    return np.exp(logs - logs.max())


def _spreads_given_typical() -> np.ndarray:
    """For each of SPREADS as the typical one, the chance that a row has each of them."""
    apart = np.log(SPREADS[None, :] / SPREADS[:, None])
    ordinary = np.exp(-((apart / ORDINARY_WIDTH) ** 2) / 2) / ORDINARY_WIDTH
    odd = np.exp(-(((apart - ODD_OFFSET) / ODD_WIDTH) ** 2) / 2) / ODD_WIDTH
    mixed = (1 - ODD_SHARE) * ordinary + ODD_SHARE * odd
    return mixed / mixed.sum(axis=1, keepdims=True)


def agree(rounds: Sequence[float], alpha: float) -> bool:
    """Whether rounds, each given as its distance from some estimate, are in keeping with that estimate."""
    if len(rounds) < 2:
        return True
    distance = Estimate(fmean(rounds), math.sqrt(_variance(rounds) / len(rounds)), len(rounds) - 1).interval(alpha)
    return distance.low <= 0 <= distance.high
