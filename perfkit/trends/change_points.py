"""The changes of a history: each series' own steps, its slow drift, and the shifts that nearly all series share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from perfkit.comparison import thresholds
from perfkit.comparison.common_causes import LEAST_SERIES, common_shift
from perfkit.comparison.thresholds import fraction
from perfkit.errors import PerfkitError
from perfkit.trends import noise, steps
from perfkit.trends.noise import Packed, median, present
from perfkit.trends.steps import Steps

EVERYTHING = "(common shift)"  # stands for the series of a change that nearly all have
STAYS, AROUND = 3, 60  # this many stays at a second level, within this many runs either way, are two-level noise
LEAST_DRIFT, DRIFT_RUNS = 5 / 3, 16  # in units of the smallest step; and the fewest runs that it must take
EARLY_STEP = math.log(1.12)  # the smallest step in a series' first runs
STEP_OF_MOST = math.log(1.12)  # the smallest step of most series that counts in its first run
MOST_CELLS = 100_000_000


class Change(NamedTuple):
    series: int  # a row of the history, or -1 for all of them
    run: int  # the first column at the new level; for drift, where it left the old one
    effect: float  # the logarithm of new over old
    kind: str  # step, drift, common_shift or common_drift


def find_steps(frame: pd.DataFrame, *, threshold: float | str = thresholds.STEP, kinds: bool = False) -> pd.DataFrame:
    """Level changes in a frame of `series, position, value`, as `series, position, ratio`.

    `position` is the first run at the new level, and `ratio` is new / old. A change that nearly all series share is
    one row, whose series is "(common shift)". Slow drift stands where it began. `kinds` adds a column that tells these
    apart. Values that are missing or not above 0 are gaps, and repeated ones are averaged.

    >>> perfkit.find_steps(pd.DataFrame({"series": "resnet", "position": range(20), "value": [1.0] * 10 + [1.2] * 10}))
    """
    if missing := [name for name in ("series", "position", "value") if name not in getattr(frame, "columns", ())]:
        raise PerfkitError(f"find_steps takes a DataFrame of series, position and value; this lacks {missing[0]}.")
    try:
        values = pd.to_numeric(frame["value"]).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise PerfkitError(f"find_steps needs numbers in `value`: {error}. Use NaN for a missing one.") from None
    (rows, names), (columns, positions) = pd.factorize(frame["series"]), pd.factorize(frame["position"], sort=True)
    if (cells := len(names) * len(positions)) > MOST_CELLS:
        raise PerfkitError(
            f"{len(names):,} series at {len(positions):,} positions are too many. Give the series of one run the same "
            "position, or pass one machine at a time."
        )
    usable = np.isfinite(values) & (values > 0) & (rows >= 0) & (columns >= 0)
    cell = (rows * len(positions) + columns)[usable]
    with np.errstate(invalid="ignore"):
        history = np.bincount(cell, np.log(values[usable]), cells) / np.bincount(cell, minlength=cells)
    history = history.reshape(len(names), len(positions))
    found = find_changes(history, fraction(threshold, "threshold"), models=len(names))
    result = pd.DataFrame(
        {
            "series": [names[change.series] if change.series >= 0 else EVERYTHING for change in found],
            "position": positions.take([change.run for change in found]),
            "ratio": np.exp([change.effect for change in found]),
        }
    )
    return result.assign(kind=[change.kind for change in found]) if kinds else result


def find_changes(history: np.ndarray, threshold: float, models: int) -> list[Change]:
    """In order of run, then of series. `models` is how many models the series are of."""
    if not history.size or history.shape[1] < steps.LEAST_BEFORE:
        return []
    smallest = max(math.log1p(threshold), noise.LEAST_NOISE)
    own, common = list(_own(history, smallest)), []
    if len(history) >= LEAST_SERIES:
        for shift in _own(_index(history)[None], smallest):
            moves = _moves(history, shift)
            size = common_shift(moves, models, least=0)  # the index has shown that it is large enough
            if size * shift.effect > 0:
                scatter = float(median(np.abs(moves - size)))
                common.append(Change(-1, shift.run, size, "common_shift" if shift.kind == "step" else "common_drift"))
                reach = abs(size) + max(smallest, 6 * scatter)
                own = [change for change in own if not _absorbed(change, shift, reach)]
            elif shift.kind == "step":
                own += _steps_of_most(history, smallest, shift, own)
    return sorted(own + common, key=lambda change: (change.run, change.series))


def _steps_of_most(history: np.ndarray, smallest: float, shift: Change, known: list[Change]) -> list[Change]:
    """A new step in most series, but too few for a common shift, passes for bad runs. So it is sought again."""
    if shift.run == history.shape[1] - 1 and abs(shift.effect) < STEP_OF_MOST:  # most likely it is one bad run
        return []
    told = {change.series for change in known if _absorbed(change, shift, math.inf)}
    found = [change for change in _own(history, smallest, steady=False) if change.kind == "step"]
    return [change for change in found if _absorbed(change, shift, math.inf) and change.series not in told]


def _index(history: np.ndarray) -> np.ndarray:
    """One series that stands for all: the median of each run, with every series brought to the same level."""
    index = np.zeros(history.shape[1])
    for _ in range(2):  # the second turn places the series that began late or ended early
        index = median((history - median(history - index)[:, None]).T)
    return np.where(present(history.T) >= LEAST_SERIES, index, np.nan)


def _moves(history: np.ndarray, change: Change) -> np.ndarray:
    """How far each series moved at `change`."""
    start = max(0, change.run - 5)
    if change.kind == "step":
        before, after = history[:, start : change.run], history[:, change.run : change.run + 3]
    else:
        before, after = history[:, start : change.run + 1], history[:, -steps.AFTER :]
    return median(after) - median(before)


def _absorbed(change: Change, shift: Change, reach: float) -> bool:
    """Whether a series' change is only its part in a common one. A noisy series places it less well."""
    near = abs(change.run - shift.run) <= 4 if shift.kind == "step" else change.run >= shift.run
    return (near or change.kind == "drift") and 0 < change.effect * np.sign(shift.effect) <= reach


