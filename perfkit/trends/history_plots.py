"""Plots over time. Each is "" if it has nothing to show."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import dates, ticker

from perfkit.reporting.drawing import BLUE, GREY, MARKERS, ORANGE, PALETTE, labels, new_axes, svg
from perfkit.trends import noise
from perfkit.trends.history import History
from perfkit.units import show

MOST_GROUPS = len(PALETTE)


def _date_axis(axes: Any, days: Any) -> None:
    first, last = pd.Timestamp(min(days)), pd.Timestamp(max(days))
    pad = max((last - first) / 50, pd.Timedelta(hours=12))
    axes.set(xlim=(first - pad, last + pad), xlabel=None)
    short = (last - first).days < 7
    axes.xaxis.set_major_locator(dates.DayLocator() if short else dates.AutoDateLocator(minticks=3, maxticks=7))
    axes.xaxis.set_major_formatter(dates.DateFormatter("%b %d" if (last - first).days < 300 else "%b %Y"))


def trends(frame: pd.DataFrame) -> str:
    """Geomean speedup, pass rate and compile latency, one above the other."""
    if frame.empty:
        return ""
    varying = [name for name in ("suite", "configuration", "backend") if frame[name].nunique() > 1] or ["backend"]
    frame = frame.assign(date=pd.to_datetime(frame["date"]), group=labels(frame[varying].agg(" ".join, axis=1)))
    groups = frame["group"].value_counts(sort=False).sort_values(ascending=False, kind="stable").index
    frame = frame[frame["group"].isin(groups[:MOST_GROUPS])]
    shown = {
        "geomean_speedup": ("geomean speedup", "{x:.2f}x"),
        "pass_rate": ("pass rate", "{x:.0%}"),
        "compile_latency": ("geomean compile latency", "{x:.3g} s"),
    }
    shown = {name: looks for name, looks in shown.items() if frame[name].notna().any()}
    with new_axes(0.7 + 1.8 * len(shown), rows=len(shown)) as every:
        for index, (axes, (name, (title, form))) in enumerate(zip(np.ravel(every), shown.items(), strict=True)):
            kinds = min(len(groups), MOST_GROUPS)
            sns.lineplot(
                frame, x="date", y=name, hue="group", style="group", palette=PALETTE[:kinds], estimator=None, ax=axes,
                markers=list(MARKERS[:kinds]) if frame["date"].nunique() < 60 else False, markersize=4,
                markeredgewidth=0, linewidth=1.2, legend=index == 0 and kinds > 1,
            )  # fmt: skip
            axes.set(ylabel=title)
            axes.yaxis.set_major_formatter(form)
            if name == "pass_rate":
                axes.set_ylim(max(frame[name].min() - 0.1, -0.03), 1.03)
            _date_axis(axes, frame["date"])
            if axes.get_legend():
                sns.move_legend(axes, "lower left", bbox_to_anchor=(0, 1), ncols=3, title=None)
        caption = "Each run counts the models that pass in it, so a new failure can move a geomean too."
        if len(groups) > MOST_GROUPS:
            caption += f" It shows {MOST_GROUPS} of {len(groups)} configurations."
        return svg(axes, caption)


def series(history: History, row: int, metric: str, caption: str) -> str:
    """One series with its level, its noise band and its steps. For -1, the median of all that have `metric`."""
    if row >= 0:
        logs, unit, spread = history.logs[row], history.series["unit"][row], history.spreads[row]
    else:
        every = history.logs[(history.series["metric"] == metric).to_numpy()]
        logs, unit = noise.median((every - noise.median(every)[:, None]).T), "x"
        steps_at = [change.run for change, _ in history.found if change.kind == "common_shift"]
        spread = noise.spread(noise.without_steps(logs[None], np.isin(np.arange(len(logs)), steps_at)[None]))[0]
    seen = np.flatnonzero(~np.isnan(logs))
    if not len(seen):
        return ""
    own = [change for change, of in history.found if change.series == row and history.keys[of].metric == metric]
    steps = sorted({int(np.searchsorted(seen, change.run)) for change in own if not change.kind.endswith("drift")})
    days = pd.to_datetime(history.runs["date"].replace("", "1970-01-01")).to_numpy()
    drifts = len(own) > len(steps)
    with new_axes(2.1, width=5.4) as axes:
        for part in (part for part in np.split(seen, steps) if len(part)):
            level = noise.running_median(logs[part][None])[0] if drifts else np.full(len(part), np.median(logs[part]))
            if spread > 0:
                band = np.exp(level - 2 * spread), np.exp(level + 2 * spread)
                axes.fill_between(days[part], *band, color=BLUE, alpha=0.18, linewidth=0)
            axes.plot(days[part], np.exp(level), color=BLUE, linewidth=1.4)
        axes.plot(days[seen], np.exp(logs[seen]), ".", color=GREY, markersize=4 if len(seen) < 100 else 2.5)
        for place in (place for place in steps if 0 < place < len(seen)):
            gap = days[seen[place]] - days[seen[place - 1]]
            axes.axvline(days[seen[place]] - gap / 2, color=ORANGE, linestyle="--", linewidth=1.2)
        axes.yaxis.set_major_locator(ticker.MaxNLocator(4))
        axes.yaxis.set_major_formatter(lambda value, _: show(value, unit))
        _date_axis(axes, days[seen])
        return svg(axes, caption)
