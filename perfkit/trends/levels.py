"""The one detector: from many series to their levels. Histories, rolling baselines and the ledger all read its frame.

    series        a row of the history, or -1 for a change that nearly all series share
    first, last   the level's first and last run, as columns of the history
    runs          how many values it has
    kind          how it began: at the `start`, with a `step`, or with a `drift`, which may run across steps
    before        the level that it left
    level         its own, over its last runs
    effect        the size of the step or drift
    common        whether that is the series' part in a change that nearly all share
    sure          whether that is beyond doubt, so that the ledger can tell of it
    jitter        the series' noise from one run to the next, without its spikes

Values are harms: logarithms in which up is worse. docs/statistics.md gives the rules.
"""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from perfkit.comparison.common_causes import LEAST_SERIES, MOST_DRIFT, common_shift
from perfkit.comparison.verdicts import IMPLAUSIBLE
from perfkit.trends import noise, steps
from perfkit.trends.clear_steps import clear_steps, effect_of_two, stands_out
from perfkit.trends.noise import Packed, median, present
from perfkit.trends.shapes import drifts, is_flicker, is_habit, is_sharp
from perfkit.trends.steps import Steps

ALL = -1  # the series of a change that nearly all have
NEAR = 4  # runs; a noisy series may place its part in a common shift this far from it
STEP_OF_MOST = math.log(1.12)  # the smallest step of most series that counts in its first run
SUDDEN = 0.75  # the share of a small step that must come within two runs, or it may be the start of a drift
LEAST_PART = 1 / 3  # a series that moves by this share of a common change takes part in it
LEAST_COMMON_NOISE = 0.005  # of the median of all series


def find_levels(history: np.ndarray, threshold: float, models: int) -> pd.DataFrame:
    """`threshold` is the smallest step that counts, and `models` is how many models the series are of."""
    smallest = max(math.log1p(threshold), noise.LEAST_NOISE)
    jitter = noise.pooled_jitter(history)
    cuts = _cuts(history, jitter, smallest)
    if len(history) < LEAST_SERIES:
        return _with_drifts(history, cuts, jitter, smallest)

    index = _index(history)
    index_jitter = noise.pooled_jitter(index, max(np.median(jitter) / math.sqrt(len(history)), LEAST_COMMON_NOISE))
    of_index = _with_drifts(index, _cuts(index, index_jitter, smallest), index_jitter, smallest)
    shifts, parts = [], []
    for shift in of_index[of_index.kind != "start"].itertuples():
        moves = _moves(history, shift, of_index)
        size = common_shift(moves, models, least=0)  # the index has shown that it is large enough
        if size * shift.effect > 0:
            shifts.append((shift.Index, size))
            parts.append(_parts_in(shift, size, moves, smallest))
            if shift.kind == "step":
                _align(cuts, history, shift, np.flatnonzero(moves / size >= LEAST_PART))
        elif shift.kind == "step" and (shift.runs > 1 or abs(shift.effect) >= STEP_OF_MOST):
            # A new step in most series, but too few for a common shift, passes for bad runs. So it is sought again.
            near = slice(max(shift.first - NEAR, 0), shift.first + NEAR + 1)
            lacks = ~cuts[:, near].any(1)
            cuts[lacks, near] = _cuts(history, jitter, smallest, steady=False)[lacks, near]

    levels = _with_drifts(history, cuts, jitter, smallest, parts)
    if not shifts:
        return levels
    shared = of_index.loc[[place for place, _ in shifts]].assign(effect=[size for _, size in shifts])
    shared = shared.assign(series=ALL, common=True, sure=_is_sure_shift(shared, shared.effect))
    return pd.concat([levels, shared], ignore_index=True)


def exact_levels(history: np.ndarray, threshold: float) -> pd.DataFrame:
    """For counts, which have no noise: each change of over `threshold` is a step."""
    packed = Packed.of(history)
    cuts = np.abs(np.diff(packed.values, prepend=np.nan)) > math.log1p(threshold)
    return _levels(packed, cuts, np.zeros(len(history))).assign(sure=lambda levels: levels.kind == "step")


def _cuts(history: np.ndarray, jitter: np.ndarray, smallest: float, steady: bool = True) -> np.ndarray:
    """True where a level begins: first the clear steps, and then, with those taken out, the ones that are weighed."""
    packed = Packed.of(history)
    cuts = np.zeros(history.shape, bool)
    clear = clear_steps(packed, jitter, smallest)
    clear = clear.where(~is_habit(clear, packed))
    cuts[clear] = True
    if history.shape[1] > steps.LEAST_BEFORE:
        flat = clear.taken_out_of(packed)
        weighed = steps.detect(flat.unpack(flat.values), smallest, steady)
        while not (sharp := is_sharp(weighed, flat)).all():  # without one piece of a slope, the next shows as one
            weighed = weighed.where(sharp)
        cuts[weighed.where(~is_flicker(weighed, flat))] = True
    found = Steps(*np.nonzero(cuts))
    cuts[found] = np.abs(found.effects(packed)) > smallest  # each is now measured between all its neighbours
    return packed.unpack(cuts)