def _own(history: np.ndarray, smallest: float, steady: bool = True) -> Iterator[Change]:
    history = history.copy()
    for early in _early_steps(Packed.of(history), smallest):
        history[early.series, : early.run] += early.effect
        yield early
    if history.shape[1] <= steps.LEAST_BEFORE:
        return
    packed = Packed.of(history)
    found = steps.detect(history, smallest, steady)
    sharp = found.where(_is_sharp(found, packed))
    effects = sharp.effects(packed)
    real = ~_is_swap(sharp, packed)
    for series, run, effect in zip(sharp.series[real], packed.runs[sharp][real], effects[real], strict=True):
        yield Change(int(series), int(run), float(effect), "step")
    jumps = np.zeros(history.shape)
    jumps[sharp] = sharp.effects(packed, before=steps.AFTER)
    yield from _drifts(packed._replace(values=packed.values - jumps.cumsum(1)), smallest)


def _early_steps(packed: Packed, smallest: float) -> Iterator[Change]:
    """Steps with too few runs before them for `steps.detect`. They must be large, and clear of the series' noise."""
    least = np.maximum(max(EARLY_STEP, smallest), 6 * noise.jitter(packed.values))
    for place in range(1, min(steps.LEAST_BEFORE, packed.values.shape[1] - 1)):
        before, after = packed.values[:, :place], packed.values[:, place : place + steps.AFTER]
        old, new = median(before)[:, None], median(after)[:, None]
        effect = (new - old)[:, 0]
        near = np.abs(effect)[:, None] / 3
        apart = (np.abs(before - old) < near).all(1) & (np.abs(after[:, :2] - new) < near).all(1)
        swaps = (np.abs(np.diff(packed.values[:, : steps.BEFORE])) > 2 * near).sum(1)
        for series in np.flatnonzero(apart & (np.abs(effect) >= least) & (swaps < 2 * STAYS - 1)):
            yield Change(int(series), int(packed.runs[series, place]), float(effect[series]), "step")


