"""The interval of each change. docs/statistics.md derives them.

Each kind of evidence is a function that gives these columns for the rows that it knows of, and decides nothing:

    least_harm, most_harm   the 95% interval of `harm`, the logarithm of how many times worse the row got
    margin                  how far that interval must be from 0 to prove a change, given all that can go wrong
"""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from perfkit.case import EAGER, KEY
from perfkit.comparison.joining import sign_of
from perfkit.comparison.stats import ALPHA, t_quantiles
from perfkit.grouping import shared, with_columns

# Between two stored runs the machine drifts, and no spread within either run shows it.
NIGHT_MARGIN = 0.03  # a change must clear this too, even if the probe did not move
PROBE_GAIN = 2.0  # a workload may feel this many times what the probe felt
SINGLE_SHOT_MARGIN = 0.15  # stands in for the spread of a time that was measured once

# What the runs before the target say of a series, after its key. Any but `nights` may be missing.
PAST = [
    "noise",  # the standard deviation of one run's logarithm
    "runs",  # that the noise is known from
    "nights",  # that the baseline is the median of
    "previous",  # the value in the run just before
    "level",  # the value that takes the place of the baseline's
    "slow_since",  # the date of the first slow run, in a slowdown that has lasted
    "is_sure",  # that slowdown, or tonight's, is beyond doubt
    "absorbed",  # the baseline's build has it too
]


def updated(rows: pd.DataFrame, evidence: pd.DataFrame) -> pd.DataFrame:
    """The rows with the columns of `evidence` in place of their own, for those that it has."""
    if evidence.empty:
        return rows
    has = rows.index.isin(evidence.index)
    evidence = evidence.reindex(rows.index)
    return rows.assign(**{name: rows[name].mask(has, evidence[name]).astype(rows[name].dtype) for name in evidence})


def from_one_value(rows: pd.DataFrame, evidence: str) -> pd.DataFrame:
    """The rows with the least evidence there is: one number against one, whose interval is a point.

    A time that perfkit measured once must also clear the machine's drift, and an allowance in place of a spread.
    """
    is_exact = (rows.unit == "count") | (rows.better == "higher")
    point = rows.harm.where(rows.is_comparable & (np.isfinite(rows.harm) | is_exact))
    drift = _explained_by_probe(rows) * np.sign(rows.harm)
    margin = (SINGLE_SHOT_MARGIN + NIGHT_MARGIN + drift.clip(lower=0)).where(rows.drift.notna() & (rows.unit == "s"), 0)
    of_past = {"noise": math.nan, "against_eager": False, "seen_before": False, "slow_since": "", "absorbed": False}
    of_pairs = {"pairs": 0, "pairs_needed": math.nan, "pair_spread": math.nan, "disputed": False}
    return with_columns(
        rows,
        evidence=evidence,
        least_harm=point,
        most_harm=point,
        margin=margin,
        has_interval=False,
        **of_past,
        **of_pairs,
    )


def from_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Several processes on each side: a pooled two-sample t interval, stretched by the machine's drift."""
    has_repeats = (rows.old_repeats >= 2) & (rows.new_repeats >= 2)
    if not has_repeats.any():
        return pd.DataFrame()
    rows = rows[has_repeats & _can_vary(rows) & rows.old_log_mean.notna() & rows.new_log_mean.notna()]
    old, new = rows.old_steady_repeats, rows.new_steady_repeats
    freedom = old + new - 2
    variance = (old * rows.old_log_spread**2 + new * rows.new_log_spread**2) / freedom
    radius = t_quantiles(freedom, ALPHA) * np.sqrt(variance * (1 / old + 1 / new))
    mean = sign_of(rows) * (rows.new_log_mean - rows.old_log_mean)
    interval = _allowing_for_drift(rows, np.minimum(mean - radius, rows.harm), np.maximum(mean + radius, rows.harm))
    evidence = rows.evidence.replace("threshold", "samples")
    return interval.assign(evidence=evidence, margin=np.where(rows.unit == "B", 0.0, NIGHT_MARGIN))


