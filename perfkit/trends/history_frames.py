"""A history as the DataFrames that its notebook and its writers show."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from perfkit.comparison.thresholds import UPSTREAM
from perfkit.reporting.columns import Look, table
from perfkit.trends import noise
from perfkit.trends.change_points import Change
from perfkit.units import percent, threshold_text

KINDS = {"step": "step", "drift": "slow drift", "common_shift": "common shift", "common_drift": "common drift"}
SURE_AFTER = 3  # runs at a new level
MOST_CHANGES_TOLD = 3  # under one series' plot


def between(change: Any) -> str:
    """The commits, or else the runs, between which a change came."""
    if change.old_commit and change.new_commit and change.old_commit != change.new_commit:
        return f"{change.old_commit[:10]}..{change.new_commit[:10]}"
    return f"{change.old_name} to {change.new_name}"


def change_table(changes: pd.DataFrame, title: Callable[[int, str], str]) -> pd.DataFrame:
    """`title` gives a series and its metric in words."""
    lines = [
        [change.date, title(change.series, change.metric), change.verdict, KINDS[change.kind], change.change]
        + [np.expm1(2 * change.noise) if change.noise > 0 else np.nan, change.runs_since]
        + ["too new to be sure" if change.runs_since < SURE_AFTER else "", between(change)]
        for change in changes.itertuples()
    ]
    return table(
        lines,
        date="From",
        series="Series",
        verdict=None,
        verdict_note=None,
        change=None,
        noise=Look("Usual noise", "±{:.1%}"),
        runs_since="Runs since",
        runs_since_note=None,
        between="Between",
    )


def changed_series(changes: pd.DataFrame) -> pd.DataFrame:
    order = changes.assign(size=-np.log1p(changes["change"].astype(float)).abs(), own=changes["series"] >= 0)
    every = order.sort_values(["verdict", "own", "size"], ascending=[False, True, True])
    return every[["series", "metric"]].drop_duplicates()


def usual_noise(titles: list[str], history: np.ndarray, spreads: np.ndarray) -> pd.DataFrame:
    """A line for each series of `history`, which is as `noise` takes it."""
    rule = UPSTREAM["torchbench"]
    lines = []
    for title, logs, spread in zip(titles, history, spreads, strict=True):
        present = logs[~np.isnan(logs)]
        jumps = int((np.abs(np.diff(present)) > np.log1p(rule)).sum())
        lines.append([title, np.expm1(2 * spread), jumps, len(present)])
    jumps_title = f"Run-to-run jumps over {threshold_text(rule)}"
    frame = table(lines, series="Series", noise=Look("Usual noise", "±{:.1%}"), jumps=jumps_title, runs="Runs")
    return frame.astype({"noise": float})


def levels(logs: np.ndarray, dates: pd.Series, changes: list[Change], spread: float) -> pd.DataFrame:
    """For each run in which one series has a value: the value, its level, and the band of its noise."""
    seen = np.flatnonzero(~np.isnan(logs))
    steps = sorted({change.run for change in changes if not change.kind.endswith("drift")})
    frame = pd.DataFrame({"log": logs[seen], "stretch": np.searchsorted(steps, seen, side="right")})
    stretches = frame.groupby("stretch")["log"]
    if len(changes) > len(steps):  # it drifts
        level = stretches.transform(lambda part: noise.running_median(part.to_numpy()[None])[0])
    else:
        level = stretches.transform("median")
    return frame.drop(columns="log").assign(
        date=pd.to_datetime(dates.replace("", "1970-01-01")).to_numpy()[seen],
        value=np.exp(frame["log"]),
        level=np.exp(level),
        low=np.exp(level - 2 * spread),
        high=np.exp(level + 2 * spread),
    )


def in_words(changes: pd.DataFrame) -> str:
    """The newest few of one series' changes."""
    told = changes.head(MOST_CHANGES_TOLD).itertuples()
    said = [f"{percent(one.change)} {KINDS[one.kind]} from {one.date}, {between(one)}" for one in told]
    return "; ".join(said) or "No change was found."
