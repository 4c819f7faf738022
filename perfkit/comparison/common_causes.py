"""When many results change at once. Comparisons, histories and the ledger all use these two rules."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

LEAST_SERIES, LEAST_MODELS = 5, 3
LEAST_SHIFT = 0.05
SHARE = 0.8  # of the series must take part, each by at least a third of the median move
MOST_DRIFT = 0.5  # the largest change in everything that a machine is taken to cause by itself


def common_shift(moves: ArrayLike, models: int, least: float = LEAST_SHIFT) -> float:
    """The median of `moves` if nearly all take part in it, and otherwise 0. Each is the logarithm of a ratio.

    `models` is how many models the moves are of. `least` is the smallest shift that counts, as a fraction.
    """
    values = np.asarray(moves, float)
    values = values[np.isfinite(values)]
    if len(values) < LEAST_SERIES or models < LEAST_MODELS:
        return 0.0
    median = float(np.median(values))
    if abs(median) <= math.log1p(least):
        return 0.0
    return median if np.mean(values / median >= 1 / 3) >= SHARE else 0.0


def is_outage(working: int, usually_working: int) -> bool:
    """Whether over half of what usually works does not. Such a run says nothing of any one case."""
    return working < usually_working / 2