def _levels(packed: Packed, cuts: np.ndarray, jitter: np.ndarray) -> pd.DataFrame:
    """`cuts` are packed too."""
    cuts = cuts.copy()
    cuts[:, :1] = packed.lengths[:, None] > 0
    starts = Steps(*np.nonzero(cuts))
    begin, end = starts.limits(packed)
    latest = median(Steps(starts.series, end).window(packed.values, np.arange(-steps.BEFORE, 0), starts.place, end))
    is_step, effect, runs = starts.place > 0, starts.effects(packed), end - starts.place
    before = np.where(is_step, np.roll(latest, 1), np.nan)
    first_two = (
        starts.window(packed.values, np.arange(2), starts.place, packed.lengths[starts.series]) - before[:, None]
    )
    known = jitter[starts.series], starts.place - begin
    sure = stands_out(effect, *known, np.minimum(runs, steps.AFTER)) & (runs != 2)
    sure &= (runs > 1) | (np.abs(effect) < math.log(IMPLAUSIBLE))
    sure |= stands_out(effect_of_two(*first_two.T), *known, 2)
    sure &= (np.abs(effect) >= steps.LARGE) | (np.abs(starts.effects(packed, 2, 2)) > SUDDEN * np.abs(effect))
    return pd.DataFrame(
        {
            "series": starts.series,
            "first": packed.runs[starts],
            "last": packed.runs[starts.series, end - 1],
            "runs": runs,
            "kind": np.where(is_step, "step", "start"),
            "before": before,
            "level": latest,
            "effect": effect,
            "common": False,
            "sure": sure,
            "jitter": jitter[starts.series],
        }
    )


def _with_drifts(
    history: np.ndarray, cuts: np.ndarray, jitter: np.ndarray, smallest: float, parts: list[pd.DataFrame] | None = None
) -> pd.DataFrame:
    """The levels between `cuts`, and the drifts. `parts` are the series that take part in each common change."""
    packed = Packed.of(history)
    cuts = np.take_along_axis(cuts, packed.runs, 1)
    # A small step that is old and still not sure may be a piece of a creep. If it is, the drift takes its place.
    found = _levels(packed, cuts, jitter).query("kind == 'step'")
    firm = cuts.copy()
    firm[cuts] = found.sure | (found.runs < 3) | (found.effect.abs() >= steps.LARGE)
    drifting = drifts(Steps(*np.nonzero(firm)).taken_out_of(packed), smallest).assign(common=False)
    is_drifting = packed.runs[drifting.series] >= drifting["first"].to_numpy()[:, None]
    cuts[drifting.series] &= firm[drifting.series] | ~is_drifting
    levels = _levels(packed, cuts, jitter)
    for part in parts or []:
        if (part.kind == "drift").any():
            own = drifting[~drifting.series.isin(part.series)]
            drifting = pd.concat([own, part[["series", "first", "effect"]].assign(common=True)])
        else:
            places = levels.reset_index().merge(part[["series", "first", "sure"]], on=["series", "first"])
            levels.loc[places["index"], "common"] = True
            levels.loc[places["index"], "sure"] = (places.sure_y | (places.sure_x & (places.runs > 1))).to_numpy()
    if drifting.empty:
        return levels
    series = drifting.series.to_numpy()
    now = median(
        Steps(series, packed.lengths[series]).window(
            packed.values, np.arange(-3, 0), 0 * series, packed.lengths[series]
        )
    )
    last = packed.runs[series, packed.lengths[series] - 1]
    drifting = drifting.assign(last=last, runs=last - drifting["first"] + 1, kind="drift", sure=True)
    drifting = drifting.assign(before=now - drifting.effect, level=now, jitter=jitter[series])
    return pd.concat([levels, drifting], ignore_index=True)


def _index(history: np.ndarray) -> np.ndarray:
    """One series that stands for all: the median of each run, with every series brought to the same level."""
    index = np.zeros(history.shape[1])
    for _ in range(2):  # the second turn places the series that began late or ended early
        index = median((history - median(history - index)[:, None]).T)
    return np.where(present(history.T) >= LEAST_SERIES, index, np.nan)[None]


def _moves(history: np.ndarray, shift: pd.Series, of_index: pd.DataFrame) -> np.ndarray:
    """How far each series moved with a step or drift of the index."""
    if shift.kind == "drift":
        return median(history[:, -steps.AFTER :]) - median(history[:, max(shift.first - 5, 0) : shift.first + 1])
    has_value = present(history.T) >= LEAST_SERIES
    before = np.flatnonzero(has_value[: shift.first])[-min(5, of_index.runs[shift.Index - 1]) :]
    after = shift.first + np.flatnonzero(has_value[shift.first : shift.last + 1])[:3]
    return median(history[:, after]) - median(history[:, before])


def _parts_in(shift: pd.Series, size: float, moves: np.ndarray, smallest: float) -> pd.DataFrame:
    """The series that move with a common change. One that moves much further has a cause of its own."""
    reach = abs(size) + max(smallest, 6 * float(median(np.abs(moves - size))))
    series = np.flatnonzero((moves / size >= LEAST_PART) & (np.abs(moves) <= reach))
    facts = {"first": shift.first, "kind": shift.kind, "sure": bool(_is_sure_shift(shift, size))}
    return pd.DataFrame({"series": series, "effect": moves[series], **facts})


def _is_sure_shift(shift: pd.Series | pd.DataFrame, size: float | pd.Series) -> pd.Series:
    """One run in which everything moved is more likely a bad night, unless no machine drifts that far."""
    return shift.sure & ((shift.runs > 1) | (abs(size) > math.log1p(MOST_DRIFT)))


def _align(cuts: np.ndarray, history: np.ndarray, shift: pd.Series, series: np.ndarray) -> None:
    """Give each of `series` its step in the run of a common shift, in place of one that it had misplaced."""
    series = series[~np.isnan(history[series, shift.first]) & ~cuts[series, shift.first]]
    packed = Packed.of(history[series])
    own = Steps(*np.nonzero(np.take_along_axis(cuts[series], packed.runs, 1)))
    runs, share = packed.runs[own], own.effects(packed) / shift.effect
    is_misplaced = (np.abs(runs - shift.first) <= NEAR) & (share > 0) & (share < 2)
    cuts[series[own.series[is_misplaced]], runs[is_misplaced]] = False
    cuts[series, shift.first] = present(history[series, : shift.first]) > 0
