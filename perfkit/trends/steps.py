"""Find the steps of many series at once: propose many, then drop the least likely until the rest all stand.

Pure functions on a history, as `noise` defines it. docs/statistics.md gives the model.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from perfkit.trends import noise
from perfkit.trends.noise import Packed, median, present

BEFORE, AFTER = 30, 8  # the runs on each side that a step is judged by
LEAST_BEFORE = 4  # a series needs this many runs before leaving its level means anything
LARGE = math.log(1.15)  # a smaller step in the newest run needs company
NEIGHBOUR = 6  # how much likelier a spike is beside one series that was jolted
YOUNG_MARGIN = 1.2  # small shifts often pass, so a level with fewer than AFTER runs must be this much further away
STEP_RATE, STEP_SIZE = 0.001, 0.1  # how often a series steps, before the others are heard, and by how much
STEP_RATE_WEIGHT = 15  # that rate counts as much as this many series
SPIKE_RATE, SPIKE_SIZE = 0.01, 0.03  # the same for a spike unlike any in the series' past
SPIKE_RATE_WEIGHT, SPIKE_MEMORY = 100, 20  # that rate counts as much as this many values; the runs it is learnt from
LEAST_ODDS = -1.3  # a chance of 21%, since a miss costs more than a false alarm
_PIECE = 512  # steps weighed at a time, so that the work stays in the processor's cache


class Steps(NamedTuple):
    """Parallel arrays, in order of series and then of place."""

    series: np.ndarray
    place: np.ndarray  # in the packed series, the first value at the new level

    def where(self, keep: np.ndarray) -> Steps:
        return Steps(self.series[keep], self.place[keep])

    def follows(self) -> np.ndarray:
        """Whether each has an earlier one in its series."""
        return np.diff(self.series, prepend=-1) == 0

    def limits(self, packed: Packed) -> tuple[np.ndarray, np.ndarray]:
        """Where the level before each step begins, and where the one after it ends."""
        follows = self.follows()
        start = np.where(follows, np.roll(self.place, 1), 0)
        return start, np.where(np.roll(follows, -1), np.roll(self.place, -1), packed.lengths[self.series])

    def window(self, values: np.ndarray, offsets: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The values at `offsets` from each step, with NaN outside start..end."""
        places = self.place[:, None] + offsets
        inside = (places >= start[:, None]) & (places < end[:, None])
        return np.where(inside, values[self.series[:, None], np.clip(places, 0, values.shape[1] - 1)], np.nan)

    def sides(self, packed: Packed, before: int = BEFORE, after: int = AFTER) -> tuple[np.ndarray, np.ndarray]:
        limits = self.limits(packed)
        old, new = (self.window(packed.values, at, *limits) for at in (np.arange(-before, 0), np.arange(after)))
        return old, new

    def effects(self, packed: Packed, before: int = BEFORE, after: int = AFTER) -> np.ndarray:
        old, new = self.sides(packed, before, after)
        return median(new) - median(old)

    def taken_out_of(self, packed: Packed) -> Packed:
        jumps = np.zeros(packed.values.shape)
        jumps[self] = self.effects(packed, before=AFTER)
        return packed._replace(values=packed.values - jumps.cumsum(1))


def detect(history: np.ndarray, smallest: float, steady: bool = True) -> Steps:
    """The steps of `smallest` or more, as places in `Packed.of(history)`.

    `steady` first takes out what each run did to most series at once.
    """
    steadied, roughness = noise.run_effects(history) if steady else (history, np.ones(history.shape[1]))
    packed = Packed.of(steadied)
    rough = roughness[packed.runs]
    residual = np.abs(packed.values - noise.running_median(packed.values)) / rough
    attendance, spiking = present(history.T), _spike_rates(packed, residual)
    usual = np.maximum(noise.jitter(packed.values), 2 * noise.LEAST_NOISE)[:, None]
    jolted = np.nan_to_num(np.clip(packed.unpack(residual * rough / usual) / 2 - 1, 0, 1))  # 0 at 2 sigma, 1 at 4
    steps = Steps(*np.nonzero(_propose(packed.values, smallest)))
    while len(steps.place):
        steps = _relocate(steps, packed)
        runs, newest = packed.runs[steps], steps.place == packed.lengths[steps.series] - 1
        rates = spiking[runs] * np.where(newest, 1 + NEIGHBOUR * _jolted_neighbours(jolted, steps.series, runs) ** 2, 1)
        odds, effects = _evidence(steps, packed, residual, rough, rates, smallest)
        is_slight = newest & (np.abs(effects) < LARGE) & (len(history) > 1)
        odds += _prior(odds, np.where(effects > 0, 2 * runs + 1, 2 * runs), attendance[runs], is_slight)
        if (odds >= LEAST_ODDS).all():
            break
        # Of neighbours only the weakest goes, since the others are judged anew without it.
        follows = steps.follows()
        spared = follows & (np.roll(odds, 1) <= odds) | np.roll(follows, -1) & (np.roll(odds, -1) < odds)
        steps = steps.where((odds >= LEAST_ODDS) | spared)
    # A series that stood still while the others moved has not stepped.
    return steps.where(steps.effects(Packed.of(history)) * np.sign(steps.effects(packed)) > smallest)


