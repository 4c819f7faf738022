"""The interval of each change in a paired run, whose two sides were alive at once and took turns.

Its samples become rounds, the rounds of one process a pair, and the pairs of one row an estimate.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from perfkit.case import CASE, EAGER, KEY
from perfkit.comparison import paired_stats
from perfkit.comparison.joining import sign_of
from perfkit.comparison.paired_stats import Pair, PairedEstimate
from perfkit.comparison.stats import ALPHA, Interval
from perfkit.grouping import shared
from perfkit.metrics import INTERLEAVED
from perfkit.results import counted_samples

# The 5% chance of any false alarm in a report is shared like this, so that other rows do not dilute the latencies.
FALSE_ALARMS = {"latency": 0.03, "compile_latency": 0.01, "other": 0.01}
DISAGREEMENT = 0.05  # the level of the test that sets interleaved rounds aside

Pairs = dict[int, Pair]  # by process


def from_pairs(rows: pd.DataFrame, old: pd.DataFrame, new: pd.DataFrame, shards: int = 1) -> pd.DataFrame:
    """Evidence as in `intervals.py`, from the samples of both sides, with what more pairs would do for each row.

    A run that is one of several `shards` allows for the false alarms of the others.
    """
    pairs = _pairs_of_rows(rows, rounds_of(old, new))
    is_estimated = rows.is_comparable & ~rows.unit.isin(["count", "pass"]) & (rows.old.fillna(0) != 0)
    rows = rows[is_estimated & rows.index.isin(pairs)]
    if rows.empty:
        return pd.DataFrame()
    family = rows.metric.where(rows.metric.isin(FALSE_ALARMS), "other")
    strict_alpha = family.map(FALSE_ALARMS) / family.map(family.value_counts()) / shards

    sign = sign_of(rows)
    harms = {row: [one._replace(effect=way * one.effect) for one in pairs[row].values()] for row, way in sign.items()}
    found = {row: {"harm": own[0].effect} for row, own in harms.items()}  # one pair gives no interval
    several = rows[[len(own) > 1 for own in harms.values()]]
    for alike in several.groupby(["metric", "device", "threads"]).groups.values():
        estimates = paired_stats.estimate_together([harms[row] for row in alike])
        for row, estimate, alpha, limit in zip(alike, estimates, strict_alpha[alike], rows.limit[alike], strict=True):
            found[row] = _interval(estimate, alpha, limit)

    columns = ["harm", "least_harm", "most_harm", "margin", "pairs_needed", "pair_spread"]
    evidence = pd.DataFrame(list(found.values()), rows.index, columns, float)
    change = np.expm1(sign * evidence.harm)
    return evidence.assign(
        has_interval=True,
        change=change,
        new=rows.old * (1 + change),  # the pairs know the ratio far better than either side knows its level
        pairs=[len(own) for own in harms.values()],
        disputed=[any(one.disputed for one in own) for own in harms.values()],
    )


def rounds_of(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """One row for each two samples that were timed next to each other. `effect` is the logarithm of their ratio."""
    sides = []
    for samples in (old, new):
        samples = counted_samples(samples)[[*KEY, "process", "round", "value"]]
        sides.append(samples.assign(repeat=samples.groupby([*KEY, "process", "round"]).cumcount()))
    rounds = sides[0].merge(sides[1], on=[*KEY, "process", "round", "repeat"], suffixes=("_old", "_new"))
    rounds = rounds[(rounds.value_old > 0) & (rounds.value_new > 0)]
    return rounds.assign(effect=np.log(rounds.value_new) - np.log(rounds.value_old))


def _pairs_of_rows(rows: pd.DataFrame, rounds: pd.DataFrame) -> dict[int, Pairs]:
    rounds = rounds.assign(is_interleaved=rounds.metric == INTERLEAVED)
    rounds = rounds.assign(metric=rounds.metric.replace(INTERLEAVED, "latency"))
    rounds = rounds.merge(rows[KEY].reset_index(names="row"), on=[*CASE, "backend", "metric"])
    effects = rounds.effect.to_numpy()
    in_turn: dict[int, dict[int, list[float]]] = {}
    interleaved: dict[int, dict[int, list[float]]] = {}
    for (is_interleaved, row, process), places in rounds.groupby(["is_interleaved", "row", "process"]).indices.items():
        of_kind = interleaved if is_interleaved else in_turn
        of_kind.setdefault(row, {})[process] = effects[places].tolist()
    pairs = {row: _pairs(own, interleaved.get(row, {})) for row, own in in_turn.items()}

    place, is_latency = rows.index.to_series(), rows.metric == "latency"
    eager = shared(place, is_latency & (rows.backend == EAGER), rows.case_id)
    compiled = shared(place, is_latency, rows.backend_id)
    for row in rows.index[rows.metric == "speedup"]:
        pairs[row] = _pairs_of_speedup(pairs.get(eager[row], {}), pairs.get(compiled[row], {}))
    return {row: own for row, own in pairs.items() if own}


def _pairs(in_turn: dict[int, list[float]], interleaved: dict[int, list[float]]) -> Pairs:
    """From the effects of each process. Its interleaved rounds count, unless the whole calls disagree with them."""
    whole = {process: paired_stats.pair(effects) for process, effects in in_turn.items()}
    sliced = {process: paired_stats.pair(effects) for process, effects in interleaved.items() if process in in_turn}
    distances = [effect - own.effect for process, own in sliced.items() for effect in in_turn[process]]
    level = DISAGREEMENT  # in full at every look where interleaving may be hiding a slowdown
    if sum(distances) < 0:
        level *= paired_stats.spent_at(max(len(whole), 2))
    if paired_stats.agree(distances, level):
        return whole | sliced
    return {process: own._replace(disputed=process in sliced) for process, own in whole.items()}


def _pairs_of_speedup(eager: Pairs, compiled: Pairs) -> Pairs:
    return {
        process: Pair(eager[process].effect - own.effect, eager[process].variance + own.variance)
        for process, own in compiled.items()
        if process in eager
    }


def _interval(estimate: PairedEstimate, strict_alpha: float, limit: float) -> dict[str, Any]:
    def settles(interval: Interval, strict: Interval) -> bool:
        if abs(estimate.effect) > limit:
            return strict.low > 0 or strict.high < 0
        return interval.high <= limit

    interval = estimate.interval(ALPHA)
    forecast = estimate.forecast(strict_alpha, settles)
    return {
        "harm": estimate.effect,
        "least_harm": interval.low,
        "most_harm": interval.high,
        "margin": estimate.interval(strict_alpha).high - interval.high,
        "pairs_needed": forecast.pairs or math.nan,
        "pair_spread": forecast.spread,
    }
