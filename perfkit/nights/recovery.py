"""When a finding's rows are good again."""

from __future__ import annotations

import itertools

import numpy as np

from perfkit.case import Key
from perfkit.comparison.common_causes import is_outage
from perfkit.nights.ledger import Issue, Row
from perfkit.nights.sightings import Sighting
from perfkit.trends.levels import ALL
from perfkit.trends.recent_runs import RecentRuns
from perfkit.trends.series import FAILED, PASSED

LONGEST_GAP = 3  # a fault that came back after this many good runs, or fewer, comes and goes
SURELY_BACK = 4  # good runs in a row, whatever level the detector sees
CLEAR_FALL = 5  # times the noise; one good run after a smaller slowdown may be luck
MOST_JITTER = 0.04  # that widens what counts as back at a level


def recovered(issue: Issue, recent: RecentRuns, seen: list[Sighting]) -> set[Key]:
    """The keys of its open rows that are good again. `seen` is what is wrong tonight."""
    rows = issue.latest_rows
    failing = {sighting.row.key for sighting in seen if sighting.row.is_failure}
    if rows and rows[0].is_failure:
        mended = {row.key for row in rows if row.key not in failing and _works_again(row.key, recent)}
    else:
        return {row.key for row in rows if _is_back(row, issue, recent)}
    if issue.kind == "outage":  # it ends as one, and what still fails then has a cause of its own
        return set() if is_outage(len(mended), len(rows)) else {row.key for row in rows}
    if issue.kind == "removed":  # one that is back and fails is a failure
        mended |= {row.key for row in rows if recent.outcomes.states.get(row.key, [0])[-1] == FAILED}
    return mended


def _has_ended(is_bad: np.ndarray, least_runs: int) -> bool:
    """Whether the last runs are good: `least_runs` of them, and more than between the latest two bad stretches."""
    stretches = [(bad, len(list(runs))) for bad, runs in itertools.groupby(is_bad)]
    if stretches[-1][0]:
        return False
    if len(stretches) >= 4 and stretches[-3][1] <= LONGEST_GAP:
        least_runs = max(least_runs, stretches[-3][1] + 1)
    return len(stretches) == 1 or stretches[-1][1] >= least_runs


def _works_again(key: Key, recent: RecentRuns) -> bool:
    states = recent.outcomes.states.get(key)
    return states is not None and _has_ended(states != PASSED, least_runs=2)


def _is_back(row: Row, issue: Issue, recent: RecentRuns) -> bool:
    """Whether its values and its level are within the noise of the good value, and over half of the way there."""
    series, history = recent.series_of.get(row.key), recent.history
    if series is None:
        return False
    now = recent.tonight.loc[series]
    began_anew = history.series.settings[[key == row.key for key in history.keys]].nunique() > 1
    is_as_told = not (began_anew and np.isnan(history.harms[series, history.runs.date <= row.since]).all())
    if (now.batch_size, now.hardware) != (row.batch_size, row.hardware) or not is_as_told:
        return False
    good, bad = history.harm_of(series, np.array([row.good, row.bad]))
    if issue.kind != "common_shift":
        good += _gain_of_all(series, row.since, recent)  # that everything got faster does not mend this one
    jitter = min(now.jitter, MOST_JITTER)
    near = good + min(max(now.least, 3 * jitter), (bad - good) / 2)
    if history.runs.date[now["first"]] < row.after and now.level - good < 2.5 * jitter:
        near = max(near, now.level + jitter)  # the detector sees no step any more, so the good value was luck
    harms = history.harms[series]
    is_bad = harms[~np.isnan(harms)] > near
    is_level_back = now.level <= good + min(max(now.least, 2 * jitter), (bad - good) / 3)
    if not is_level_back:
        return _has_ended(is_bad, SURELY_BACK)
    return _has_ended(is_bad, 1 if bad - good > CLEAR_FALL * jitter else 2)


def _gain_of_all(series: int, since: str, recent: RecentRuns) -> float:
    """How far nearly all series like this one have improved together since a date. 0 if they have not."""
    levels = recent.history.level_table
    shifts = levels[(levels.series == ALL) & (levels.kind == "step")]
    if shifts.empty:
        return 0.0
    shifts = shifts[shifts.like.isin(recent.history.peers(series))]
    return min(float(shifts.effect[recent.history.runs.date[shifts["first"]].to_numpy() > since].sum()), 0.0)
