"""A history as the DataFrames that its notebook and its writers show."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from perfkit.comparison.thresholds import UPSTREAM
from perfkit.reporting.formatting import Look, table
from perfkit.trends import noise
from perfkit.trends.history import History
from perfkit.units import percent, threshold_text

KINDS = {"step": "step", "drift": "slow drift", "common_shift": "common shift", "common_drift": "common drift"}
SURE_AFTER = 3  # runs at a new level
MOST_CHANGES_TOLD = 3  # under one series' plot


def between(change: Any) -> str:
    """The commits, or else the runs, between which a change came."""
    if change.old_commit and change.new_commit and change.old_commit != change.new_commit:
        return f"{change.old_commit[:10]}..{change.new_commit[:10]}"
    return f"{change.old_name} to {change.new_name}"


def change_table(history: History) -> pd.DataFrame:
    lines = [
        [change.date, history.title(change.series, change.metric), change.verdict, KINDS[change.kind], change.change]
        + [np.expm1(2 * change.noise) if change.noise > 0 else np.nan, change.runs_since]
        + ["too new to be sure" if change.runs_since < SURE_AFTER else "", between(change)]
        for change in history.changes.itertuples()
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


def changed_series(history: History) -> pd.DataFrame:
    changes = history.changes
    order = changes.assign(size=-np.log1p(changes["change"].astype(float)).abs(), own=changes["series"] >= 0)
    every = order.sort_values(["verdict", "own", "size"], ascending=[False, True, True])
    return every[["series", "metric"]].drop_duplicates()


def usual_noise(history: History) -> pd.DataFrame:
    rule = UPSTREAM["torchbench"]
    lines = []
    for row in np.flatnonzero((history.series["metric"] != "speedup").to_numpy() & (history.spreads > 0)).tolist():
        logs = history.logs[row][~np.isnan(history.logs[row])]
        jumps = int((np.abs(np.diff(logs)) > np.log1p(rule)).sum())
        lines.append([history.title(row), np.expm1(2 * history.spreads[row]), jumps, len(logs)])
    jumps_title = f"Run-to-run jumps over {threshold_text(rule)}"
    frame = table(lines, series="Series", noise=Look("Usual noise", "±{:.1%}"), jumps=jumps_title, runs="Runs")
    return frame.astype({"noise": float})


def levels(history: History, series: int, metric: str) -> pd.DataFrame:
    logs = history.logs_of(series, metric)
    if series >= 0:
        metric, unit, spread = history.keys[series].metric, history.series["unit"][series], history.spreads[series]
    else:
        shifts = [change.run for change, _ in history.found if change.kind == "common_shift"]
        unit = "x"
        spread = noise.spread(noise.without_steps(logs[None], np.isin(np.arange(len(logs)), shifts)[None]))[0]
    seen = np.flatnonzero(~np.isnan(logs))
    own = [change for change, row in history.found if change.series == series and history.keys[row].metric == metric]
    steps = sorted({change.run for change in own if not change.kind.endswith("drift")})
    frame = pd.DataFrame({"log": logs[seen], "stretch": np.searchsorted(steps, seen, side="right")})
    stretches = frame.groupby("stretch")["log"]
    if len(own) > len(steps):  # it drifts
        level = stretches.transform(lambda part: noise.running_median(part.to_numpy()[None])[0])
    else:
        level = stretches.transform("median")

    changes = history.changes
    told = changes[(changes["series"] == series) & (changes["metric"] == metric)].head(MOST_CHANGES_TOLD)
    said = [f"{percent(one.change)} {KINDS[one.kind]} from {one.date}, {between(one)}" for one in told.itertuples()]
    return frame.drop(columns="log").assign(
        date=pd.to_datetime(history.runs["date"].replace("", "1970-01-01")).to_numpy()[seen],
        value=np.exp(frame["log"]),
        level=np.exp(level),
        low=np.exp(level - 2 * spread),
        high=np.exp(level + 2 * spread),
        unit=unit,
        title=history.title(series, metric),
        changes="; ".join(said) or "No change was found.",
    )
