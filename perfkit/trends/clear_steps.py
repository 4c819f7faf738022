"""Steps that are too large to need weighing. They are found first, so that they are never taken for noise.

Pure functions on a history, as `noise` defines it. Up is worse. docs/statistics.md gives the rules.
"""

from __future__ import annotations

import math

import numpy as np

from perfkit.trends.noise import Packed, median, present
from perfkit.trends.steps import LARGE, LEAST_BEFORE, Steps

LARGE_ERRORS = 5.5  # a LARGE step of this many standard errors needs no second run
LASTING_ERRORS = 3.5  # what one that has lasted needs
# A smaller one needs up to this many more, as its miss costs less; and still more where few runs gave the noise.
SIZES, SMALL_ERRORS = (math.log(1.06), LARGE), 4
LEVEL_RUNS = 8  # that give the level which a run is set against


def stands_out(effect: np.ndarray, noise: np.ndarray, runs_before: np.ndarray, runs: np.ndarray | int) -> np.ndarray:
    """Whether a step is beyond doubt, given how many runs the levels on either side of it rest on."""
    size, error = np.abs(effect), noise * np.sqrt(1 / np.maximum(runs_before, 1) + 1 / runs)
    at_once = size >= np.maximum(LARGE, LARGE_ERRORS * error)
    for_being_small = np.interp(size, SIZES, (SMALL_ERRORS, 0)) * (1 + 2 / np.maximum(runs_before, 1))
    return np.where(runs == 1, at_once, size >= (LASTING_ERRORS + for_being_small) * error)


def effect_of_two(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far two runs are from a level. One ordinary run beside a spike does not make that far."""
    nearer = np.where(first * second > 0, np.minimum(np.abs(first), np.abs(second)), 0)
    return np.sign(first) * np.minimum(np.abs(first + second) / 2, 1.3 * nearer)


def clear_steps(packed: Packed, noise: np.ndarray, smallest: float) -> Steps:
    """Walk through the runs, and start a level wherever two in a row stand out from the present one.

    One run is enough if it is back at the level that a slowdown left. The last run is also enough if the series has
    just been there, or is too young for the weighing.
    """
    values, series = packed.values, len(packed.values)
    found = np.zeros(values.shape, bool)
    start, left = np.zeros(series, int), np.full(series, np.nan)  # where the level began, and the level before it
    left_was_firm = np.zeros(series, bool)  # it had more than one run
    jumps = np.abs(np.diff(values, prepend=np.nan))
    least = np.where(np.arange(values.shape[1]) < LEAST_BEFORE, smallest, max(smallest, LARGE))
    has_jumped = jumps > np.maximum(least / 2, 2 * noise[:, None])
    for place in np.flatnonzero(has_jumped.any(0)).tolist():
        rows = np.flatnonzero(has_jumped[:, place])
        places = np.arange(max(place - LEVEL_RUNS, 0), place)
        earlier = np.where(places >= start[rows, None], values[rows[:, None], places], np.nan)
        level, runs = median(earlier), present(earlier)
        away = values[rows, place : place + 2] - level[:, None]
        first, second = away[:, 0], away[:, -1]
        is_last = packed.lengths[rows] == place + 1

        both = effect_of_two(first, second)
        lasts = ~is_last & (np.abs(both) > least[place]) & stands_out(both, noise[rows], runs, 2)
        slowdown = level - left[rows]
        is_back = left_was_firm[rows] & (
            np.abs(values[rows, place] - left[rows]) < np.minimum(np.abs(slowdown) / 4, LARGE)
        )
        comes_again = np.abs(values[rows, place] - values[rows, max(place - 2, 0)]) < first / 4
        needs_no_second = (is_back & (slowdown > 0)) | (is_last & (is_back | comes_again | (place < LEAST_BEFORE)))
        at_once = needs_no_second & stands_out(first, noise[rows], runs, 1)
        slow_runs = (earlier > values[rows, place, None] - first[:, None] / 2).sum(1)
        ends_spike = (first < 0) & (slow_runs == 1) & ~(slowdown < 0)

        third = values[rows, min(place + 2, values.shape[1] - 1)] - level
        is_lasting_gain = (packed.lengths[rows] > place + 2) & (third < first / 2)  # one that soon ends is only luck
        matters = (first > 0) | (slowdown > 0) | (place < LEAST_BEFORE) | is_lasting_gain
        steps = (at_once & is_back) | ((lasts | at_once) & matters & ~ends_spike)
        found[rows[steps], place] = True
        start[rows[steps]], left[rows[steps]], left_was_firm[rows[steps]] = place, level[steps], runs[steps] > 1
    return Steps(*np.nonzero(found))