def at_levels(results: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
    """The baseline's results, each moved to the `level` that `past` has for it, if it worked."""
    level = results[KEY].merge(past, "left", KEY).level.set_axis(results.index).where(results.worked)
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = np.log(level / results.value).fillna(0)
    logs = {name: results[name] + shift for name in ("log_mean", "log_worst")}
    return results.assign(value=level.fillna(results.value), **logs)


def with_past(rows: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
    """The rows with what earlier runs say of them. `past` has the columns KEY and PAST."""
    known = rows[KEY].merge(past, "left", KEY).set_axis(rows.index)
    previous_harm = sign_of(rows) * np.log(known.previous.where(known.previous > 0) / rows.old.where(rows.old > 0))
    rows = rows.assign(seen_before=previous_harm / rows.harm > 1 / 2)
    rows = updated(rows, from_noise(rows, known, series=past.noise.count()))
    return updated(rows, from_slowdown(rows, known))


def from_noise(rows: pd.DataFrame, known: pd.DataFrame, series: int) -> pd.DataFrame:
    """The series' own noise over earlier runs. `series` is how many could raise a false alarm in this way."""
    has_noise = _can_vary(rows) & known.noise.notna()
    rows, known = rows[has_noise], known[has_noise]
    if rows.empty:
        return pd.DataFrame()
    error = known.noise * np.sqrt(1 + np.minimum(1, 1.5 / known.nights))
    radius = t_quantiles(known.runs - 1, ALPHA) * error
    margin = t_quantiles(known.runs - 1, ALPHA / series) * error - radius
    interval = _allowing_for_drift(rows, rows.harm - radius, rows.harm + radius)
    return interval.assign(evidence="history", margin=margin, noise=known.noise, least_move=rows.beyond_noise)


def from_slowdown(rows: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """A step that the history is sure of is proven, however noisy one run is. It rests on all the runs since."""
    is_slow = rows.is_comparable & (rows.harm > 0)
    is_sure = is_slow & known.is_sure.eq(True)
    since = known.slow_since.where(is_slow).fillna("")
    is_proven = is_sure & ((since != "") | rows.drift.isna())  # for one night, the probe may still explain it
    return pd.DataFrame({"slow_since": since, "absorbed": is_slow & known.absorbed.eq(True)}).assign(
        evidence=rows.evidence.mask(is_sure & (since != ""), "history"),
        least_harm=rows.least_harm.mask(is_proven, np.maximum(rows.least_harm, rows.harm / 100)),
        margin=rows.margin.mask(is_proven, 0.0),
        least_move=rows.least_move.mask(is_sure, rows.beyond_noise),
        seen_before=rows.seen_before | (since != ""),
    )


def from_worst_repeat(rows: pd.DataFrame) -> pd.DataFrame:
    """A repeat that no spread speaks for may be the slowdown itself: a wild one, or any against a single value.

    If the target's worst repeat is past the limit against the baseline's worst, the interval reaches that far.
    """
    has_no_spread = (rows.new_steady_repeats < rows.new_repeats) | ((rows.old_repeats == 1) & (rows.new_repeats > 1))
    worst = sign_of(rows) * (rows.new_log_worst - rows.old_log_worst)
    reaches = has_no_spread & _can_vary(rows) & (rows.pairs == 0) & (worst > np.maximum(rows.limit, rows.most_harm))
    return pd.DataFrame({"most_harm": worst, "has_interval": True})[reaches]


def from_speedup(rows: pd.DataFrame) -> pd.DataFrame:
    """A compiled latency that drift leaves open takes the interval of its speedup, in which drift cancels."""
    is_speedup = (rows.metric == "speedup") & rows.evidence.isin(["samples", "history"])
    if not is_speedup.any():
        return pd.DataFrame()
    move = proven_moves(rows)
    is_speedup &= (move != 0) & ~is_eagers_doing(rows, move) & _eager_harm(rows).notna()
    way, least, most = (shared(one, is_speedup, rows.backend_id) for one in (move, rows.least_harm, rows.most_harm))
    is_open = (rows.metric == "latency") & rows.is_comparable & (move == 0) & (way * rows.harm > rows.limit)
    interval = {"least_harm": np.minimum(least, rows.harm), "most_harm": np.maximum(most, rows.harm)}
    return pd.DataFrame(interval).assign(margin=0.0, against_eager=True)[is_open]


def proven_moves(rows: pd.DataFrame) -> pd.Series:
    """1 where a row's interval proves it worse, -1 where better, and otherwise 0. The estimate must be large enough."""
    is_worse = (rows.harm > rows.least_move) & (rows.least_harm > rows.margin)
    is_better = (rows.harm < -rows.least_move) & (rows.most_harm < -rows.margin)
    return is_worse.astype(int) - is_better.astype(int)


def is_eagers_doing(rows: pd.DataFrame, move: pd.Series) -> pd.Series:
    """Whether a speedup moved mostly because eager did. Only the compiled side's move is the compiler's doing."""
    moved = (rows.metric == "speedup") & (move != 0)
    if not moved.any():
        return moved
    compiled_move = shared(move, rows.metric == "latency", rows.backend_id)
    eagers_share = (rows.drift.fillna(0) - _eager_harm(rows)) / rows.harm
    return moved & compiled_move.notna() & (compiled_move != move) & (eagers_share > 1 / 2)


def _eager_harm(rows: pd.DataFrame) -> pd.Series:
    return shared(rows.harm, (rows.backend == EAGER) & (rows.metric == "latency"), rows.case_id)


def _can_vary(rows: pd.DataFrame) -> pd.Series:
    """Whether the row has a ratio that noise can move."""
    return rows.is_comparable & np.isfinite(rows.harm) & ~rows.unit.isin(["count", "pass"])


def _explained_by_probe(rows: pd.DataFrame) -> pd.Series:
    """The harm that the machine's own change of speed could account for."""
    return (PROBE_GAIN * sign_of(rows) * rows.drift).where(rows.unit == "s").fillna(0)


def _allowing_for_drift(rows: pd.DataFrame, least: pd.Series, most: pd.Series) -> pd.DataFrame:
    """The interval, stretched in the direction that would excuse the change."""
    explained = _explained_by_probe(rows)
    ends = {"least_harm": least - explained.clip(lower=0), "most_harm": most - explained.clip(upper=0)}
    return pd.DataFrame(ends).assign(has_interval=True)
