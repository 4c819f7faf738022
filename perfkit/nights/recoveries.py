"""The ledger's rules for when a result that got worse is good again."""

from __future__ import annotations

import math
from collections.abc import Mapping
from statistics import median

from perfkit.case import Key
from perfkit.comparison.common_causes import LEAST_SERIES, LEAST_SHIFT, common_shift
from perfkit.metrics import is_speed
from perfkit.nights.ledger import Issue, Watch
from perfkit.trends import settled
from perfkit.trends.recent_runs import RecentRuns, Series

SURE_IN_ONE_NIGHT = math.log(1.12)  # a common shift under this size takes two good nights to end


def series_of(watch: Watch, recent: RecentRuns) -> Series | None:
    """Tonight's, if the watch's values hold for it."""
    if watch.key.metric == "compile_latency" and recent.began_compiling_in_parallel_after(watch.since):
        return None
    series = recent.series.get(watch.key)
    return series if series and (series.batch_size, series.hardware) == (watch.batch_size, watch.hardware) else None


def shift_of(moves: Mapping[Key, float]) -> float:
    """The common shift in some series' moves, or 0."""
    return common_shift(list(moves.values()), models=len({(key.case.suite, key.case.model) for key in moves}))


def recovered_values(issue: Issue, recent: RecentRuns) -> list[Watch]:
    measured = {watch: series for watch in issue.watches.values() if (series := series_of(watch, recent))}
    if issue.kind == "common_shift" and len(measured) >= LEAST_SERIES:
        return _recovered_together(measured)
    return [watch for watch, series in measured.items() if _has_recovered(watch, series, recent)]


def _levels(watch: Watch, series: Series) -> tuple[float, float]:
    assert watch.good is not None and watch.bad is not None
    return series.harm_of(watch.good), series.harm_of(watch.bad)


def _has_recovered(watch: Watch, series: Series, recent: RecentRuns) -> bool:
    good, bad = _levels(watch, series)
    if settled.comes_and_goes(series.harms, good, bad):  # that is one finding, not one for each time
        return False
    if series.unit == "count":
        return series.harms[-1] <= good
    first = recent.place_of(series, watch.since)
    if first and is_speed(series.key.metric, series.unit):  # that everything got faster does not mend this one
        good += min(_move_of_all(series.runs[first - 1], recent), 0.0)
    sigma = series.scatter(first).sigma
    return settled.has_recovered(series.harms[first:], good, bad, watch.runs, sigma, series.least)


def _move_of_all(run: int, recent: RecentRuns) -> float:
    """How far nearly all speeds have moved since that run; 0 if they did not move together."""
    having = [series for series in recent.speeds if run in series.runs]
    return shift_of({series.key: series.harms[-1] - series.harms[series.runs.index(run)] for series in having})


def _recovered_together(measured: dict[Watch, Series]) -> list[Watch]:
    """A common shift came as one, and goes as one. A row that is then still clearly slower stays."""
    now, night_before, was = {}, {}, {}
    for watch, series in measured.items():
        good, bad = _levels(watch, series)
        now[watch], was[watch] = series.harms[-1] - good, bad - good
        night_before[watch] = series.harms[max(len(series.harms) - 2, 0)] - good
    size = median(was.values())
    near = min(size / 3, math.log1p(LEAST_SHIFT))
    if median(now.values()) > near or (size < SURE_IN_ONE_NIGHT and median(night_before.values()) > near):
        return []
    limits = {watch: min(3 * series.scatter().sigma, SURE_IN_ONE_NIGHT) for watch, series in measured.items()}
    return [watch for watch, series in measured.items() if now[watch] <= max(series.least, limits[watch])]
