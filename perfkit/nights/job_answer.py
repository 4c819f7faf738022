"""A job's answer for the night, from its open findings and from what tonight's comparison has besides them."""

from __future__ import annotations

import pandas as pd

from perfkit.case import Key, keys_in
from perfkit.comparison.answer import ALARMS, CANNOT_TELL, NOT_WORSE, WORSE, lack_of_results
from perfkit.nights.ledger import Issue
from perfkit.nights.recoveries import series_of, shift_of
from perfkit.nights.triage import Results
from perfkit.trends.recent_runs import RecentRuns


def job_answer(results: Results | None, issues: list[Issue]) -> str:
    """`issues` are the job's open findings. An accepted one does not count; what waits to be told is in doubt."""
    if any(not issue.accepted and issue.kind != "removed" for issue in issues):
        return WORSE
    if results is None or not all(issue.accepted for issue in issues):
        return CANNOT_TELL
    rows = results.recent.rows_in(results.comparison)
    if lack_of_results(rows, results.comparison.notices) or not _all_accepted(rows, issues):
        return CANNOT_TELL
    return CANNOT_TELL if _has_further_shift(rows, issues, results.recent) else NOT_WORSE


def _all_accepted(rows: pd.DataFrame, accepted: list[Issue]) -> bool:
    """Whether each row that is worse or in doubt is of an accepted case and backend.

    An accepted removal stays open for good, so it speaks only for rows that are missing.
    """
    of_any = {(key.case, key.backend) for issue in accepted for key in issue.watches}
    of_others = {(key.case, key.backend) for issue in accepted if issue.kind != "removed" for key in issue.watches}
    rows = rows[rows.verdict.isin(ALARMS) | (rows.doubt != "")]
    return all(
        (key.case, key.backend) in (of_any if doubt == "missing" else of_others)
        for key, doubt in zip(keys_in(rows), rows.doubt, strict=True)
    )


def _has_further_shift(rows: pd.DataFrame, accepted: list[Issue], recent: RecentRuns) -> bool:
    """Whether nearly all times, or those of one backend, are slower than both the baseline and what was accepted."""
    timed = rows[rows.is_timing & rows.is_comparable]
    harms: dict[Key, float] = dict(zip(keys_in(timed), timed.harm, strict=True))
    for issue in accepted:
        for watch in issue.watches.values():
            if watch.key in harms and watch.bad is not None and (series := series_of(watch, recent)):
                harms[watch.key] = min(harms[watch.key], series.harms[-1] - series.harm_of(watch.bad))
    backends = timed.backend.unique()
    of_each = [{key: harm for key, harm in harms.items() if key.backend == backend} for backend in backends]
    return any(shift_of(moves) > 0 for moves in [harms, *of_each])
