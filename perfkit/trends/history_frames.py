"""A history as the DataFrames that its notebook and its writers show. Each function takes a `History`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from perfkit.case import EAGER, KEY
from perfkit.comparison.build_names import commit_range
from perfkit.comparison.thresholds import UPSTREAM
from perfkit.metrics import DECISIVE
from perfkit.reporting.columns import Look, table
from perfkit.trends import noise
from perfkit.trends.clear_steps import stands_out
from perfkit.trends.levels import ALL, NEAR
from perfkit.trends.series import PASSED
from perfkit.units import percent, threshold_text

KINDS = {"step": "step", "drift": "slow drift", "common_shift": "common shift", "common_drift": "common drift"}
SURE_AFTER = 3  # runs at a new level
MOST_CHANGES_TOLD = 3  # under one series' plot
_NOISE = Look("Usual noise", "±{:.1%}")


def trends(history: Any) -> pd.DataFrame:
    series = history.series
    cases = series.assign(variant="").itertuples()
    words = zip(map(history.name.configuration, cases), history.setups, strict=True)
    series = series.assign(configuration=[", ".join(filter(None, parts)) for parts in words])
    if (series.backend != EAGER).any():
        series = series[series.backend != EAGER]
    found = []
    for (suite, configuration, backend), own in series.groupby(["suite", "configuration", "backend"], sort=False):
        decisive = next((name for name in DECISIVE if name in set(own.metric)), None)
        states = history.states[own.index[own.metric == decisive]]
        frame = history.runs[["name", "date"]].rename(columns={"name": "run"})
        frame = frame.assign(
            suite=suite,
            configuration=configuration,
            backend=backend,
            geomean_speedup=_geomean(history.values[own.index[own.metric == "speedup"]]),
            pass_rate=pd.Series((states == PASSED).sum(0)) / (states != 0).sum(0),
            compile_latency=_geomean(history.values[own.index[own.metric == "compile_latency"]]),
        )
        found.append(frame.dropna(subset="pass_rate"))
    return pd.concat(found, ignore_index=True)


def _geomean(values: np.ndarray) -> np.ndarray:
    logs = np.log(np.where(values > 0, values, np.nan)).T
    return np.where(noise.present(logs) > 0, np.exp(noise.mean(logs)), np.nan)


def change_table(history: Any, findings: pd.DataFrame | None) -> pd.DataFrame:
    runs = {run.name: run for run in history.headers}
    lines = []
    for change in history.changes.itertuples():
        commits, link = commit_range(runs[change.old_name], runs[change.new_name])
        lines.append(
            [change.date, history.title(change.series, change.metric), change.verdict, KINDS[change.kind]]
            + [change.change, np.expm1(2 * change.noise), change.runs_since]
            + [
                "not sure yet" if change.runs_since < SURE_AFTER or not change.sure else "",
                commits or _between(change),
                link,
            ]
            + _finding(history, change, findings if change.verdict == "regression" else None)
        )
    return table(
        lines,
        date="From",
        series="Series",
        verdict=None,
        verdict_note=None,
        change=None,
        noise=_NOISE,
        runs_since="Runs since",
        runs_since_note=None,
        between="Between",
        between_link=None,
        finding="Finding",
        finding_link=None,
    )


def _between(change: Any) -> str:
    """The commits, or else the runs, between which a change came."""
    if change.old_commit and change.new_commit and change.old_commit != change.new_commit:
        return f"{change.old_commit[:10]}..{change.new_commit[:10]}"
    return f"{change.old_name} to {change.new_name}"


def _finding(history: Any, change: Any, findings: pd.DataFrame | None) -> list[str]:
    """The ID and the address of the finding that told of a change. It may have placed it a run or two away."""
    if findings is None:
        return ["", ""]
    names = ["metric"] if change.series == ALL else KEY
    own = findings[(findings[names] == [getattr(change, name) for name in names]).all(axis="columns")]
    if getattr(change, "kind", "").endswith("drift"):
        own = own[own.kind == "drift"].assign(away=0)
    else:
        own = own.assign(away=abs(history.runs.date.searchsorted(own.since) - change.position))
    return next(iter(own[own.away <= NEAR].sort_values("away")[["id", "link"]].to_numpy().tolist()), ["", ""])


def spikes(history: Any, findings: pd.DataFrame | None) -> pd.DataFrame:
    levels = history.level_table
    lines = []
    for level in levels[(levels.kind != "drift") & (levels.series != ALL) & (levels.jitter > 0)].itertuples():
        harms = history.harms[level.series, level.first : level.last + 1]
        usual = noise.median(harms)
        for place in np.flatnonzero((harms > usual) & stands_out(harms - usual, level.jitter, level.runs, 1)):
            run = level.first + place
            spike = history.series.loc[level.series, KEY].to_dict() | {"series": level.series, "position": run}
            change = history.values[level.series, run] / history.value_of(level.series, usual) - 1
            told = _finding(history, SimpleNamespace(**spike), findings)
            lines.append([history.runs.date[run], history.title(level.series), float(change), *told])
    frame = table(lines, date="Night", series="Series", change=None, finding="Finding", finding_link=None)
    return frame[frame.date >= history.since].sort_values("date", ascending=False)


def usual_noise(history: Any) -> pd.DataFrame:
    rule = UPSTREAM["torchbench"]
    lines = []
    for series in np.flatnonzero((history.series.metric != "speedup").to_numpy() & (history.spreads > 0)):
        harms = history.harms[series][~np.isnan(history.harms[series])]
        jumps = int((np.abs(np.diff(harms)) > np.log1p(rule)).sum())
        lines.append([history.title(series), np.expm1(2 * history.spreads[series]), jumps, len(harms)])
    jumps_title = f"Run-to-run jumps over {threshold_text(rule)}"
    return table(lines, series="Series", noise=_NOISE, jumps=jumps_title, runs="Runs").astype({"noise": float})


def levels(history: Any, series: int, metric: str) -> pd.DataFrame:
    """With what `plots.series` says of it. For all of a metric, the median of its series, each about its own level."""
    own = history.level_table[history.level_table.series == series]
    if series == ALL:
        like = history.series.index[history.series.metric == metric][0]
        own = own[history.series.metric[own.like].to_numpy() == metric]
        every = history.harms[history.series.metric == metric]
        harms, unit = noise.median((every - noise.median(every)[:, None]).T), "x"
        spread = noise.jitter(harms[None])[0]
    else:
        like, harms, spread = series, history.harms[series], history.spreads[series]
        metric, unit = history.series.loc[series, ["metric", "unit"]]
    seen = np.flatnonzero(~np.isnan(harms))
    stretch = np.searchsorted(own["first"][own.kind == "step"], seen, side="right")
    stretches = pd.Series(harms[seen]).groupby(stretch)
    if (own.kind == "drift").any():
        level = stretches.transform(lambda part: noise.running_median(part.to_numpy()[None])[0])
    else:
        level = stretches.transform("median")
    changes = history.changes[(history.changes.series == series) & (history.changes.metric == metric)]
    said = [
        f"{percent(one.change)} {KINDS[one.kind]} from {one.date}, {_between(one)}"
        for one in changes.head(MOST_CHANGES_TOLD).itertuples()
    ]
    band = np.sort([history.value_of(like, level - 2 * spread), history.value_of(like, level + 2 * spread)], axis=0)
    return pd.DataFrame({"stretch": stretch}).assign(
        date=pd.to_datetime(history.runs.date.replace("", "1970-01-01")).to_numpy()[seen],
        value=history.value_of(like, harms[seen]),
        level=history.value_of(like, level),
        low=band[0],
        high=band[1],
        unit=unit,
        title=history.title(series, metric),
        changes="; ".join(said) or "No change of its own was found.",
    )
