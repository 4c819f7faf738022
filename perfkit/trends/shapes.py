"""What looks like a step and is none: a piece of a slope, or noise with two levels. And the slopes themselves."""

from __future__ import annotations

import numpy as np
import pandas as pd

from perfkit.trends import noise, steps
from perfkit.trends.noise import Packed, median, present
from perfkit.trends.steps import Steps

STAYS, AROUND = 3, 60  # this many stays at a second level, within this many runs either way, are two-level noise
MANY_JUMPS, MANY_SPIKES = 9, 3  # of a step's size, within that many runs, make it a habit of the series
LEAST_DRIFT, DRIFT_RUNS = 5 / 3, 12  # in units of the smallest step; and the fewest runs that it must take


def is_sharp(found: Steps, packed: Packed) -> np.ndarray:
    """False for a piece of a slope: little of it comes at once, or a straight line fits it better."""
    before, after = found.sides(packed, before=2 * steps.AFTER)
    values = np.hstack([before, after])
    stair = noise.mean(np.abs(np.hstack([before - median(before)[:, None], after - median(after)[:, None]])))
    times = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    times -= noise.mean(times)[:, None]
    tilted = values - times * (noise.mean(times * values) / noise.mean(times**2))[:, None]
    reach = np.fmax(np.abs(median(after[:, 3:]) - median(before)), np.abs(found.effects(packed)))
    jump = found.effects(packed, before=2, after=2) * np.sign(found.effects(packed))
    sudden = jump >= reach / 2 - noise.jitter(packed.values)[found.series]
    return sudden & ((present(after) < 4) | (stair <= 1.1 * noise.mean(np.abs(tilted - median(tilted)[:, None]))))


def is_habit(found: Steps, packed: Packed) -> np.ndarray:
    """True where the series often jumps by as much, or has spiked that far several times and has not stayed."""
    jumps = np.diff(packed.values, prepend=np.nan)
    near = found.window(jumps, np.arange(-AROUND, AROUND), np.zeros_like(found.place), packed.lengths[found.series])
    is_alike = np.abs(np.abs(near / near[:, AROUND, None]) - 1) < 1 / 4
    spikes = is_alike[:, :-1] & is_alike[:, 1:] & (near[:, :-1] > 0) & (near[:, 1:] < 0)
    stays = (found.limits(packed)[1] - found.place > 1) & (near[:, AROUND] > 0)
    return (is_alike.sum(1) >= MANY_JUMPS) | ((spikes.sum(1) >= MANY_SPIKES) & ~stays)


def is_flicker(found: Steps, packed: Packed) -> np.ndarray:
    """True where the series keeps going between these two levels, and this stay is no longer than its others."""
    old, new = (median(side)[:, None] for side in found.sides(packed))
    around = np.arange(-AROUND, AROUND)
    near = found.window(packed.values, around, np.zeros_like(found.place), packed.lengths[found.series])
    at_old, at_new = (np.abs(near - level) < np.abs(new - old) / 4 for level in (old, new))
    strays = np.maximum(
        at_new[:, :AROUND].sum(1) / present(near[:, :AROUND]), at_old[:, AROUND:].sum(1) / present(near[:, AROUND:])
    )
    flickers = np.zeros(len(near), bool)
    for step in np.flatnonzero(strays >= 0.1):
        places = np.flatnonzero(at_old[step] | at_new[step])
        parts = [part for part in np.split(places, 1 + np.flatnonzero(np.diff(at_new[step, places]))) if len(part)]
        stays = [part for part in parts if at_new[step, part[0]]]
        own = next((at for at, stay in enumerate(stays) if stay[-1] >= AROUND), None)
        if len(stays) >= STAYS and own is not None:
            flickers[step] = len(stays.pop(own)) <= 2 * max(map(len, stays)) + 4
    return flickers


def drifts(packed: Packed, smallest: float) -> pd.DataFrame:
    """For series with their steps taken out: a steady way from their highest or lowest level to their present one."""
    found = []
    if packed.values.shape[1] >= DRIFT_RUNS:
        level, jitter = noise.running_median(packed.values), noise.jitter(packed.values)[:, None]
        scatter = np.sqrt(noise.mean(np.minimum((packed.values - level) ** 2, (3 * jitter) ** 2)))
        now = level[np.arange(len(level)), packed.lengths - 1]
        distance = np.nan_to_num(np.abs(now[:, None] - level))
        least = np.maximum(LEAST_DRIFT * smallest, 4 * scatter)
        for series in np.flatnonzero(distance.max(1) > least):
            values = packed.values[series, : packed.lengths[series]]
            start, effect = _drift(values, level[series, : len(values)], distance[series].argmax())
            if abs(effect) >= least[series]:
                found.append((series, packed.runs[series, start], effect))
    return pd.DataFrame(found, columns=["series", "first", "effect"]).astype(
        {"series": int, "first": int, "effect": float}
    )


def _drift(values: np.ndarray, level: np.ndarray, origin: int) -> tuple[int, float]:
    """Where the level left `origin`, and how far it has gone since. That is 0 unless it went slowly and steadily."""
    way = level[origin:] - level[origin]
    start = origin + np.flatnonzero(way / way[-1] <= 0.1)[-1]
    first = max(0, start - noise.SMOOTHING // 2)
    effect = median(values[-3:]) - median(values[first : start + 1])  # the running median lags behind a slope
    if len(values) - first < DRIFT_RUNS or not effect:
        return start, 0.0
    parts = np.array_split(values[first:], min(8, (len(values) - first) // 3))
    strides = np.diff([np.median(part) for part in parts]) / effect
    return start, float(effect) if strides.max() < 0.6 and strides.min() > -0.15 else 0.0
