"""How many calls make a sample, and how many rounds of samples a process takes."""

from __future__ import annotations

import math
from collections.abc import Iterable

BLOCK = 0.004  # seconds in one sample: long against the timer, short against the machine's drift
FIRST_ROUNDS = 2  # every backend has these, whole calls in turn; a side running alone gives the reported latency

# A run of one side.
SAMPLING = 0.16  # seconds of samples to aim for, for each backend
MIN_ROUNDS, MAX_ROUNDS = 6, 40

# A paired run. Until a row's own noise is known, a round is taken to be this many times as variable as a process.
TURN_NOISE, INTERLEAVED_NOISE = 25.0, 2.0
MIN_TURNS, MIN_INTERLEAVED, MAX_PAIRED = 4, 2, 240
MOST_SAMPLING = 3.0  # times the cost of setting a pair up


def loops_for(seconds: float, slowest_side: float) -> int:
    """The calls in one block. Sides of like speed make the same number."""
    per_call = slowest_side if slowest_side < 2 * seconds else seconds
    return max(1, round(BLOCK / per_call))


def unpaired_rounds(calls: Iterable[float]) -> int:
    """From the seconds of a call of each backend."""
    return _even(SAMPLING / max([BLOCK, *calls]), MIN_ROUNDS, MAX_ROUNDS)


def paired_rounds(round_seconds: float, setup_seconds: float, round_noise: float | None, interleaved: bool) -> int:
    """The number that buys the most certainty for a second, as in any two-stage sample.

    It is the square root of: a round's variance over a process's, times a process's cost over a round's.
    """
    if round_noise is None:
        round_noise = INTERLEAVED_NOISE if interleaved else TURN_NOISE
    cost_ratio = setup_seconds / round_seconds
    best = min(math.sqrt(round_noise * cost_ratio), MOST_SAMPLING * cost_ratio)
    return _even(best, MIN_INTERLEAVED if interleaved else MIN_TURNS, MAX_PAIRED)


def _even(rounds: float, least: int, most: int) -> int:
    """Each second round mirrors the one before."""
    return min(most, max(least, 2 * round(rounds / 2)))