def _is_sharp(found: Steps, packed: Packed) -> np.ndarray:
    """False for a piece of a slope: a straight line fits it better, or little of it comes at once."""
    before, after = found.sides(packed, before=2 * steps.AFTER)
    values = np.hstack([before, after])
    stair = noise.mean(np.abs(np.hstack([before - median(before)[:, None], after - median(after)[:, None]])))
    times = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    times -= noise.mean(times)[:, None]
    tilted = values - times * (noise.mean(times * values) / noise.mean(times**2))[:, None]
    effect, jump = found.effects(packed), found.effects(packed, before=3, after=3)
    sudden = jump * np.sign(effect) >= np.abs(effect) / 2 - noise.jitter(packed.values)[found.series]
    return (present(after) < 4) | sudden & (stair <= 1.1 * noise.mean(np.abs(tilted - median(tilted)[:, None])))


def _is_swap(found: Steps, packed: Packed) -> np.ndarray:
    """True where the series keeps going between these two levels, and this stay is no longer than its others."""
    old, new = (median(side)[:, None] for side in found.sides(packed))
    near = found.window(
        packed.values, np.arange(-AROUND, AROUND), np.zeros_like(found.place), packed.lengths[found.series]
    )
    at_old, at_new = (np.abs(near - level) < np.abs(new - old) / 4 for level in (old, new))
    strays = np.maximum(
        at_new[:, :AROUND].sum(1) / present(near[:, :AROUND]), at_old[:, AROUND:].sum(1) / present(near[:, AROUND:])
    )
    swaps = np.zeros(len(near), bool)
    for step in np.flatnonzero(strays >= 0.1):
        places = np.flatnonzero(at_old[step] | at_new[step])
        parts = np.split(places, 1 + np.flatnonzero(np.diff(at_new[step, places])))
        stays = [part for part in parts if len(part) and at_new[step, part[0]]]
        own = next((at for at, stay in enumerate(stays) if stay[-1] >= AROUND), None)
        if len(stays) >= STAYS and own is not None:
            swaps[step] = len(stays.pop(own)) <= 2 * max(map(len, stays)) + 4
    return swaps


def _drifts(packed: Packed, smallest: float) -> Iterator[Change]:
    """For series with their steps taken out: a steady way from their highest or lowest level to their present one."""
    level = noise.running_median(packed.values)
    scatter = np.sqrt(
        noise.mean(np.minimum((packed.values - level) ** 2, (3 * noise.jitter(packed.values)[:, None]) ** 2))
    )
    now = level[np.arange(len(level)), packed.lengths - 1]
    distance = np.nan_to_num(np.abs(now[:, None] - level))
    least = np.maximum(LEAST_DRIFT * smallest, 4 * scatter)
    for series in np.flatnonzero(distance.max(1) > least):
        origin, end = distance[series].argmax(), packed.lengths[series]
        way = level[series, origin:end] - level[series, origin]
        start = origin + np.flatnonzero(way / way[-1] <= 0.1)[-1]
        first = max(0, start - noise.SMOOTHING // 2)
        effect = now[series] - median(packed.values[series, first : start + 1])
        if end - first < DRIFT_RUNS or abs(effect) < least[series]:
            continue
        parts = np.array_split(packed.values[series, first:end], min(8, (end - first) // 4))
        strides = np.diff([np.median(part) for part in parts]) / effect
        if strides.max() < 0.6 and strides.min() > -0.15:
            yield Change(int(series), int(packed.runs[series, start]), float(effect), "drift")
