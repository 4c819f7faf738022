"""What is noise in a history, as pure functions. docs/statistics.md explains them.

A history is a matrix of logarithms, with a row for each series, a column for each run, and NaN for a gap.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SMOOTHING = 11  # runs in the running median that stands for a series' level
NARROWEST = 7  # and at the start of a series, where four runs before a step are then a majority
LEAST_NOISE = 0.002  # no clock is better than this, however equal its readings
USUAL_NOISE = 0.025  # taken for a series of which nothing is known
PEERS, PRIOR_RUNS = 5, 2  # the fewest series that say something of each other's noise, and how many runs that is worth
SHARED_SERIES = 8  # fewer than this say nothing of a run as a whole
_PIECE = 1 << 15  # values at a time


class Packed(NamedTuple):
    """Each series with its gaps closed up, and NaN after its end."""

    values: np.ndarray
    runs: np.ndarray  # the column that each value came from
    lengths: np.ndarray

    @classmethod
    def of(cls, history: np.ndarray) -> Packed:
        missing = np.isnan(history)
        runs = np.argsort(missing, axis=1, kind="stable")
        return cls(np.take_along_axis(history, runs, 1), runs, (~missing).sum(1))

    def unpack(self, values: np.ndarray) -> np.ndarray:
        history = np.empty_like(values)
        np.put_along_axis(history, self.runs, values, 1)
        return history


def in_pieces(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Give a function of each series alone a few at a time, so that its work stays in the processor's cache."""

    @functools.wraps(function)
    def whole(values: np.ndarray, *arguments: float) -> np.ndarray:
        pieces = np.array_split(values, min(1 + values.size // _PIECE, len(values) or 1))
        return np.concatenate([function(piece, *arguments) for piece in pieces])

    return whole


def present(values: np.ndarray) -> np.ndarray:
    """How many along the last axis are not NaN."""
    return values.shape[-1] - np.count_nonzero(np.isnan(values), axis=-1)


def median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, passing over NaN. It is many times quicker than numpy's nanmedian."""
    ordered, count = np.sort(values), np.asarray(present(values))[..., None]
    low, high = (np.take_along_axis(ordered, np.maximum(at, 0), -1) for at in ((count - 1) // 2, count // 2))
    return (low + high)[..., 0] / 2


def mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis, passing over NaN; 0 where there is nothing."""
    return np.nansum(values, -1) / np.maximum(present(values), 1)


@in_pieces
def running_median(values: np.ndarray, width: int = SMOOTHING) -> np.ndarray:
    """For packed series. At the end the window stays whole, so a few last runs do not set the level.

    At the start it narrows, or the runs before an early step would be outvoted, and count as noise ever after.
    """
    lengths, width = present(values)[:, None], min(width, values.shape[1])
    medians = np.sort(sliding_window_view(values, width, axis=1))[:, :, width // 2]
    short = lengths[:, 0] < width
    medians[short, 0] = median(values[short, :width])
    starts = np.clip(np.arange(values.shape[1]) - width // 2, 0, np.maximum(lengths - width, 0))
    level = np.take_along_axis(medians, starts, 1)
    for place in range(width // 2):
        level[:, place] = median(values[:, : max(2 * place + 1, min(width, NARROWEST))])
    return np.where(np.isnan(values), np.nan, level)


@in_pieces
def jitter(values: np.ndarray) -> np.ndarray:
    """The usual noise of each packed series, from its run-to-run differences, which steps and spikes hardly touch."""
    return np.fmax(median(np.abs(np.diff(values, append=np.nan))) / 0.954, LEAST_NOISE)  # 0.954 for normal noise


def pooled_jitter(history: np.ndarray, prior: float | None = None) -> np.ndarray:
    """As `jitter`, for a series of any age: the noise of the others, or else `prior`, counts as two more runs.

    A series' largest difference is left out, since that may be the step which is to be judged.
    """
    if prior is None:
        moves = np.diff(history)
        moves = moves[:, present(moves.T) >= PEERS]
        prior = float(_scatter(np.abs(moves - median(moves.T)).reshape(1, -1), USUAL_NOISE, 1)[0])
    gaps = np.sort(np.abs(np.diff(Packed.of(history).values)))
    gaps[np.arange(gaps.shape[1]) == present(gaps)[:, None] - 1] = np.nan
    return np.fmax(_scatter(gaps, prior, PRIOR_RUNS), LEAST_NOISE)


def _scatter(gaps: np.ndarray, prior: float, weight: float) -> np.ndarray:
    """The standard deviation of one run, from the differences between runs, without those of steps and spikes."""
    sizes = np.pad(gaps / np.sqrt(2), ((0, 0), (0, 1)), constant_values=np.nan)
    third = np.take_along_axis(np.sort(sizes), present(sizes)[:, None] // 3, 1)[:, 0]  # over half may be steps
    trust = np.clip((present(sizes) - 3) / 9, 0, 1)  # in the series' own figure, of which 0.43 is for normal noise
    typical = np.fmax(third / 0.43, prior / 2) ** trust * prior ** (1 - trust)
    kept = np.where(sizes <= 3 * typical[:, None], sizes, np.nan)
    runs = 0.7 * present(kept)  # neighbouring differences share a value
    return np.sqrt((weight * prior**2 + runs * mean(kept**2)) / (weight + runs))


def without_steps(history: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each stretch between two `steps`, which are True where a level begins, less its own median."""
    flat = history.copy()
    for series in np.flatnonzero(steps.any(1)):
        for stretch in np.split(flat[series], np.flatnonzero(steps[series])):
            if len(stretch):
                stretch -= median(stretch)
    return flat


def spread(history: np.ndarray) -> np.ndarray:
    """For each series, the standard deviation of one run about its level, with habitual spikes and bad nights in it."""
    values = Packed.of(history).values
    level, usual, reach = running_median(values), jitter(values), SMOOTHING // 2
    # Beside a step, one spike can tip the median to the other level. The medians just before and after are not tipped.
    padded = np.pad(level, ((0, 0), (reach, reach)), "edge")
    nearest = np.fmin(np.abs(values - padded[:, : -2 * reach]), np.abs(values - padded[:, 2 * reach :]))
    sizes = np.minimum(np.abs(values - level), np.maximum(nearest, 3 * usual[:, None]))
    second = -np.sort(-sizes)[:, min(1, sizes.shape[1] - 1), None]  # one freak run counts only as much as the next
    return np.fmax(np.sqrt(mean(np.minimum(sizes, second) ** 2)), usual)


class RunEffects(NamedTuple):
    """What each run did to all series at once."""

    steadied: np.ndarray  # the history without that
    roughness: np.ndarray  # for each run, how many times noisier than usual it was; 1 or more


def run_effects(history: np.ndarray) -> RunEffects:
    """Take out of each series its own share of every run's passing effect."""
    shared = present(history.T) >= SHARED_SERIES
    if not shared.any():
        return RunEffects(history, np.ones(history.shape[1]))
    packed = Packed.of(history)
    residual, usual = packed.unpack(packed.values - running_median(packed.values)), jitter(packed.values)[:, None]
    effect = np.where(shared, median(residual.T), 0.0)
    # A series follows the effect one for one unless its past says otherwise. No one run has much say in that.
    damping = np.maximum(np.abs(effect) / (2 * np.median(np.abs(effect)) + LEAST_NOISE), 1)
    pull, apart = effect / damping, np.clip((residual - effect) / damping, -3 * usual, 3 * usual)
    weight = np.where(np.isnan(apart), 0.0, pull**2).sum(1, keepdims=True)
    own = effect * (1 + np.nansum(apart * pull, 1, keepdims=True) / (weight + (2 * usual) ** 2))
    scatter = np.where(shared, median(np.abs((residual - own) / usual).T), np.nan)
    return RunEffects(history - own, np.fmax(scatter / np.fmax(median(scatter), 0.3), 1.0))
