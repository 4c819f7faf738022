"""Plots over time, and along a bisection. Each is "" if it has nothing to show."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import dates, ticker

from perfkit.analyse import noise, trail
from perfkit.analyse.history import History
from perfkit.analyse.results import Comparison
from perfkit.records import metric_info
from perfkit.render.drawing import BLUE, GREY, MARKERS, ORANGE, PALETTE, labels, new_axes, ratio_axis, svg
from perfkit.units import show

MOST_GROUPS, MOST_TRAILS = len(PALETTE), 6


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
        cut = f" It shows {MOST_GROUPS} of {len(groups)} configurations." * (len(groups) > MOST_GROUPS)
        return svg(axes, "Each run counts the models that pass in it, so a new failure can move a geomean too." + cut)


def series(history: History, row: int, metric: str, caption: str) -> str:
    """One series with its level, its noise band and its steps. For -1, the median of all that have `metric`."""
    if row >= 0:
        logs, unit, spread = history.logs[row], history.series["unit"][row], history.spreads[row]
    else:
        every = history.logs[(history.series["metric"] == metric).to_numpy()]
        logs, unit = noise.median((every - noise.median(every)[:, None]).T), "x"
        spread = noise.spread(logs[None])[0]
    seen = np.flatnonzero(~np.isnan(logs))
    if not len(seen):
        return ""
    own = [change for change, of in history.found if change.series == row and history.keys[of].metric == metric]
    steps = sorted({int(np.searchsorted(seen, change.run)) for change in own if not change.kind.endswith("drift")})
    days, drifts = pd.to_datetime(history.runs["date"].replace("", "1970-01-01")).to_numpy(), len(own) > len(steps)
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


def search(result: Comparison) -> str:
    """For each test, every commit that was measured."""
    groups: dict[Any, list[trail.Record]] = {}
    for step in result.target.details["search"]["steps"]:
        groups.setdefault(_line_of(step), []).append(step)
    return "".join(_trail(result, steps) for steps in list(groups.values())[:MOST_TRAILS])


def _line_of(record: trail.Record) -> tuple[Any, ...]:
    return trail.key_of(record), record["among"], record["line"]


def _heights(steps: list[trail.Record], form: str) -> tuple[dict[int, float], list[tuple[int, float, float]]]:
    """For each place, whether it fails, its count, or its ratio to the start; and the ratios' intervals."""
    heights, bars = {0: 1.0}, []
    for step in steps:
        left, right = step["left"]["place"], step["right"]["place"]
        if form != "ratio":
            values = [isinstance(step[side], str) if form == "status" else step[side] for side in ("old", "new")]
            heights |= {at: float(v) for at, v in zip((left, right), values, strict=True) if isinstance(v, int | float)}
        elif left in heights and right not in heights and step["change"] is not None and step["change"] > -1:
            heights[right] = heights[left] * (1 + step["change"])
            if step["low"] is not None and step["low"] > -1:
                bars.append((right, heights[left] * (1 + step["low"]), heights[left] * (1 + step["high"])))
    return dict(sorted(heights.items())), bars


def _trail(result: Comparison, steps: list[trail.Record]) -> str:
    ends, key = steps[0], trail.key_of(steps[0])
    failed = isinstance(ends["old"], str) or isinstance(ends["new"], str)
    form = "status" if failed else "count" if metric_info(key.metric).unit == "count" else "ratio"
    heights, bars = _heights(steps, form)
    if len(heights) < 3:
        return ""
    names = {step[end]["place"]: step[end]["id"] for step in steps for end in ("left", "right")}
    blamed = [answer for answer in result.target.details["search"]["answers"] if _line_of(answer) == _line_of(ends)]
    with new_axes(2.9) as axes:
        axes.plot(list(heights), list(heights.values()), "o:", color=BLUE, markersize=6, linewidth=1)
        if bars:
            axes.vlines(*zip(*bars, strict=True), color=BLUE, linewidth=1.2)
        for answer in blamed:
            tone = ORANGE if answer["kind"] in ("culprit", "range") else GREY
            axes.axvspan(answer["left"]["place"], answer["right"]["place"], color=tone, alpha=0.25, linewidth=0)
        if ends["among"] == "builds" and len(heights) < 7:
            axes.set_xticks(list(heights), [name[-24:] for name in labels(names[at] for at in heights)])
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
            axes.set(xlabel=f"{ends['among']} after {labels([names[0]])[0]}")
        if form == "status":
            axes.set_yticks([0, 1], ["works", "fails"])
        elif form == "ratio":
            axes.set_yscale("log")
            axes.set_ylim(ratio_axis(axes.yaxis, [*heights.values(), *(end for bar in bars for end in bar[1:])], 0.01))
        shaded = ", ".join(f"{answer['left']['id']}..{answer['right']['id']}" for answer in blamed)
        caption = f"{result.name(key.case, key.backend, metric_info(key.metric).title)}, at each place measured."
        return svg(
            axes, caption + " Bars are each step's 95% interval." * bool(bars) + f" Shaded: {shaded}." * bool(shaded)
        )
