"""Student's t intervals, as pure functions. Every effect here is the logarithm of a ratio, new over old."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

ALPHA = 0.05
MOST_PAIRS = 48  # for a case, unless its run is extended


class Interval(NamedTuple):
    low: float
    high: float


class Estimate(NamedTuple):
    effect: float
    error: float  # its standard error
    freedom: int  # the degrees of freedom of that error

    def interval(self, alpha: float) -> Interval:
        radius = t_quantile(self.freedom, alpha) * self.error
        return Interval(self.effect - radius, self.effect + radius)


def t_quantiles(freedom: Any, alpha: float) -> Any:
    """Student's t for a two-sided interval that misses with probability `alpha`, for a number or a column of them."""
    from scipy.special import stdtrit  # slow to import, and a comparison of single values never needs it

    return stdtrit(freedom, 1 - alpha / 2)


@functools.cache
def t_quantile(freedom: int, alpha: float) -> float:
    return float(t_quantiles(freedom, alpha))