def _spike_rates(packed: Packed, residual: np.ndarray) -> np.ndarray:
    """For each run, how often the series spiked in the runs before it. A series that keeps spiking counts once."""

    def recent(flags: np.ndarray) -> np.ndarray:
        totals = np.pad(packed.unpack(flags).cumsum(1, dtype=np.int32), ((0, 0), (SPIKE_MEMORY + 1, 0)))
        return totals[:, SPIKE_MEMORY:-1] - totals[:, : -SPIKE_MEMORY - 1]

    spiked = recent(residual > np.maximum(6 * noise.jitter(packed.values), SPIKE_SIZE)[:, None]) > 0
    seen = recent(~np.isnan(residual)).sum(0)
    return (spiked.sum(0) + SPIKE_RATE * SPIKE_RATE_WEIGHT) / (seen + SPIKE_RATE_WEIGHT)


def _jolted_neighbours(jolted: np.ndarray, series: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """How many of the four series around each one were jolted in the same run.

    Neighbours are measured one after another, so one disturbance hits several. Only the next run can tell that from a
    change in related benchmarks.
    """
    around = series[:, None] + np.array([-2, -1, 1, 2])
    inside = (around >= 0) & (around < len(jolted))
    return np.where(inside, jolted[np.clip(around, 0, len(jolted) - 1), runs[:, None]], 0).sum(1)


@noise.in_pieces
def _propose(values: np.ndarray, smallest: float) -> np.ndarray:
    """True where the means on either side differ most, over a few widths, once spikes are taken out."""
    lengths = present(values)
    ends, places, rows = lengths[:, None], np.arange(values.shape[1]), np.arange(len(values))
    sums = np.pad(np.nancumsum(noise.running_median(values, 5), 1), ((0, 0), (1, 0)))
    score = np.zeros(values.shape)
    for width in (2, 4, 8):
        start, end = np.maximum(places - width, 0), np.minimum(places + width, ends)
        before, after = np.maximum(places - start, 1), np.maximum(end - places, 1)
        here = sums[:, :-1]
        jump = np.abs((np.take_along_axis(sums, end, 1) - here) / after - (here - sums[:, start]) / before)
        np.maximum(score, np.where(jump > 0.7 * smallest, jump / np.sqrt(1 / before + 1 / after), 0), out=score)
    score[(places < LEAST_BEFORE) | (places >= ends)] = 0
    found, padded = score > 2.5 * noise.jitter(values)[:, None], np.pad(score, ((0, 0), (2, 2)))
    for shift in (0, 1):
        found &= (score > padded[:, shift:][:, : len(places)]) & (score >= padded[:, shift + 3 :][:, : len(places)])
    # A level that is only a few runs old looks like a spike, so each series also gets its best guess at one.
    tail = Steps(rows, lengths).window(values, np.arange(-1, -10, -1), np.zeros_like(rows), lengths)
    away = tail[:, :4] - median(tail[:, 2:])[:, None]
    held = np.maximum(np.minimum.accumulate(away, 1), np.minimum.accumulate(-away, 1))
    age = 1 + np.nan_to_num(held * np.sqrt(np.arange(1, 5))).argmax(1)
    young = (held[rows, age - 1] > 0.7 * smallest) & (lengths - age >= LEAST_BEFORE)
    young &= ~(found & (places >= ends - age[:, None] - 1)).any(1)
    found[rows[young], (lengths - age)[young]] = True
    return found


def _relocate(steps: Steps, packed: Packed) -> Steps:
    """Move each step to where it best parts its two levels."""
    old, new = (median(side)[:, None] for side in steps.sides(packed))
    (start, end), offsets, width = steps.limits(packed), np.arange(-4, 5), packed.values.shape[1]
    near = steps.window(packed.values, offsets, np.maximum(start + 1, LEAST_BEFORE), end)
    pull = np.nan_to_num(np.abs(near - old) - np.abs(near - new))
    cost = np.where(np.isnan(near), np.inf, np.cumsum(pull, 1) - pull)
    return Steps(*np.divmod(np.unique(steps.series * width + steps.place + offsets[cost.argmin(1)]), width))


def _evidence(
    steps: Steps, packed: Packed, residual: np.ndarray, rough: np.ndarray, spiking: np.ndarray, smallest: float
) -> tuple[np.ndarray, np.ndarray]:
    """The log odds that each step's later runs come from a new level rather than the old one, and its effect."""
    before, after = steps.sides(packed)
    old, new = median(before), median(after)
    size = np.abs(new - old) / (smallest * np.where(present(after) < AFTER, YOUNG_MARGIN, 1))
    around = np.r_[-BEFORE:0, AFTER : AFTER + 10]
    past = steps.window(residual, around, np.zeros_like(steps.place), packed.lengths[steps.series])
    core = np.fmax(1.25 * noise.mean(np.minimum(past, 2.5 * median(past)[:, None])), noise.LEAST_NOISE)
    core *= 0.9 * np.sqrt(1 + 2 / present(before) + 4 / present(past))  # a short past is an uncertain one
    scale = np.nan_to_num(steps.window(rough, np.arange(AFTER), *steps.limits(packed)), nan=1.0)
    odds, large = size - 30, np.flatnonzero(size >= 1)
    for at in np.array_split(large, 1 + len(large) // _PIECE):
        gaps = np.hstack([after[at] - new[at, None], after[at] - old[at, None], np.zeros((len(at), 1))])
        fit = _log_density(gaps / scale[at][:, np.r_[:AFTER, :AFTER, 0]], past[at], core[at, None], spiking[at, None])
        gain = np.nansum(fit[:, :AFTER] - fit[:, AFTER:-1], 1)
        # The new level was chosen to fit, and pays for that with the chance of a step of just its size.
        odds[at] = gain + np.log(_broad(np.abs(new - old)[at], STEP_SIZE) * scale[at, 0]) - fit[:, -1]
    return odds, new - old


def _log_density(gaps: np.ndarray, past: np.ndarray, core: np.ndarray, spiking: np.ndarray) -> np.ndarray:
    """How likely each gap from its level is, for a series with `past` gaps.

    Each small past gap stands for the core noise, and each large one for a spike or second level that may return.
    """
    gaps, spiked = np.abs(gaps), past > 2 * core
    centres, widths = np.where(spiked, past, 0), np.fmax(core, 0.2 * past)
    weights = np.where(np.isnan(past), 0, np.where(spiked, 0.5, 1) / widths) / present(past)[:, None]
    student = 1 / (1 + ((gaps[:, :, None] - centres[:, None]) / (3 * widths[:, None])) ** 2)  # 9 degrees of freedom
    seen = 0.388 * np.einsum("sgp,sp->sg", (student**2) ** 2 * student, weights)
    return np.log(seen + spiking * _broad(gaps, 3 * core + SPIKE_SIZE))


def _broad(size: np.ndarray, typical: np.ndarray | float) -> np.ndarray:
    """A density with a very long tail, whose median size is `typical`."""
    return 0.5 * typical / (typical + size) ** 2


def _prior(odds: np.ndarray, group: np.ndarray, attendance: np.ndarray, is_slight: np.ndarray) -> np.ndarray:
    """The log rate of steps in each one's run and direction. One commit often moves several series.

    A step that `is_slight` is no evidence for itself, so it needs company.
    """
    rate = np.full(len(odds), 5 * STEP_RATE)
    for _ in range(8):
        chance = 1 / (1 + np.exp(-np.clip(odds + np.log(rate), -30, 30)))
        stepping = np.bincount(group, chance)[group] - chance * is_slight
        rate = (stepping + STEP_RATE_WEIGHT * STEP_RATE) / (attendance + STEP_RATE_WEIGHT)
    return np.log(rate)
