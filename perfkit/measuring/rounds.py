"""How many calls make a sample, and how many rounds of samples a process takes."""

from __future__ import annotations

import math
from collections.abc import Iterable

from perfkit.comparison.paired_stats import Pair

BLOCK = 0.004  # seconds in one sample: long against the timer, short against the machine's drift
FIRST_ROUNDS = 2  # every backend has these, whole calls in turn; a side running alone gives the reported latency

# A run of one side.
SAMPLING = 0.16  # seconds of samples to aim for, for each backend
MIN_ROUNDS, MAX_ROUNDS = 6, 40

# A paired run.
USUAL_SPREAD = 0.007  # between pairs of processes; it stands in until a row's own is known
PRECISION = 0.05  # a large change need not be known to less than this share of its size
MIN_TURNS, MIN_INTERLEAVED, MAX_PAIRED = 4, 2, 240
SHORTEST_SAMPLING = 0.2  # seconds; short blocks that agree for less than this may owe it to a calm spell
BEYOND_SPELLS = math.log(1.5)  # no calm spell takes a pair this far from the threshold
MOST_ROUNDS_AFTER_SCREEN = 6  # an operator's time differs far more between processes than between rounds
ERRORS_AWAY = 5  # standard errors of one pair, between its effect and the threshold
MOST_SAMPLING = 3.0  # times the cost of setting a pair up


def loops_for(seconds: float, slowest_side: float) -> int:
    """The calls in one block. Sides of like speed make the same number."""
    per_call = slowest_side if slowest_side < 2 * seconds else seconds
    return max(1, round(BLOCK / per_call))


def unpaired_rounds(calls: Iterable[float]) -> int:
    """From the seconds of a call of each backend."""
    rounds = 2 * round(SAMPLING / max([BLOCK, *calls]) / 2)  # each second round mirrors the one before
    return min(MAX_ROUNDS, max(MIN_ROUNDS, rounds))


def paired_rounds(so_far: Pair, round_seconds: float, setup_seconds: float, spread: float) -> float:
    """The number that buys the most certainty for a second, as in any two-stage sample.

    It is the square root of: a round's variance over a process's, times a process's cost over a round's.
    """
    variance_ratio = so_far.variance * so_far.rounds / max(spread, PRECISION * abs(so_far.effect)) ** 2
    cost_ratio = setup_seconds / round_seconds
    best = max(math.sqrt(variance_ratio * cost_ratio), SHORTEST_SAMPLING / round_seconds)
    return min(best, MOST_SAMPLING * cost_ratio, MAX_PAIRED)


def enough_to_settle(so_far: Pair, round_seconds: float, threshold: float) -> float:
    """The number at which a pair is far enough from the threshold for the first few pairs to give a verdict."""
    distance = max(abs(so_far.effect - math.log1p(threshold)), 1e-6)
    rounds = so_far.variance * so_far.rounds * (ERRORS_AWAY / distance) ** 2
    return rounds if distance > BEYOND_SPELLS else max(rounds, SHORTEST_SAMPLING / round_seconds)
