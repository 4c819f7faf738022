"""Plots over time. Each takes a frame, draws on `ax` or on a new figure, and returns the Axes."""

from __future__ import annotations

import textwrap
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib import dates, ticker

from perfkit.errors import choose
from perfkit.reporting import drawing
from perfkit.reporting.drawing import BLUE, GREY, MARKERS, ORANGE, PALETTE, axes_for, labels, nothing, require
from perfkit.units import show

MOST_GROUPS = len(PALETTE)
MOST_MARKED_DATES = 60
PANEL_CHARACTERS = 72  # in a line of a panel's caption
TRENDS = {  # a column -> its title, and the format of its ticks
    "geomean_speedup": ("geomean speedup", "{x:.2f}x"),
    "pass_rate": ("pass rate", "{x:.0%}"),
    "compile_latency": ("geomean compile latency", "{x:.3g} s"),
}


def trend(trends: pd.DataFrame, ax: Any = None, *, y: str = "geomean_speedup") -> Any:
    """`geomean_speedup`, `pass_rate` or `compile_latency` over time. `trends` is as `history.trends()`."""
    title, form = TRENDS[choose("y", y, TRENDS)]
    require(trends, f"date suite configuration backend {y}", "history.trends()")
    if trends[y].isna().all():
        return nothing(ax)
    varying = [name for name in ("suite", "configuration", "backend") if trends[name].nunique() > 1] or ["backend"]
    frame = trends.assign(date=pd.to_datetime(trends["date"]), group=labels(trends[varying].agg(" ".join, axis=1)))
    groups = frame["group"].value_counts(sort=False).sort_values(ascending=False, kind="stable").index
    frame = frame[frame["group"].isin(groups[:MOST_GROUPS])]
    kinds = min(len(groups), MOST_GROUPS)
    markers = list(MARKERS[:kinds]) if frame["date"].nunique() < MOST_MARKED_DATES else False
    looks = {"palette": PALETTE[:kinds], "markers": markers, "markersize": 4, "markeredgewidth": 0, "linewidth": 1.2}

    ax = axes_for(ax, 2.4)
    sns.lineplot(frame, x="date", y=y, hue="group", style="group", estimator=None, legend=kinds > 1, ax=ax, **looks)
    date_axis(ax, frame["date"])
    ax.set(ylabel=title, xlabel=f"It shows {kinds} of {len(groups)} configurations." if kinds < len(groups) else None)
    ax.yaxis.set_major_formatter(form)
    if y == "pass_rate":
        ax.set_ylim(max(frame[y].min() - 0.1, -0.03), 1.03)
    drawing.legend_above(ax, columns=3)
    return ax


def series(levels: pd.DataFrame, ax: Any = None) -> Any:
    """One series with its level, its noise band and its steps. `levels` is as `history.levels(series, metric)`."""
    require(levels, "date value level low high stretch unit title changes", "history.levels(series, metric)")
    if levels.empty:
        return nothing(ax)
    ax = axes_for(ax, 2.8)
    last_date = None
    for _, stretch in levels.groupby("stretch"):
        ax.fill_between(stretch["date"], stretch["low"], stretch["high"], color=BLUE, alpha=0.18, linewidth=0)
        ax.plot(stretch["date"], stretch["level"], color=BLUE, linewidth=1.4)
        if last_date is not None:
            ax.axvline(
                last_date + (stretch["date"].iloc[0] - last_date) / 2, color=ORANGE, linestyle="--", linewidth=1.2
            )
        last_date = stretch["date"].iloc[-1]
    ax.plot(levels["date"], levels["value"], ".", color=GREY, markersize=4 if len(levels) < 100 else 2.5)
    unit, title, changes = levels.iloc[0][["unit", "title", "changes"]]
    ax.yaxis.set_major_locator(ticker.MaxNLocator(4))
    ax.yaxis.set_major_formatter(lambda value, _: drawing.literal(show(value, unit)))
    date_axis(ax, levels["date"])
    ax.set_title(labels([title])[0], loc="left")
    ax.set_xlabel(drawing.literal(textwrap.fill(changes, PANEL_CHARACTERS)), loc="left", fontsize=8.5)
    return ax


def date_axis(ax: Any, days: pd.Series) -> None:
    first, last = days.min(), days.max()
    pad = max((last - first) / 50, pd.Timedelta(hours=12))
    ax.set_xlim(first - pad, last + pad)
    short = (last - first).days < 7
    ax.xaxis.set_major_locator(dates.DayLocator() if short else dates.AutoDateLocator(minticks=3, maxticks=7))
    ax.xaxis.set_major_formatter(dates.DateFormatter("%b %d" if (last - first).days < 300 else "%b %Y"))
