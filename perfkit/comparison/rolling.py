"""A baseline that follows the nights: for each series, the median of the last few runs."""

from __future__ import annotations

from dataclasses import replace

import pandas as pd

from perfkit.case import KEY
from perfkit.metrics import OK
from perfkit.records import COLUMNS, Run

WINDOW = 7


def rolling(middle: Run, summaries: list[pd.DataFrame], dates: list[str]) -> Run:
    """`summaries` are oldest first, and `middle` is the run in their middle.

    The result has that run's build, which lies on the same side of a step as the median does. A series that worked on
    most nights keeps its values, so that one bad night does not hide the next.
    """
    if len(summaries) == 1:
        return middle
    rows = pd.concat([summary.assign(process=night) for night, summary in enumerate(summaries)], ignore_index=True)
    key = rows.groupby(KEY, sort=False).ngroup()
    good = rows["status"] == OK
    last = rows["process"] == len(summaries) - 1
    working = (good & last).groupby(key).transform("any") | (2 * good.groupby(key).transform("sum") >= len(summaries))
    rows = rows[good & working | last & ~working]
    probes = middle.samples[middle.samples["metric"] == "probe"]
    rows = rows.assign(**{name: default for name, default in COLUMNS.items() if name not in rows})[list(COLUMNS)]
    span = f", {dates[0]} to {dates[-1]}" if all(dates) else ""
    return replace(
        middle,
        samples=pd.concat([rows, probes], ignore_index=True),
        name=f"the median of {len(summaries)} runs{span}",
        created="",
        notices=(),
        details=middle.details.adding(nights=len(summaries)),
        baseline=None,
    )
